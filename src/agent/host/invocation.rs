//! Runs a handler's function within its time limit, and logs a failure without its text.

use serde_json::value::RawValue;
use tokio::time::timeout;
use toolgate_events::CorrelationId;
use tracing::{Instrument, info_span, warn};
use uuid::Uuid;

use super::Hosted;
use crate::agent::{
    Error, executor, in_session,
    tool::{Function, Unfit},
};

pub const INVOCATION_ID: &str = "x-invocation-id";
pub const MAX_JSON_DEPTH: usize = 128;

pub enum Failure {
    Unfit(Unfit),
    /// Its text is the handler's, and may quote the request.
    Failed(anyhow::Error),
    TimedOut(String),
}

impl Hosted {
    /// Without a session from the caller, the invocation's id is the session of all its steps.
    pub(super) async fn invoke(
        &self,
        id: Uuid,
        session: Option<CorrelationId>,
        function: &Function,
        input: Box<RawValue>,
    ) -> Result<Box<RawValue>, Failure> {
        let session = session.unwrap_or_else(|| executor::session_named(id));
        let run = async {
            let Ok(ended) = timeout(self.timeout, executor::spawn(function(input))).await else {
                let limit = humantime::format_duration(self.timeout);
                warn!("the handler timed out");
                return Err(Failure::TimedOut(format!("the handler did not answer within {limit}")));
            };
            let returned = ended.unwrap_or_else(|_| Err(Error::new("it panicked").into()));
            returned.map_err(|error| error.downcast().map_or_else(logged, Failure::Unfit))
        };
        in_session(session, run).instrument(info_span!("invocation", %id)).await
    }
}

fn logged(error: anyhow::Error) -> Failure {
    match error.downcast_ref::<Error>() {
        Some(cause) => warn!("the handler failed: {cause}"),
        None => warn!("the handler failed"),
    }
    Failure::Failed(error)
}
