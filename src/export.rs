//! Activity as CSV, in which text stays text in a spreadsheet.

use std::sync::Arc;

use anyhow::anyhow;
use futures_util::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use toolgate_events::Actor;
use toolgate_projections::activity::{ActivityItem, ActivityQuery, Limit};

use crate::{feed, gateway::Gateway};

const COLUMNS: [&str; 17] = [
    "time",
    "request_id",
    "kind",
    "server",
    "action",
    "status",
    "reason",
    "duration_ms",
    "member",
    "project",
    "session",
    "revision",
    "provider",
    "model",
    "input_tokens",
    "output_tokens",
    "cost",
];
/// The columns whose text someone else chose.
const CHOSEN: [&str; 6] = ["provider", "model", "server", "action", "project", "session"];
/// Without it, Excel reads the file in a local code page.
const BYTE_ORDER_MARK: char = '\u{feff}';

/// Every page of the query, each by the rules of its moment. An error must cut the response short, so that a
/// part is not taken for the whole.
pub fn csv(
    gateway: Arc<Gateway>,
    actor: Actor,
    query: ActivityQuery,
) -> impl Stream<Item = anyhow::Result<String>> {
    let pages = stream::try_unfold(Some(ActivityQuery { limit: Limit::MOST, ..query }), move |query| {
        let gateway = gateway.clone();
        async move {
            let Some(query) = query else { return Ok(None) };
            // A rebuild may have emptied the database since the last page.
            let store = gateway.timeline.current().await?;
            let rights = feed::rights(&gateway, actor, toolgate_events::Stream::Activity);
            let page = store.page(&rights.map_err(|problem| anyhow!(problem.detail))?, &query).await?;
            let rest = page.next.map(|next| ActivityQuery { cursor: Some(next), ..query });
            Ok(Some((page.items.iter().map(line).collect(), rest)))
        }
    });
    stream::iter([Ok(format!("{BYTE_ORDER_MARK}{}\r\n", COLUMNS.join(",")))]).chain(pages)
}

fn line(item: &ActivityItem) -> String {
    let item = json!(item);
    let cells = COLUMNS.map(|column| match &item[column] {
        Value::Null => String::new(),
        Value::String(text) if CHOSEN.contains(&column) => text_cell(text),
        Value::String(text) => text.clone(),
        number => number.to_string(),
    });
    cells.join(",") + "\r\n"
}

/// An apostrophe goes before whatever a spreadsheet might read as a formula, a number, a date or a truth value,
/// and after a semicolon, at which some begin a new cell.
fn text_cell(text: &str) -> String {
    const MONTHS: &str =
        "january february march april may june july august september october november december";
    let word = text.split(|letter: char| !letter.is_alphabetic()).next().unwrap_or_default().to_lowercase();
    let is_month = word.len() >= 3 && MONTHS.split(' ').any(|month| month.starts_with(&word));
    let guard = if matches!(&*word, "" | "true" | "false") || is_month { "'" } else { "" };
    format!("\"{guard}{}\"", text.replace('"', "\"\"").replace(';', ";'"))
}

#[cfg(test)]
mod tests {
    use super::text_cell;

    #[test]
    fn only_what_a_spreadsheet_would_interpret_is_guarded() {
        for text in
            ["=1+1", "+1", "-A1", "@SUM(A1)", " =1", "007", "1e5", "2027-01-02", "TRUE", "mar-1", "'a"]
        {
            assert_eq!(text_cell(text), format!("\"'{text}\""));
        }
        assert_eq!(text_cell("marketing.get_me"), r#""marketing.get_me""#);
        assert_eq!(text_cell(r#"a.b",=1;=2"#), r#""a.b"",=1;'=2""#);
    }
}
