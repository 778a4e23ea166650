//! Collects every page of a server's tools, within the limits.

use std::{collections::HashSet, sync::Arc};

use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::{
    UpstreamLimits,
    error::{Fault, UpstreamError},
    message,
    request::Request,
    session::Session,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    /// Required, but Go servers write an empty list as null.
    #[serde(deserialize_with = "Option::deserialize")]
    tools: Option<Vec<Box<RawValue>>>,
    next_cursor: Option<String>,
}

pub async fn all_tools(
    session: &Arc<Session>,
    limits: UpstreamLimits,
) -> Result<Vec<Box<RawValue>>, UpstreamError> {
    let (mut tools, mut cursors, mut bytes) = (Vec::new(), HashSet::new(), 0);
    let mut params = String::new();
    loop {
        let result = session.ask(Request::plain(session.era(), "tools/list", &params)).await?;
        bytes += result.get().len();
        if bytes > limits.max_result_bytes {
            return Err(Fault::TooLarge(limits.max_result_bytes).into());
        }
        let page: Page =
            message::fields(&result).ok_or(Fault::BadReply("the reply is not a list of tools"))?;
        tools.extend(page.tools.into_iter().flatten());
        if tools.len() > limits.max_tools {
            return Err(Fault::TooManyTools(limits.max_tools).into());
        }
        let Some(cursor) = page.next_cursor.filter(|cursor| !cursor.is_empty()) else { return Ok(tools) };
        params = format!(r#""cursor":{}"#, json!(cursor));
        if !cursors.insert(cursor) {
            return Err(Fault::BadReply("the list of tools never ends: the server repeats a cursor").into());
        }
        if cursors.len() > limits.max_tools {
            return Err(Fault::BadReply("the list of tools never ends: the server sends empty pages").into());
        }
    }
}
