//! What changed in a held tool, for an admin to read.

use serde_json::Value;
use similar::TextDiff;

/// A unified diff from the definition that was allowed to the one that is listed now.
pub fn difference(name: &str, allowed: &Value, listed: &Value) -> String {
    let (old, new) = (format!("{allowed:#}\n"), format!("{listed:#}\n"));
    if old == new {
        return format!("{name}: only the order of its fields, or the spelling of a value, has changed.");
    }
    TextDiff::from_lines(&old, &new)
        .unified_diff()
        .header(&format!("{name} (allowed)"), &format!("{name} (now)"))
        .to_string()
}
