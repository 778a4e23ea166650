//! The three streams, and what it takes to be an event in one of them.

use serde::Serialize;
use serde_json::value::RawValue;

use crate::{DecodeError, Schemas};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stream {
    Control,
    Sessions,
    Activity,
}

impl Stream {
    pub const ALL: [Self; 3] = [Self::Control, Self::Sessions, Self::Activity];

    /// The stream's name in JetStream.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Control => "TOOLGATE_CONTROL",
            Self::Sessions => "TOOLGATE_SESSIONS",
            Self::Activity => "TOOLGATE_ACTIVITY",
        }
    }

    /// An event's subject is this prefix followed by its type.
    pub const fn subject_prefix(self) -> &'static str {
        match self {
            Self::Control => "toolgate.control.",
            Self::Sessions => "toolgate.sessions.",
            Self::Activity => "toolgate.activity.",
        }
    }
}

/// The events of one stream. Serializing one gives the envelope's `data`.
pub trait Payload: Serialize + Sized + Send + Sync + 'static {
    const STREAM: Stream;

    /// The envelope's `type`, such as `call.started`.
    fn kind(&self) -> &'static str;

    fn decode(kind: &str, data: &RawValue) -> Result<Self, DecodeError>;

    /// Adds the schema of each type of event.
    fn describe(schemas: &mut Schemas);
}

/// Declares a stream's events. Serde's tagged enums buffer their content, which would lose the exact
/// bytes of a tool definition, so the type is matched here instead.
macro_rules! payload {
    ($(#[$doc:meta])* $name:ident in $stream:ident { $($kind:literal => $event:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, serde::Serialize)]
        #[serde(untagged)]
        pub enum $name {
            $($event($event),)*
        }

        impl $crate::Payload for $name {
            const STREAM: $crate::Stream = $crate::Stream::$stream;

            fn kind(&self) -> &'static str {
                match self {
                    $(Self::$event(_) => $kind,)*
                }
            }

            fn decode(kind: &str, data: &serde_json::value::RawValue) -> Result<Self, $crate::DecodeError> {
                match kind {
                    $($kind => Ok(Self::$event(serde_json::from_str(data.get())?)),)*
                    _ => Err($crate::DecodeError::UnknownType(kind.to_owned())),
                }
            }

            fn describe(schemas: &mut $crate::Schemas) {
                $(schemas.event::<$event>($crate::Stream::$stream, $kind);)*
            }
        }

        $(impl From<$event> for $name {
            fn from(event: $event) -> Self {
                Self::$event(event)
            }
        })*
    };
}

pub(crate) use payload;
