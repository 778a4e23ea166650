//! Text for a terminal. Names and descriptions come from other people, so they never carry its control codes.

use std::io::{self, Write};

use comfy_table::{Table, presets::NOTHING};
use serde_json::{Value, value::RawValue};

pub fn print(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(text))
}

pub fn print_json(json: &RawValue) -> io::Result<()> {
    writeln!(io::stdout(), "{json}")
}

pub fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

pub fn printable(text: &str) -> String {
    text.replace(|character: char| character.is_control() && character != '\n', "\u{fffd}")
}

/// One row for each item, showing the named fields; `otherwise` if there is none.
pub fn table(items: &Value, fields: &[&str], otherwise: &str) -> String {
    if each(items).next().is_none() {
        return otherwise.into();
    }
    let header = fields.iter().map(|field| field.replace('_', " ").to_uppercase()).collect();
    columns(
        [header]
            .into_iter()
            .chain(each(items).map(|item| fields.iter().map(|field| cell(&item[field])).collect())),
    )
}

/// One line for each of the named fields that the item has.
pub fn details(item: &Value, fields: &[&str]) -> String {
    let present = fields.iter().filter(|field| !item[field].is_null() && item[field] != "");
    columns(present.map(|field| vec![field.replace('_', " "), cell(&item[field])]))
}

pub fn each(items: &Value) -> impl Iterator<Item = &Value> {
    items.as_array().into_iter().flatten()
}

pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text.split_whitespace().collect::<Vec<_>>().join(" "),
        Value::Array(items) if items.is_empty() => "-".into(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => fields.values().map(cell).collect::<Vec<_>>().join(" "),
        // JSON's own form of a small cost has an exponent.
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}

fn columns(rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}
