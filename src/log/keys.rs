//! The keys of one log, each derived for its own purpose from one root secret.

use async_nats::{HeaderMap, HeaderName};
use aws_lc_rs::{
    hmac,
    signature::{Ed25519KeyPair, KeyPair},
};
use toolgate_events::Digest;

use super::{
    chain::PublicKey,
    cipher::Cipher,
    nats::{Outgoing, Stored},
};

const MAC_HEADER: &str = "Toolgate-Mac";

pub struct Keys {
    pub signing: Ed25519KeyPair,
    pub vault: Cipher,
    pub entrusted: Cipher,
    messages: hmac::Key,
    tokens: hmac::Key,
}

impl Keys {
    pub fn derive(root: &[u8]) -> Self {
        let root = hmac::Key::new(hmac::HMAC_SHA256, root);
        let derive = |purpose: &str| keyed_hash(&root, purpose.as_bytes()).0;
        Self {
            signing: Ed25519KeyPair::from_seed_unchecked(&derive("signing")).expect("the seed has 256 bits"),
            vault: Cipher::new(&derive("vault")),
            entrusted: Cipher::new(&derive("entrusted")),
            messages: hmac::Key::new(hmac::HMAC_SHA256, &derive("messages")),
            tokens: hmac::Key::new(hmac::HMAC_SHA256, &derive("tokens")),
        }
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.signing.public_key().as_ref().try_into().expect("an Ed25519 key has 256 bits"))
    }

    pub fn token_hash(&self, token: &str) -> Digest {
        keyed_hash(&self.tokens, token.as_bytes())
    }

    /// A message with a MAC over its subject and payload.
    pub fn authenticate(&self, subject: String, payload: Vec<u8>) -> Outgoing {
        let mac = keyed_hash(&self.messages, &covered(&subject, &payload));
        let mut headers = HeaderMap::new();
        headers.insert(const { HeaderName::from_static(MAC_HEADER) }, mac.to_string());
        Outgoing { subject: subject.into(), headers, payload: payload.into() }
    }

    pub fn is_authentic(&self, message: &Stored) -> bool {
        let covered = covered(&message.subject, &message.payload);
        let mac = message.header(MAC_HEADER).and_then(|mac| mac.parse::<Digest>().ok());
        mac.is_some_and(|mac| hmac::verify(&self.messages, &covered, &mac.0).is_ok())
    }
}

fn covered(subject: &str, payload: &[u8]) -> Vec<u8> {
    [subject.as_bytes(), b"\n", payload].concat()
}

fn keyed_hash(key: &hmac::Key, bytes: &[u8]) -> Digest {
    Digest(hmac::sign(key, bytes).as_ref().try_into().expect("HMAC-SHA256 yields 256 bits"))
}
