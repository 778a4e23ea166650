//! The parameters of the authorization code flow with PKCE (RFC 7636).

use toolgate_events::Digest;

use super::Client;

/// The S256 method.
pub fn challenge(verifier: &str) -> Digest {
    Digest::of(verifier)
}

pub fn code_request(
    client: &Client,
    redirect_uri: &str,
    state: &str,
    verifier: &str,
) -> [(&'static str, String); 6] {
    [
        ("response_type", "code".into()),
        ("client_id", client.id.clone()),
        ("redirect_uri", redirect_uri.into()),
        ("state", state.into()),
        ("code_challenge", challenge(verifier).to_string()),
        ("code_challenge_method", "S256".into()),
    ]
}

pub(super) fn redemption<'a>(
    code: &'a str,
    verifier: &'a str,
    redirect_uri: &'a str,
) -> [(&'a str, &'a str); 4] {
    [
        ("grant_type", "authorization_code"),
        ("code", code),
        ("code_verifier", verifier),
        ("redirect_uri", redirect_uri),
    ]
}
