//! The signed hash chain of control events. Checking it takes only the public key, and no I/O.

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, UnparsedPublicKey};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use toolgate_events::{Digest, Revision};

/// The header that holds the previous event's hash, a dot, and the signature, both in base64url.
pub const SIGNATURE_HEADER: &str = "Toolgate-Signature";

/// An Ed25519 public key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey(pub [u8; 32]);

/// A message at its place in the control stream.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    pub sequence: Revision,
    pub subject: &'a str,
    pub payload: &'a [u8],
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ChainError {
    /// Forged, altered, or copied from another place. The chain goes on without it.
    #[error("the gateway did not write it")]
    Foreign,
    #[error("an event before it is missing or altered")]
    Gap,
}

/// The chain as far as it has been read.
#[derive(Clone, Copy, Debug)]
pub struct Chain {
    key: PublicKey,
    head: Digest,
}

impl Chain {
    pub fn new(key: PublicKey) -> Self {
        Self { key, head: Digest([0; 32]) }
    }

    /// The hash of the last event, which vouches for all before it.
    pub fn head(&self) -> Digest {
        self.head
    }

    /// The header that makes `link` the next event.
    pub fn sign(&self, key: &Ed25519KeyPair, link: Link) -> String {
        format!("{}.{}", self.head, URL_SAFE_NO_PAD.encode(key.sign(&link.hash(self.head).0)))
    }

    /// Advances over `link` if it is the next event.
    pub fn accept(&mut self, link: Link, header: Option<&str>) -> Result<(), ChainError> {
        let (previous, hash) = self.authenticate(link, header).ok_or(ChainError::Foreign)?;
        if previous != self.head {
            return Err(ChainError::Gap);
        }
        self.head = hash;
        Ok(())
    }

    fn authenticate(&self, link: Link, header: Option<&str>) -> Option<(Digest, Digest)> {
        let (previous, signature) = header?.split_once('.')?;
        let previous = previous.parse().ok()?;
        let hash = link.hash(previous);
        let signature = URL_SAFE_NO_PAD.decode(signature).ok()?;
        UnparsedPublicKey::new(&ED25519, self.key.0).verify(&hash.0, &signature).ok()?;
        Some((previous, hash))
    }
}

impl Link<'_> {
    /// A subject holds no line break, so the parts cannot be confused.
    fn hash(self, previous: Digest) -> Digest {
        let Self { sequence, subject, payload } = self;
        let preamble = format!("toolgate control 1\n{sequence}\n{previous}\n{subject}\n");
        Digest::of([preamble.as_bytes(), payload].concat())
    }
}
