//! Gives a result the form that its client's era expects, and leaves the rest of its bytes alone.

use serde_json::value::RawValue;

use super::Era;
use crate::json::{self, Object};

impl Era {
    pub(super) fn shape(self, method: &str, result: Box<RawValue>) -> Box<RawValue> {
        let is_cacheable =
            || method.ends_with("/list") || matches!(method, "server/discover" | "resources/read");
        let changed = match self {
            Self::Modern => with_type(&result, is_cacheable()),
            Self::Legacy if result.get().contains(r#""structuredContent""#) => {
                without_bare_structure(&result)
            }
            Self::Legacy => None,
        };
        changed.unwrap_or(result)
    }
}

fn with_type(result: &RawValue, is_cacheable: bool) -> Option<Box<RawValue>> {
    let mut object = Object::of(result)?;
    match object.get("resultType").map(RawValue::get) {
        None => object.set("resultType", json::literal(r#""complete""#)),
        Some(r#""complete""#) if is_cacheable => {}
        Some(_) => return None,
    }
    if is_cacheable {
        // Whatever an upstream said: the answer depends on the caller, and a revocation takes effect at once.
        object.set("ttlMs", json::literal("0"));
        object.set("cacheScope", json::literal(r#""private""#));
    }
    Some(json::raw(&object))
}

/// Before 2026-07-28 only an object may be structured content, and clients reject the whole result otherwise.
fn without_bare_structure(result: &RawValue) -> Option<Box<RawValue>> {
    let mut object = Object::of(result)?;
    let is_bare = !object.get("structuredContent")?.get().starts_with('{');
    is_bare.then(|| {
        object.remove("structuredContent");
        json::raw(&object)
    })
}
