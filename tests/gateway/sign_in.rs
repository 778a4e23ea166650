//! How people and MCP clients get in.

mod apps;
mod clients;
mod fleet;
mod passwords;
mod sso;

use crate::{privacy::files_holding, support::gateway::TestGateway};

/// Stops the gateway, and looks through all that it wrote.
async fn assert_unwritten(gateway: &mut TestGateway, texts: &[&str]) {
    gateway.stop().await;
    assert_ne!(files_holding(&gateway.data_dir(), "token.issued"), [""; 0], "the scan misses the log");
    for text in texts {
        assert_eq!(files_holding(&gateway.data_dir(), text), [""; 0], "{text}");
        assert!(!gateway.log().contains(text), "{text} is in the program's log");
    }
}
