//! `toolgate agent`

use clap::Subcommand;

use crate::agent::python::Serve;

#[derive(Subcommand)]
pub enum Command {
    /// Serve a Python handler at /invoke, /mcp and /invocations, under the token in AGENT_INVOKE_TOKEN
    Serve(Serve),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self::Serve(serve) = self;
        super::start_tracing();
        serve.run().await
    }
}
