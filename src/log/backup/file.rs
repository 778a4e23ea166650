//! The backup file: a line that names its format, records of a kind and a length each, and a SHA-256 of it all.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    path::Path,
};

use anyhow::{Context, bail, ensure};
use aws_lc_rs::digest::{self, SHA256};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use toolgate_events::Timestamp;

use crate::log::nats::Description;

const TITLE: &str = "toolgate backup ";
const FORMAT: u32 = 1;
const NOTE: u8 = b'N';
const CHUNK: u8 = b'C';
const END: u8 = b'E';
/// So that a damaged length cannot use up the memory.
const LONGEST_RECORD: u32 = 256 << 20;
const DAMAGED: &str = "it is damaged";

pub enum Record {
    Note(Note),
    /// The next part of the last stream that was named. An empty one ends the stream.
    Chunk(Bytes),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    Time(Timestamp),
    Spending(String),
    Stream(Description),
    /// A control message from after that stream's snapshot began. The payload is in base64.
    Control {
        sequence: u64,
        subject: String,
        signature: Option<String>,
        payload: String,
    },
    /// The root secret under a master key, in base64, by which a key is tried before anything is restored.
    Root(String),
}

pub struct Writer<W: Write> {
    out: BufWriter<W>,
    hash: digest::Context,
}

pub struct Reader {
    input: BufReader<File>,
    hash: digest::Context,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W) -> io::Result<Self> {
        let mut writer = Self { out: BufWriter::new(out), hash: digest::Context::new(&SHA256) };
        writer.write(format!("{TITLE}{FORMAT}\n").as_bytes())?;
        Ok(writer)
    }

    pub fn note(&mut self, note: &Note) -> io::Result<()> {
        self.record(NOTE, &serde_json::to_vec(note)?)
    }

    pub fn chunk(&mut self, chunk: &[u8]) -> io::Result<()> {
        self.record(CHUNK, chunk)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.record(END, self.hash.clone().finish().as_ref())?;
        self.out.flush()
    }

    fn record(&mut self, kind: u8, body: &[u8]) -> io::Result<()> {
        let length = u32::try_from(body.len()).ok().filter(|length| *length <= LONGEST_RECORD);
        self.write(&[kind])?;
        self.write(&length.ok_or(io::ErrorKind::FileTooLarge)?.to_be_bytes())?;
        self.write(body)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hash.update(bytes);
        self.out.write_all(bytes)
    }
}

impl Reader {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let (mut input, mut line) = (BufReader::new(File::open(path)?), Vec::new());
        ensure!(input.get_ref().metadata()?.is_file(), "it must be a regular file, since it is read twice");
        input.by_ref().take(64).read_until(b'\n', &mut line)?;
        let format =
            str::from_utf8(&line).ok().and_then(|line| line.strip_prefix(TITLE)?.trim_end().parse().ok());
        let format: u32 = format.context(
            "it is not a file that `toolgate backup` wrote, or it was compressed or converted since",
        )?;
        ensure!(
            format == FORMAT,
            "it is in backup format {format}, and this program reads format {FORMAT}: use a newer toolgate"
        );
        ensure!(!line.ends_with(b"\r\n"), "its line ends were converted: copy it as a binary file");
        let mut hash = digest::Context::new(&SHA256);
        hash.update(&line);
        Ok(Self { input, hash })
    }

    /// `None` once the whole file has proved to be as it was written.
    pub fn next(&mut self) -> anyhow::Result<Option<Record>> {
        let hash = self.hash.clone();
        let head = self.read(5)?;
        let length = u32::from_be_bytes(head[1..].try_into()?);
        ensure!(length <= LONGEST_RECORD, DAMAGED);
        let body = self.read(length)?;
        match head[0] {
            NOTE => Ok(Some(Record::Note(serde_json::from_slice(&body).ok().context(DAMAGED)?))),
            CHUNK => Ok(Some(Record::Chunk(body.into()))),
            END if body == hash.finish().as_ref() && self.input.fill_buf()?.is_empty() => Ok(None),
            _ => bail!(DAMAGED),
        }
    }

    fn read(&mut self, length: u32) -> anyhow::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.input.by_ref().take(length.into()).read_to_end(&mut bytes)?;
        ensure!(bytes.len() == length as usize, "it is cut short or damaged");
        self.hash.update(&bytes);
        Ok(bytes)
    }
}
