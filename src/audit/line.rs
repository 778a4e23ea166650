//! One line of an export. It holds a message's exact bytes as `event`, which is JSON itself.

use std::{borrow::Cow, fmt, io::Write};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use toolgate_events::{Stream, Timestamp};

use crate::log::{
    chain::Link,
    seals::{Extent, Range, SEAL_SUBJECT, Sealed},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The first line, which holds the manifest.
    Export,
    Control,
    Seals,
    Sessions,
    Activity,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Line<'a> {
    pub stream: Source,
    pub sequence: u64,
    pub signature: Option<&'a str>,
    /// Of a seal's range, in base64.
    pub fingerprints: Option<&'a str>,
    /// A stranger's text is left out of the export.
    #[serde(default)]
    pub foreign: bool,
    #[serde(borrow)]
    pub event: Option<&'a RawValue>,
}

/// Signed, so that nobody can shorten an export, narrow its period, or postdate it to pass deletion off as expiry.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub time: Timestamp,
    #[serde(flatten)]
    pub period: Period,
    #[serde(flatten)]
    pub extent: Extent,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Period {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl Period {
    pub fn touches(self, range: &Range) -> bool {
        self.since.is_none_or(|since| since <= range.latest)
            && self.until.is_none_or(|until| range.earliest < until)
    }
}

pub fn manifest_link(payload: &[u8]) -> Link<'_> {
    Link { sequence: 0, subject: "toolgate.export", payload }
}

/// Appends a line. Without an `event`, the line stands for a foreign message.
pub fn write(
    out: &mut Vec<u8>,
    stream: Source,
    sequence: u64,
    proofs: &[(&str, &str)],
    event: Option<&[u8]>,
) {
    let mut write = || {
        write!(out, r#"{{"stream":"{stream}","sequence":{sequence}"#)?;
        match event {
            Some(event) => out.write_all(br#","event":"#).and_then(|()| out.write_all(event))?,
            None => out.write_all(br#","foreign":true"#)?,
        }
        proofs.iter().try_for_each(|(name, base64)| write!(out, r#","{name}":"{base64}""#))?;
        out.write_all(b"}\n")
    };
    write().expect("a vector takes any bytes");
}

impl Line<'_> {
    pub fn payload(&self) -> Option<&[u8]> {
        self.event.map(|event| event.get().as_bytes())
    }

    /// The subject that a control event or a seal was signed under.
    pub fn subject(&self) -> Cow<'static, str> {
        #[derive(Default, Deserialize)]
        struct Typed {
            r#type: String,
        }
        if self.stream == Source::Seals {
            return SEAL_SUBJECT.into();
        }
        let typed: Typed = serde_json::from_slice(self.payload().unwrap_or_default()).unwrap_or_default();
        (Stream::Control.subject_prefix().to_owned() + &typed.r#type).into()
    }
}

impl From<Sealed> for Source {
    fn from(stream: Sealed) -> Self {
        match stream {
            Sealed::Sessions => Self::Sessions,
            Sealed::Activity => Self::Activity,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
