//! What came of a step, cut to a size that a page can take.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::calls::{Refusal, Reply};

const MAX_TEXT_BYTES: usize = 256 << 10;
const MAX_IMAGE_BYTES: usize = 4 << 20;
const MOST_IMAGES: usize = 4;
/// No SVG, which is a document and can hold script.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

pub struct Outcome {
    /// A badge's tone, and its words.
    pub badge: (&'static str, &'static str),
    pub text: String,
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
        #[serde(default, rename_all = "camelCase")]
        struct Blocks {
            content: Vec<Value>,
            structured_content: Option<Box<RawValue>>,
            is_error: Option<bool>,
        }
        let Blocks { content, structured_content, is_error } =
            serde_json::from_str(result.get()).unwrap_or_default();
        let blocks: Vec<_> = content.iter().filter_map(|block| block["text"].as_str()).collect();
        let text = if blocks.is_empty() {
            structured_content.map(|json| json.get().into()).unwrap_or_default()
        } else {
            blocks.join("\n")
        };
        let is_error = is_error == Some(true);
        Self {
            badge: if is_error { ("bad", "Error") } else { ("good", "Done") },
            text: cut(text),
            images: content.iter().filter_map(image).take(MOST_IMAGES).collect(),
        }
    }

    pub fn not_sent(why: impl ToString) -> Self {
        Self::stopped(("warn", "Not sent"), why)
    }

    pub fn stopped(badge: (&'static str, &'static str), why: impl ToString) -> Self {
        Self { badge, text: cut(why.to_string()), images: Vec::new() }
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
