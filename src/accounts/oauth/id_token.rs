//! Checks an OpenID Connect ID token: its signature, and that it answers this very request.

use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents, UnparsedPublicKey,
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::Value;
use toolgate_events::now;

/// How far the provider's clock may be from ours.
const SKEW_SECONDS: f64 = 60.0;

pub(super) struct Expected<'a> {
    pub issuer: &'a str,
    pub client_id: &'a str,
    pub nonce: &'a str,
}

/// The token's claims, or what is wrong with it. `keys` is the provider's JWK set.
pub(super) fn check(token: &str, keys: &Value, expected: &Expected<'_>) -> Result<Value, &'static str> {
    let claims = verified(token, keys).ok_or("is not signed by the provider with RS256 or ES256")?;
    let audiences = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
    let party = claims.get("azp").or(audiences.first().filter(|_| audiences.len() == 1));
    let is_ours = |name: &Value| name == expected.client_id;
    let (time, seconds) = (now().timestamp() as f64, |claim: &str| claims[claim].as_f64());
    if claims["iss"] != expected.issuer {
        Err("names another issuer")
    } else if !audiences.iter().any(is_ours) || !party.is_some_and(is_ours) {
        Err("is meant for another client")
    } else if seconds("exp").is_none_or(|end| end + SKEW_SECONDS < time)
        || seconds("nbf").is_some_and(|start| start - SKEW_SECONDS > time)
    {
        Err("is not valid at this time")
    } else if claims["nonce"] != expected.nonce {
        Err("answers another sign-in")
    } else if claims["sub"].as_str().is_none_or(str::is_empty) {
        Err("names nobody")
    } else {
        Ok(claims)
    }
}

fn verified(token: &str, keys: &Value) -> Option<Value> {
    let (signed, signature) = token.rsplit_once('.')?;
    let (header, claims) = signed.split_once('.')?;
    let json = |part| serde_json::from_slice::<Value>(&URL_SAFE_NO_PAD.decode(part).ok()?).ok();
    let (header, signature) = (json(header)?, URL_SAFE_NO_PAD.decode(signature).ok()?);
    let algorithm = header["alg"].as_str()?;
    keys["keys"].as_array()?.iter().find_map(|key| verify(key, algorithm, signed.as_bytes(), &signature))?;
    json(claims)
}

fn verify(key: &Value, algorithm: &str, signed: &[u8], signature: &[u8]) -> Option<()> {
    let part = |name: &str| URL_SAFE_NO_PAD.decode(key[name].as_str()?.trim_end_matches('=')).ok();
    match algorithm {
        "RS256" => RsaPublicKeyComponents { n: part("n")?, e: part("e")? }
            .verify(&RSA_PKCS1_2048_8192_SHA256, signed, signature)
            .ok(),
        "ES256" => {
            let point = [vec![4], part("x")?, part("y")?].concat();
            UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point).verify(signed, signature).ok()
        }
        _ => None,
    }
}
