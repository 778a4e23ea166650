//! The filters of an Activity page, checked as they are read.

use serde::{Deserialize, Deserializer, Serialize, de};
use toolgate_events::{CorrelationId, MemberId, ProjectName, RequestId, ServerName, Timestamp, ToolName};
use utoipa::IntoParams;

use super::{Kind, Status};

/// Declares a query that has the filters on calls, then fields of its own. A flattened struct could not
/// refuse unknown fields, nor read numbers from a URL.
macro_rules! filtering {
    (pub struct $name:ident { $($own:tt)* }) => {
        #[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
        #[serde(default, deny_unknown_fields)]
        #[into_params(parameter_in = Query)]
        pub struct $name {
            #[param(inline)]
            pub kind: Option<Kind>,
            #[param(value_type = Option<String>)]
            pub server: Option<ServerName>,
            /// `server.tool`.
            #[serde(deserialize_with = "crate::activity::query::action")]
            pub action: Option<String>,
            /// A member's id.
            #[param(value_type = Option<String>, format = Uuid)]
            pub member: Option<MemberId>,
            #[param(value_type = Option<String>)]
            pub project: Option<ProjectName>,
            $($own)*
        }
    };
}
pub(super) use filtering;

filtering! {
    pub struct ActivityQuery {
        #[param(inline)]
        pub status: Option<Status>,
        /// The caller's `X-Session-Id`.
        #[param(value_type = Option<String>)]
        pub session: Option<CorrelationId>,
        /// A call's `X-Request-Id`.
        #[param(value_type = Option<String>, format = Uuid)]
        pub request_id: Option<RequestId>,
        /// Calls at or after this time.
        #[param(value_type = Option<String>, format = DateTime)]
        pub since: Option<Timestamp>,
        /// Calls before this time.
        #[param(value_type = Option<String>, format = DateTime)]
        pub until: Option<Timestamp>,
        /// The most items in the page.
        #[param(value_type = Option<u16>, minimum = 1, maximum = 1000, default = 50)]
        pub limit: Limit,
        /// The `next` of the page before.
        #[param(value_type = Option<String>)]
        pub cursor: Option<Cursor>,
    }
}

pub(super) fn action<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let is_action = |text: &str| {
        text.split_once('.').is_some_and(|(server, tool)| {
            server.parse::<ServerName>().is_ok() && tool.parse::<ToolName>().is_ok()
        })
    };
    match Option::<String>::deserialize(deserializer)? {
        Some(text) if !is_action(&text) => Err(de::Error::custom("an action is written as server.tool")),
        action => Ok(action),
    }
}

/// A page size from 1 to 1000.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Limit(pub(super) u16);

impl Limit {
    pub const MOST: Self = Self(1000);
}

impl Default for Limit {
    fn default() -> Self {
        Self(50)
    }
}

impl<'de> Deserialize<'de> for Limit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match u16::deserialize(deserializer) {
            Ok(limit @ 1..=1000) => Ok(Self(limit)),
            _ => Err(de::Error::custom("a limit is a whole number from 1 to 1000")),
        }
    }
}

/// Where a page ended: the stream sequence of its last item, so later calls do not shift the next page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Cursor(pub(super) i64);

impl TryFrom<String> for Cursor {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.parse() {
            Ok(sequence @ 1..) => Ok(Self(sequence)),
            _ => Err("a cursor is the `next` of an earlier page"),
        }
    }
}

impl From<Cursor> for String {
    fn from(cursor: Cursor) -> Self {
        cursor.0.to_string()
    }
}
