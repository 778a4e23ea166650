//! Checks an export with nothing but the public key, in one pass. Memory grows with the control stream only.

mod call_rules;
mod links;
mod range;
mod report;
mod rules;
mod walk;

use std::io::BufRead;

use anyhow::{Context, ensure};
pub use report::{Finding, Findings, Kind, Report};

use self::walk::Walk;
use super::line::{self, Line, Source};
use crate::log::chain::{Chain, Head, PublicKey};

/// No NATS server can be set to take a message as long as this.
const LONGEST_LINE: usize = 128 << 20;
const NOT_AN_EXPORT: &str =
    "this is not an export: it must begin with the manifest that `toolgate audit export` writes, in UTF-8";

pub struct Verifier {
    key: PublicKey,
    saved: Option<Head>,
    line: Vec<u8>,
    lines: u64,
    /// Absent until the manifest has been read.
    walk: Option<Walk>,
}

impl Verifier {
    /// The log must still contain the head that was `saved` from an earlier verification.
    pub fn new(key: PublicKey, saved: Option<Head>) -> Self {
        Self { key, saved, line: Vec::new(), lines: 0, walk: None }
    }

    /// Takes the next bytes of the export. An error means that there is nothing to report on.
    pub fn feed(&mut self, mut bytes: &[u8]) -> anyhow::Result<()> {
        while bytes.read_until(b'\n', &mut self.line)? > 0 {
            ensure!(self.line.len() < LONGEST_LINE, "line {} is longer than any event", self.lines + 1);
            if self.line.ends_with(b"\n") {
                self.end_line()?;
            }
        }
        Ok(())
    }

    /// The sealed messages that have been passed, and all that there are.
    pub fn progress(&self) -> (u64, u64) {
        self.walk.as_ref().map_or((0, 0), Walk::progress)
    }

    pub fn finish(mut self) -> anyhow::Result<Report> {
        self.end_line()?;
        Ok(self.walk.context(NOT_AN_EXPORT)?.finish())
    }

    fn end_line(&mut self) -> anyhow::Result<()> {
        self.lines += 1;
        let text = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line).trim_ascii();
        if !text.is_empty() {
            let line =
                serde_json::from_slice::<Line>(text).ok().filter(|line| line.foreign == line.event.is_none());
            match &mut self.walk {
                Some(walk) => walk.step(line.as_ref(), self.lines),
                None => self.walk = Some(self.begin(line)?),
            }
        }
        self.line.clear();
        Ok(())
    }

    fn begin(&self, line: Option<Line>) -> anyhow::Result<Walk> {
        let line = line.filter(|line| line.stream == Source::Export).context(NOT_AN_EXPORT)?;
        let manifest = line.payload().context(NOT_AN_EXPORT)?;
        Chain::ending_with(self.key, line::manifest_link(manifest), line.signature).context(
            "the export's manifest is not signed by this key: it was altered, or the key is another log's",
        )?;
        let manifest = serde_json::from_slice(manifest).context("this program cannot read the manifest")?;
        Ok(Walk::new(manifest, self.key, self.saved))
    }
}
