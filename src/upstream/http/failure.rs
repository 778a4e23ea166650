//! Names what went wrong in HTTP. A library's own message is never passed on, since it may quote the URL.

use std::{error::Error, io};

use reqwest::StatusCode;

use crate::upstream::error::Fault;

pub fn of_status(status: StatusCode, in_session: bool) -> Fault {
    match status.as_u16() {
        code @ 300..=399 => Fault::Redirected(code),
        code @ (401 | 403) => Fault::CredentialRefused(code),
        404 if in_session => Fault::SessionForgotten,
        code @ (404 | 405) => Fault::WrongEndpoint(code),
        code @ (406 | 407 | 411 | 413 | 414 | 415 | 421 | 426 | 429 | 431) => Fault::TurnedAway(code),
        code => Fault::Status(code),
    }
}

/// Only a failure to connect proves that nothing was sent.
pub fn of_request(error: reqwest::Error) -> Fault {
    if !error.is_connect() {
        return match find::<hyper::Error>(&error) {
            Some(error) if error.is_parse() => Fault::BadReply("the reply is not HTTP"),
            _ => Fault::ConnectionLost,
        };
    }
    if let Some(fault) = find::<Fault>(&error) {
        return *fault;
    }
    Fault::Unreachable(
        match (find::<rustls::Error>(&error), find::<io::Error>(&error).map(io::Error::kind)) {
            (Some(rustls::Error::InvalidCertificate(_)), _) => {
                "the TLS certificate is untrusted, expired or made out to another host"
            }
            (Some(_), _) => "the TLS handshake failed; check that the port serves HTTPS",
            _ if error.is_dns() => "the host name could not be resolved",
            _ if error.is_timeout() => "the attempt to connect timed out",
            (_, Some(io::ErrorKind::ConnectionRefused)) => "the connection was refused",
            (_, Some(io::ErrorKind::HostUnreachable | io::ErrorKind::NetworkUnreachable)) => {
                "there is no route to the host"
            }
            _ => "no connection could be made",
        },
    )
}

pub fn of_body(error: reqwest::Error) -> Fault {
    match find::<hyper::Error>(&error) {
        Some(_) => Fault::ConnectionLost,
        None => Fault::BadReply("the reply could not be decompressed"),
    }
}

fn find<'a, T: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a T> {
    // The `source` of an `io::Error` skips the error that it wraps.
    let inner = |error: &&'a (dyn Error + 'static)| match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as &dyn Error),
        None => (*error).source(),
    };
    std::iter::successors(Some(error), inner).find_map(|error| error.downcast_ref())
}
