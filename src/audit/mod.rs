//! What auditors ask of the log. These are plain functions, apart from the API and the CLI that offer them.

pub mod access;
mod decision;
pub mod export;
pub mod history;
mod line;
mod mentions;
pub mod past;
pub(crate) mod rebuild;
pub mod verify;
pub mod what_if;
