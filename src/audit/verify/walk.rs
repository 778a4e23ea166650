//! Goes through the lines after the manifest: the control chain, then each seal, its events and their decisions.

use chrono::TimeDelta;
use toolgate_events::{ActivityEvent, Event, Revision, Timestamp};

use super::{
    call_rules::CallRules,
    links::Links,
    range::RangeCheck,
    report::{Kind, Report},
    rules::Rules,
};
use crate::{
    audit::{
        decision::Decision,
        line::{Line, Manifest, Source},
    },
    log::{
        chain::{Head, PublicKey},
        seals::{PerStream, Range, Seal},
    },
};

/// A control event bears the time at which it was decided, and takes effect once it is stored.
const TAKING_EFFECT: TimeDelta = TimeDelta::minutes(1);

pub struct Walk {
    report: Report,
    stage: Stage,
    control: Links,
    seals: Links,
    rules: Rules,
    call_rules: CallRules,
    open: Option<RangeCheck>,
    previous: PerStream<Option<Range>>,
    /// The last revision that a seal has confirmed. `None` once one has contradicted the control stream.
    vouched: Option<Revision>,
    /// Until it is met.
    saved: Option<Head>,
}

#[derive(PartialEq)]
enum Stage {
    Control,
    Seals,
    /// Without the rules, nothing else can be judged.
    Abandoned,
}

impl Walk {
    pub fn new(manifest: Manifest, key: PublicKey, saved: Option<Head>) -> Self {
        Self {
            report: Report::new(manifest),
            stage: Stage::Control,
            control: Links::new(Source::Control, key),
            seals: Links::new(Source::Seals, key),
            rules: Rules::new(),
            call_rules: CallRules::default(),
            open: None,
            previous: PerStream::default(),
            vouched: Some(0),
            saved,
        }
    }

    pub fn progress(&self) -> (u64, u64) {
        let passed = |range: Option<Range>| range.map_or(0, |range| range.last);
        let reach = self.report.manifest.extent.reach;
        (passed(self.previous.sessions) + passed(self.previous.activity), reach.sessions + reach.activity)
    }

    /// `line` is `None` if it could not be parsed.
    pub fn step(&mut self, line: Option<&Line>, number: u64) {
        let Some(line) = line else {
            return self.report.note(
                Kind::Unreadable,
                Source::Export,
                number,
                "it is not a line of an export",
            );
        };
        if line.stream == Source::Seals {
            self.leave_control();
        }
        match (&self.stage, line.stream) {
            (Stage::Abandoned, _) => {}
            (Stage::Control, Source::Control) => self.control_event(line),
            (Stage::Seals, Source::Seals) => self.seal(line),
            (Stage::Seals, Source::Sessions | Source::Activity) => self.sealed_event(line),
            _ => self.out_of_place(line),
        }
    }

    pub fn finish(mut self) -> Report {
        self.leave_control();
        if self.stage == Stage::Seals {
            self.close_range();
            let whole = self.seals.finish(self.report.manifest.extent.head, &mut self.report);
            if let Some(saved) = self.saved.filter(|_| whole) {
                let sequence = saved.sequence.min(self.seals.head().sequence + 1);
                let detail = format_args!("the log no longer holds the saved head, seal {}", saved.sequence);
                self.report.note(Kind::Removed, Source::Seals, sequence, detail);
            }
        }
        self.report
    }

    fn control_event(&mut self, line: &Line) {
        let Some(event) = self.control.accept(line, &mut self.report) else { return };
        self.report.verified += 1;
        if let Err(error) = self.rules.add(self.control.head(), event) {
            self.report.note(Kind::Unreadable, Source::Control, line.sequence, error);
            self.stage = Stage::Abandoned;
        }
    }

    fn leave_control(&mut self) {
        if self.stage == Stage::Control {
            let whole = self.control.finish(self.report.manifest.extent.control, &mut self.report);
            self.stage = if whole { Stage::Seals } else { Stage::Abandoned };
        }
    }

    fn seal(&mut self, line: &Line) {
        let Some(payload) = self.seals.accept(line, &mut self.report) else { return };
        self.close_range();
        self.saved.take_if(|saved| *saved == self.seals.head());
        let seal: Seal = match serde_json::from_slice(payload) {
            Ok(seal) => seal,
            Err(error) => return self.report.note(Kind::Unreadable, Source::Seals, line.sequence, error),
        };
        self.check_control_head(seal.control, line.sequence);
        let Some(range) = seal.range else { return };
        let horizon = self.rules.horizon(self.report.manifest.time);
        self.check_continuity(range, horizon);
        if self.report.manifest.period.touches(&range) {
            self.open = Some(RangeCheck::begin(range, line, horizon, &mut self.report));
        }
    }

    fn check_control_head(&mut self, sealed: Head, seal: u64) {
        let Some(vouched) = self.vouched else { return };
        self.vouched = self.rules.contains(sealed).then_some(sealed.sequence);
        if self.vouched.is_none() {
            let (last, end) = (sealed.sequence, self.control.head().sequence);
            let first = if end < last { end + 1 } else { vouched + 1 };
            let detail =
                format_args!("seal {seal} vouches for control events up to {last}, which were cut off");
            self.report.note(Kind::Removed, Source::Control, first, detail);
        }
    }

    /// A hole between two ranges is of messages that were gone when the gateway came to seal them.
    fn check_continuity(&mut self, range: Range, horizon: Timestamp) {
        let previous = self.previous[range.stream].replace(range);
        let (next, since) = previous.map_or((1, self.rules.began()), |range| (range.last + 1, range.latest));
        if range.first > next {
            let kind = if since <= horizon { Kind::Unverifiable } else { Kind::Removed };
            let detail = format_args!("up to {}: gone before they were sealed", range.first - 1);
            self.report.note(kind, range.stream, next, detail);
        }
    }

    fn sealed_event(&mut self, line: &Line) {
        let in_doubt = self.seals.is_in_doubt();
        let Some(open) =
            self.open.as_mut().filter(|open| open.covers(line) || (open.is_for(line) && !in_doubt))
        else {
            // Under a seal that is in doubt, the fault is the seal's.
            return if in_doubt {
            } else {
                self.out_of_place(line)
            };
        };
        let Some(event) = open.accept(line) else { return };
        self.report.verified += 1;
        if line.stream == Source::Activity
            && let Err((kind, detail)) = self.replay(line.sequence, event)
        {
            self.report.note(kind, Source::Activity, line.sequence, detail);
        }
    }

    fn replay(&mut self, sequence: u64, event: &[u8]) -> Result<(), (Kind, String)> {
        let event =
            Event::<ActivityEvent>::decode(event).map_err(|error| (Kind::Unreadable, error.to_string()))?;
        self.call_rules.observe(sequence, &event, &mut self.rules)?;
        let Some(decision @ Decision { request_id, revision, .. }) = Decision::of(&event) else {
            return Ok(());
        };
        self.report.replayed += 1;
        let fault = |kind, why: &str| (kind, format!("request {request_id} at revision {revision}: {why}"));
        let (view, replaced) =
            self.rules.at(revision).ok_or_else(|| fault(Kind::Misjudged, "the log has no such revision"))?;
        if let Some(discrepancy) = decision.discrepancy(view) {
            return Err(fault(Kind::Misjudged, &discrepancy));
        }
        self.call_rules.check(&event, view).map_err(|(kind, why)| fault(kind, why))?;
        match replaced.filter(|&replaced| event.time - replaced > TAKING_EFFECT) {
            Some(replaced) => {
                Err(fault(Kind::Superseded, &format!("those rules were replaced at {replaced}")))
            }
            None => Ok(()),
        }
    }

    fn close_range(&mut self) {
        if let Some(range) = self.open.take() {
            range.finish(&mut self.report);
        }
    }

    fn out_of_place(&mut self, line: &Line) {
        self.report.note(Kind::Inserted, line.stream, line.sequence, "nothing vouches for it at this place");
    }
}
