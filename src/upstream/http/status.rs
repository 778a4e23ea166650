//! Names what an HTTP status means for a request.

use hyper::StatusCode;

use crate::upstream::error::Fault;

pub fn fault(status: StatusCode, in_session: bool) -> Fault {
    match status.as_u16() {
        code @ 300..=399 => Fault::Redirected(code),
        code @ (401 | 403) => Fault::CredentialRefused(code),
        404 if in_session => Fault::SessionForgotten,
        code @ (404 | 405) => Fault::WrongEndpoint(code),
        code @ (406 | 407 | 411 | 413 | 414 | 415 | 421 | 426 | 429 | 431) => Fault::TurnedAway(code),
        code => Fault::Status(code),
    }
}
