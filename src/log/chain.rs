//! The signed hash chains of control events and of seals. Checking one takes only the public key, and no I/O.

use std::{fmt, str::FromStr};

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, UnparsedPublicKey};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use toolgate_events::{Digest, InvalidDigest};

/// The header that holds the previous event's hash, a dot, and the signature, both in base64url.
pub const SIGNATURE_HEADER: &str = "Toolgate-Signature";

/// An Ed25519 public key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey(pub [u8; 32]);

/// The last link of a chain, which vouches for all before it. It is written as `SEQUENCE.HASH`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Head {
    pub sequence: u64,
    pub hash: Digest,
}

/// A message at its place in its stream.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    pub sequence: u64,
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
    head: Head,
}

impl Chain {
    pub fn new(key: PublicKey) -> Self {
        Self { key, head: Head::EMPTY }
    }

    /// The chain that ends with `link`, if the gateway wrote it.
    pub fn ending_with(key: PublicKey, link: Link, header: Option<&str>) -> Option<Self> {
        let (_, hash) = Self::new(key).authenticate(link, header)?;
        Some(Self { key, head: Head { sequence: link.sequence, hash } })
    }

    pub fn head(&self) -> Head {
        self.head
    }

    /// The header that makes `link` the next event.
    pub fn sign(&self, key: &Ed25519KeyPair, link: Link) -> String {
        format!("{}.{}", self.head.hash, URL_SAFE_NO_PAD.encode(key.sign(&link.hash(self.head.hash).0)))
    }

    /// Advances over `link` if it is the next event.
    pub fn accept(&mut self, link: Link, header: Option<&str>) -> Result<(), ChainError> {
        let (previous, hash) = self.authenticate(link, header).ok_or(ChainError::Foreign)?;
        if previous != self.head.hash {
            return Err(ChainError::Gap);
        }
        self.head = Head { sequence: link.sequence, hash };
        Ok(())
    }

    /// Whether `links` are the next events. One signature is checked, the last, which vouches for the others.
    pub fn continues_with<'a>(
        mut self,
        links: impl Iterator<Item = Link<'a>>,
        last: (Link, Option<&str>),
    ) -> bool {
        links.for_each(|link| self.trust(link));
        self.accept(last.0, last.1).is_ok()
    }

    /// Advances over a link that is known to be the next.
    pub fn trust(&mut self, link: Link) {
        self.head = Head { sequence: link.sequence, hash: link.hash(self.head.hash) };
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

impl Head {
    pub const EMPTY: Self = Self { sequence: 0, hash: Digest([0; 32]) };
}

impl fmt::Display for Head {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.sequence, self.hash)
    }
}

impl FromStr for Head {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let head = |(sequence, hash): (&str, &str)| {
            Some(Self { sequence: sequence.parse().ok()?, hash: hash.parse().ok()? })
        };
        text.trim().split_once('.').and_then(head).ok_or("a head is a number, a dot and a hash")
    }
}

impl TryFrom<String> for Head {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Head> for String {
    fn from(head: Head) -> Self {
        head.to_string()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Digest(self.0).fmt(formatter)
    }
}

impl FromStr for PublicKey {
    type Err = InvalidDigest;

    fn from_str(text: &str) -> Result<Self, InvalidDigest> {
        text.parse().map(|Digest(bytes)| Self(bytes))
    }
}

impl Link<'_> {
    /// A subject holds no line break, so the parts cannot be confused.
    fn hash(self, previous: Digest) -> Digest {
        let Self { sequence, subject, payload } = self;
        let preamble = format!("toolgate chain 1\n{sequence}\n{previous}\n{subject}\n");
        Digest::of([preamble.as_bytes(), payload].concat())
    }
}
