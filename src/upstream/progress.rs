//! A progress notification, kept as sent but for its token.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::message;

/// The text of the notification's parameters on either side of the token.
pub struct Progress {
    before: String,
    after: String,
}

impl Progress {
    /// The parameters under the client's own token.
    pub fn params(&self, token: &RawValue) -> Box<RawValue> {
        RawValue::from_string([&self.before, token.get(), &self.after].concat())
            .expect("one JSON value took the place of another")
    }

    /// The progress, and the id of the call that it belongs to.
    pub(super) fn parse(params: &RawValue) -> Option<(u64, Self)> {
        #[derive(Deserialize)]
        struct Params<'a> {
            #[serde(borrow, rename = "progressToken")]
            token: &'a RawValue,
        }
        let Params { token } = message::fields(params)?;
        // The token is a slice of the parameters, so its address gives its place.
        let (before, rest) =
            params.get().split_at(token.get().as_ptr().addr() - params.get().as_ptr().addr());
        let progress = Self { before: before.to_owned(), after: rest[token.get().len()..].to_owned() };
        Some((message::our_id(token)?, progress))
    }
}
