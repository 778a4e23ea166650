//! The gateway's cookies.

use axum::http::{HeaderMap, header};

use crate::gateway::Gateway;

/// Its name and `=`. `__Host-` keeps a neighbouring subdomain from planting one, and needs HTTPS.
#[derive(Clone, Copy)]
pub(super) struct Cookie(&'static str);

impl Cookie {
    pub const SESSION: Self = Self("__Host-toolgate=");
    pub const SSO: Self = Self("__Host-toolgate-sso=");

    /// The value of `Set-Cookie`. `Lax`, since a provider sends the member back from another site.
    pub fn set(self, gateway: &Gateway, value: &str, seconds: i64) -> String {
        let secure = if is_secure(gateway) { "; Secure" } else { "" };
        format!("{}{value}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Lax{secure}", self.prefix(gateway))
    }

    pub fn values<'a>(self, gateway: &Gateway, headers: &'a HeaderMap) -> impl Iterator<Item = &'a str> {
        let prefix = self.prefix(gateway);
        // Another application's cookie on this host may hold any bytes.
        let lines = headers.get_all(header::COOKIE).into_iter();
        let cookies = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        cookies.filter_map(move |cookie| str::from_utf8(cookie).ok()?.trim().strip_prefix(prefix))
    }

    fn prefix(self, gateway: &Gateway) -> &'static str {
        if is_secure(gateway) { self.0 } else { self.0.trim_start_matches("__Host-") }
    }
}

fn is_secure(gateway: &Gateway) -> bool {
    gateway.public_url.starts_with("https://")
}
