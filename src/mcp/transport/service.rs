//! What the transport asks of an endpoint.

use axum::http::{HeaderMap, HeaderName};
use futures_util::stream::BoxStream;
use serde_json::Value;
use uuid::Uuid;

use super::{Answer, Client, Era, Fields, Filter, Request, RpcError, Signal};
use crate::{http::Problem, upstream::Topic};

pub enum Change {
    Tools,
    Server(Topic),
}

/// It ends when the caller may listen no longer.
pub type Changes = BoxStream<'static, Change>;

/// An endpoint as one admitted caller sees it, for the length of one HTTP request.
pub trait Service: Send + Sync + Sized + 'static {
    /// A request that was read, and has not run yet.
    type Operation: Send + 'static;

    /// What `initialize` and `server/discover` declare. A problem turns the client away.
    fn capabilities(&self) -> impl Future<Output = Result<Value, Problem>> + Send;

    /// Reads any request but the protocol's own: `initialize`, `ping`, `server/discover` and `subscriptions/listen`.
    fn read(
        &self,
        request: &Request,
        fields: Fields,
        era: Era,
        headers: &HeaderMap,
    ) -> Result<Self::Operation, RpcError>;

    /// The response header that names the operation in the service's records.
    fn receipt(operation: &Self::Operation) -> Option<(HeaderName, Uuid)>;

    /// There is no room for the operation. Says whether the service keeps a record of it all the same.
    fn turn_away(&self, _operation: &Self::Operation) -> bool {
        false
    }

    /// It runs to its end even if the client hangs up. [`Client::cancelled`] says when to give up.
    fn perform(&self, operation: Self::Operation, client: &Client) -> impl Future<Output = Answer> + Send;

    /// Whether [`Self::changes`] can ever yield.
    fn tools_can_change(&self) -> bool;

    /// What will not be reported is taken out of `filter`.
    fn changes(self, filter: &mut Filter) -> impl Future<Output = Result<Changes, RpcError>> + Send;

    /// The session for a client that initializes. Without one, that client can neither cancel nor be asked.
    fn open_session(&self) -> impl Future<Output = Result<Option<Uuid>, Problem>> + Send;

    /// Whether the caller may go on in this session, or without one.
    fn enter_session(&mut self, id: Option<Uuid>) -> impl Future<Output = bool> + Send;

    /// Takes a signal whose request is not open in this process.
    fn pass_on(&self, _session: Uuid, _signal: Signal) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Ends the session that was entered.
    fn close_session(&self) -> impl Future<Output = Result<(), Problem>> + Send;
}
