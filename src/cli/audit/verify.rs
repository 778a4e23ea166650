//! `toolgate audit verify`

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::download;
use crate::{
    audit::{
        export::Period,
        verify::{Findings, Report, Verifier},
    },
    cli::{client::Client, output},
    log::chain::{Head, PublicKey},
};

#[derive(Args)]
pub struct Verify {
    /// An export [default: the live log]
    #[arg(requires = "key")]
    file: Option<PathBuf>,
    /// A file that holds what `toolgate audit key` printed [default: for the live log, the gateway's word]
    #[arg(long, env = "TOOLGATE_KEY", value_name = "KEYFILE")]
    key: Option<PathBuf>,
    /// The head that an earlier run printed. The log must still contain it
    #[arg(long, env = "TOOLGATE_HEAD")]
    head: Option<Head>,
}

impl Verify {
    pub async fn run(
        self,
        client: impl FnOnce() -> anyhow::Result<Client>,
        json: bool,
    ) -> anyhow::Result<()> {
        let key = self.key.as_deref().map(read_key).transpose()?;
        let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} events, {eta} left")?;
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        let feed = |verifier: &mut Verifier, bytes: &[u8]| {
            verifier.feed(bytes)?;
            let (passed, all) = verifier.progress();
            bar.set_length(all);
            bar.set_position(passed);
            anyhow::Ok(())
        };
        let verifier = if let Some((path, key)) = self.file.zip(key) {
            let unreadable = || format!("cannot read {}", path.display());
            let (mut file, mut buffer) = (File::open(&path).with_context(unreadable)?, vec![0; 256 << 10]);
            let mut verifier = Verifier::new(key, self.head);
            while let count @ 1.. = file.read(&mut buffer).with_context(unreadable)? {
                feed(&mut verifier, &buffer[..count])?;
            }
            verifier
        } else {
            let client = client()?;
            let key = match key {
                Some(key) => key,
                None => output::cell(&client.get(&["audit", "key"]).await?.value["key"]).parse()?,
            };
            let mut verifier = Verifier::new(key, self.head);
            download(&client, Period::default(), |bytes| feed(&mut verifier, bytes)).await?;
            verifier
        };
        drop(bar);
        let report = verifier.finish()?;
        let printed = output::print(&if json { serde_json::to_string(&report)? } else { describe(&report) });
        // The verdict stands even if nobody reads the report to its end.
        if let Some(first) = report.faults.items.first() {
            bail!("the log fails verification, first at {first}");
        }
        Ok(printed?)
    }
}

fn read_key(path: &Path) -> anyhow::Result<PublicKey> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    text.trim_start_matches('\u{feff}').trim().parse().ok().with_context(|| {
        format!(
            "{} does not hold a key: expected the one line that `toolgate audit key` prints",
            path.display()
        )
    })
}

fn describe(report: &Report) -> String {
    let Report { intact, manifest, verified, replayed, expired, faults, unverifiable, foreign } = report;
    let (extent, Period { since, until }) = (manifest.extent, manifest.period);
    let mut lines = vec![
        if *intact { "The log is intact." } else { "The log FAILS verification." }.to_owned(),
        format!("{verified} events verified, {replayed} decisions replayed, {expired} events expired."),
        format!(
            "At {}, the seals reached control event {}, sessions event {} and activity event {}.",
            manifest.time, extent.control.sequence, extent.reach.sessions, extent.reach.activity
        ),
    ];
    lines.extend(since.map(|since| format!("Sessions and activity before {since} are not in this export.")));
    lines.extend(until.map(|until| format!("Sessions and activity from {until} on are not in this export.")));
    for (title, Findings { count, items }) in
        [("Faults", faults), ("Unverifiable", unverifiable), ("Foreign messages", foreign)]
    {
        lines.extend((*count > 0).then(|| format!("\n{title}: {count}")));
        lines.extend(items.iter().map(|finding| format!("  {finding}")));
    }
    lines.extend(intact.then(|| format!("\nTo detect a cut tail later, keep this: --head {}", extent.head)));
    lines.join("\n")
}
