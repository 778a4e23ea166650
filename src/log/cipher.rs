//! Authenticated encryption of a value that is bound to its subject.

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    rand::{SecureRandom, SystemRandom},
};

pub struct Cipher(LessSafeKey);

impl Cipher {
    pub fn new(key: &[u8; 32]) -> Self {
        Self(LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key).expect("the key has 256 bits")))
    }

    /// The ciphertext, its tag, and a random nonce.
    pub fn encrypt(&self, subject: &str, plain: &[u8]) -> Vec<u8> {
        let nonce = random();
        let mut sealed = plain.to_vec();
        self.0
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(subject), &mut sealed)
            .expect("a value is far below the cipher's limit of 64 GiB");
        sealed.extend(nonce);
        sealed
    }

    /// `None` unless this key encrypted `sealed` for this subject.
    pub fn decrypt(&self, subject: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        let (sealed, nonce) = sealed.split_last_chunk::<NONCE_LEN>()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        Some(self.0.open_in_place(nonce, Aad::from(subject), &mut sealed.to_vec()).ok()?.to_vec())
    }
}

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the operating system provides random bytes");
    bytes
}
