//! Vectors by digest, kept in a file so that a restart computes none of them again.

use std::{collections::HashMap, fs, io, path::PathBuf, sync::Arc};

use anyhow::Result;
use toolgate_events::Digest;

use super::{
    files::REVISION,
    vector::{DIMENSIONS, Vector},
};

const VERSION: u8 = 1;
const KEY: usize = size_of::<Digest>();

pub struct Cache {
    path: PathBuf,
    vectors: HashMap<Digest, Arc<Vector>>,
    unsaved: bool,
    /// How many vectors were not found here, and were computed.
    pub made: usize,
}

impl Cache {
    /// A file that is missing, damaged or of another version counts as empty.
    pub fn open(path: PathBuf) -> Self {
        let content = fs::read(&path).unwrap_or_default();
        let sound = content.split_last_chunk().filter(|(records, last)| checksum(records) == **last);
        let records = sound.into_iter().flat_map(|(records, _)| records.chunks_exact(KEY + DIMENSIONS));
        let vectors = records.filter_map(|record| {
            let (key, values) = record.split_first_chunk()?;
            Some((Digest(*key), Vector(values.first_chunk()?.map(u8::cast_signed)).into()))
        });
        Self { path, vectors: vectors.collect(), unsaved: false, made: 0 }
    }

    pub fn get_or_make(&mut self, key: Digest, make: impl FnOnce() -> Result<Vector>) -> Result<Arc<Vector>> {
        if let Some(vector) = self.vectors.get(&key) {
            return Ok(vector.clone());
        }
        let vector = Arc::new(make()?);
        self.vectors.insert(key, vector.clone());
        (self.unsaved, self.made) = (true, self.made + 1);
        Ok(vector)
    }

    /// If there are new vectors, drops those that nothing uses and writes the rest. The checksum spares a sync.
    pub fn save(&mut self) -> io::Result<()> {
        if !std::mem::take(&mut self.unsaved) {
            return Ok(());
        }
        self.vectors.retain(|_, vector| Arc::strong_count(vector) > 1);
        let mut content = Vec::with_capacity(self.vectors.len() * (KEY + DIMENSIONS) + KEY);
        for (key, vector) in &self.vectors {
            content.extend(key.0);
            content.extend(vector.0.map(i8::cast_unsigned));
        }
        content.extend(checksum(&content));
        let draft = self.path.with_extension("new");
        fs::write(&draft, content)?;
        fs::rename(draft, &self.path)
    }
}

fn checksum(records: &[u8]) -> [u8; KEY] {
    Digest::of(format!("{VERSION} {REVISION} {}", Digest::of(records))).0
}
