//! A client's OAuth settings, as personal auth: `oauth`, or Cursor's `auth`.

use anyhow::{Context, bail};
use serde_json::{Value, json};

use super::{Variables, entry::Setup};

/// Has each member sign in for themselves, if the entry says that its client signs in.
pub fn adopt(entry: &Value, variables: &mut Variables, setup: &mut Setup) -> anyhow::Result<()> {
    for field in ["oauth", "auth"] {
        let settings = &entry[field];
        if settings.is_null() || settings == false || settings["enabled"] == false {
            continue;
        }
        let mut auth = setup.fields["auth"].clone();
        let mut signs_in = field == "oauth";
        let mut left_out = Vec::new();
        for (key, value) in settings.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            let mut text = |value: &Value| {
                let text = value.as_str().context("expected text").and_then(|text| variables.expand(text));
                text.with_context(|| format!("{field}.{key}"))
            };
            match (key.to_lowercase().replace('_', "").as_str(), value) {
                ("clientid", _) => auth["client_id"] = text(value)?.into(),
                ("clientsecret", _) => auth["client_secret"] = text(value)?.into(),
                ("scope" | "scopes", Value::Array(scopes)) => {
                    auth["scopes"] = scopes.iter().map(text).collect::<anyhow::Result<_>>()?;
                }
                ("scope" | "scopes", _) => auth["scopes"] = text(value)?.split_whitespace().collect(),
                ("enabled", _) => continue,
                _ => {
                    left_out.push(format!("{field}.{key}"));
                    continue;
                }
            }
            signs_in = true;
        }
        match settings {
            _ if !signs_in => setup.left_out.push(field.into()),
            Value::Object(_) | Value::Bool(_) => {
                auth["type"] = json!("personal");
                setup.fields["auth"] = auth;
                setup.left_out.extend(left_out);
            }
            _ => bail!("{field}: expected an object"),
        }
    }
    Ok(())
}
