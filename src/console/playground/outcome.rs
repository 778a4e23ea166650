//! What came of a step, cut to a size that a page and a model can take.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{
    agent::ToolResult,
    calls::{Refusal, Reply},
};

const MAX_TEXT_BYTES: usize = 256 << 10;
const MAX_IMAGE_BYTES: usize = 4 << 20;
const MOST_IMAGES: usize = 4;
/// No SVG, which is a document and can hold script.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

pub struct Outcome {
    /// A badge's tone, and its words.
    pub badge: (&'static str, &'static str),
    pub result: ToolResult,
    pub images: Vec<(&'static str, Bytes)>,
}

impl Outcome {
    pub fn of(reply: Result<Reply, Refusal>) -> Self {
        match reply {
            Ok(Reply::Complete(result)) => Self::of_result(&result),
            Ok(Reply::Error(said)) => Self::stopped(("bad", "Error"), Refusal::upstream_error(&said)),
            Ok(Reply::InputRequired(_)) => Self::stopped(("warn", "Unfinished"), Refusal::input_required()),
            Err(refusal) if refusal.is_unknown() => Self::stopped(("warn", "Outcome unknown"), refusal),
            Err(refusal) => Self::not_sent(refusal),
        }
    }

    pub fn of_result(result: &RawValue) -> Self {
        #[derive(Default, Deserialize)]
        struct Blocks {
            content: Vec<Value>,
        }
        let Blocks { content } = serde_json::from_str(result.get()).unwrap_or_default();
        let ToolResult { mut text, structured, is_error } = ToolResult::of_result(result);
        if let Some(structured) = structured.filter(|_| text.is_empty()) {
            text = structured.get().into();
        }
        Self {
            badge: if is_error { ("bad", "Error") } else { ("good", "Done") },
            result: ToolResult { text: cut(text), structured: None, is_error },
            images: content.iter().filter_map(image).take(MOST_IMAGES).collect(),
        }
    }

    pub fn not_sent(why: impl ToString) -> Self {
        Self::stopped(("warn", "Not sent"), why)
    }

    pub fn stopped(badge: (&'static str, &'static str), why: impl ToString) -> Self {
        Self { badge, result: ToolResult::error(cut(why.to_string())), images: Vec::new() }
    }

    pub fn size(&self) -> usize {
        self.result.text.len() + self.images.iter().map(|(_, bytes)| bytes.len()).sum::<usize>()
    }
}

fn cut(text: String) -> String {
    if text.len() <= MAX_TEXT_BYTES {
        return text;
    }
    format!("{}\n[cut short, from {} bytes]", &text[..text.floor_char_boundary(MAX_TEXT_BYTES)], text.len())
}

fn image(block: &Value) -> Option<(&'static str, Bytes)> {
    let kind = IMAGE_TYPES.into_iter().find(|kind| block["mimeType"] == *kind)?;
    let bytes = STANDARD.decode(block["data"].as_str()?).ok()?;
    (bytes.len() <= MAX_IMAGE_BYTES).then(|| (kind, bytes.into()))
}
