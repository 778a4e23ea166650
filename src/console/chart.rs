//! Bar charts of usage, drawn by the server as SVG.

use std::{collections::HashMap, iter::successors};

use chrono::TimeDelta;
use serde_json::json;
use toolgate_events::now;
use toolgate_projections::activity::{Usage, UsageItem};

use super::{Fields, fields::request, show};
use crate::{
    api::{Query, Viewer, activity::show_usage},
    browser::{Notice, Session},
};

pub struct Chart {
    pub title: &'static str,
    pub tone: &'static str,
    /// The whole period in one figure, and a remark on it.
    pub figure: String,
    pub remark: String,
    pub peak: String,
    pub start: String,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    /// Out of 100.
    pub height: u64,
    pub label: String,
}

/// Volume, errors and latency, over the query's `days`. With no calls there are none.
pub async fn charts(session: &Session, query: &Fields) -> Result<Vec<Chart>, Notice> {
    let days = query.text("days").parse().unwrap_or(1_i64).clamp(1, 90);
    let (interval, step) =
        if days <= 7 { ("hour", TimeDelta::hours(1)) } else { ("day", TimeDelta::days(1)) };
    let mut question = query.pick(&["kind", "server", "action", "member", "project"]);
    question["since"] = json!(now() - TimeDelta::days(days) + TimeDelta::hours(1));
    let whole = show_usage(Viewer::from(session), Query(request(question.clone())?)).await?.0;
    let Some(total) = whole.items.first() else { return Ok(Vec::new()) };
    question["interval"] = json!(interval);
    let Usage { since, until, items } = show_usage(Viewer::from(session), Query(request(question)?)).await?.0;
    let by_time: HashMap<_, _> = items.iter().map(|item| (item.time, item)).collect();
    let first = since - TimeDelta::seconds(since.timestamp() % step.num_seconds());
    let times =
        Vec::from_iter(successors(Some(first), |time| Some(*time + step)).take_while(|time| *time < until));
    let chart = |title, tone, value: fn(&UsageItem) -> u64, text: fn(&u64) -> String, remark| {
        let values =
            Vec::from_iter(times.iter().map(|time| by_time.get(&Some(*time)).map_or(0, |item| value(item))));
        let peak = values.iter().copied().max().unwrap_or(0);
        let bars = times.iter().zip(values).map(|(time, value)| Bar {
            height: (value * 100).div_ceil(peak.max(1)),
            label: format!("{:.16}: {}", show::time(time), text(&value)),
        });
        let start = format!("{:.16}", show::time(&since));
        Chart {
            title,
            tone,
            figure: text(&value(total)),
            remark,
            peak: text(&peak),
            start,
            bars: bars.collect(),
        }
    };
    let count = |number: &u64| show::count(number);
    let rate = total.error_rate.map(|rate| format!("{:.1}% of those allowed", rate * 100.0));
    let slowest = total.p99_ms.map(|time| format!("99% within {}", show::duration(&time)));
    Ok(vec![
        chart("Calls", "", |item| item.calls, count, format!("{} denied", show::count(total.denied))),
        chart(
            "Errors",
            "bad",
            |item| item.error + item.not_sent + item.unknown,
            count,
            rate.unwrap_or_default(),
        ),
        chart(
            "Median latency",
            "info",
            |item| item.p50_ms.unwrap_or(0),
            show::duration,
            slowest.unwrap_or_default(),
        ),
    ])
}
