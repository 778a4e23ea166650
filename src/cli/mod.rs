//! The `toolgate` program: `serve`, and clients of the HTTP API.

mod access;
mod accounts;
mod activity;
mod agent;
mod apply;
mod approvals;
mod audit;
mod client;
pub(crate) mod client_settings;
mod directory;
mod environment;
mod feed;
mod import;
mod login;
mod members;
mod models;
mod output;
mod preview;
mod projects;
mod rules;
mod servers;
mod sessions;
mod settings;
mod tokens;
mod upkeep;
mod usage;
mod what_if;

use std::{io::IsTerminal, process::ExitCode};

use clap::{Args, CommandFactory, Parser, Subcommand};
use client::{Client, Target};
use tracing_subscriber::{
    EnvFilter,
    filter::{LevelFilter, Targets},
    prelude::*,
};

use crate::gateway::{
    self,
    settings::{DataFolder, Settings},
};

/// A self-hosted MCP gateway that records every decision in an event log
#[derive(Parser)]
#[command(name = "toolgate", version)]
struct Cli {
    #[command(flatten)]
    data: DataFolder,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway
    Serve(Settings),
    /// Try a throwaway gateway with a sample server
    Demo(crate::demo::Demo),
    /// Add MCP servers, and choose which of their tools are allowed
    Server(Rules<servers::Command>),
    /// Add the servers from an MCP client's settings
    Import(Single<import::Import>),
    /// Make projects, memberships, servers and rules match a TOML file
    Apply(Single<apply::Apply>),
    /// Group members into projects
    Project(Rules<projects::Command>),
    /// Add members and set their roles
    Member(Rules<members::Command>),
    /// Add model providers, and see what model keys have spent
    Model(Group<models::Command>),
    /// Issue and revoke tokens
    Token(Rules<tokens::Command>),
    /// Connect your own accounts at personal servers
    Account(Group<accounts::Command>),
    /// Print a link that signs a browser in
    Login(Single<login::Login>),
    /// Set rate limits, argument rules and approvals on calls
    Rule(Rules<rules::Command>),
    /// Approve or reject the calls that wait for a person
    Approval(Group<approvals::Command>),
    /// Host an agent
    #[command(subcommand)]
    Agent(agent::Command),
    /// Show recent calls, newest first
    Activity(Single<activity::Filters>),
    /// Show who can call an action, or what a member can call, now or in the past
    Access(Single<access::Question>),
    /// Export, verify and replay the log, and look into its past
    Audit(Group<audit::Command>),
    /// Show counts, error rates and latencies
    Usage(Single<usage::Question>),
    /// Print the JSON Schema of the log's events
    EventSchema,
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Show the model requests and tool calls that share an X-Session-Id
    Session(Group<sessions::Command>),
    /// Show or change the organization's settings
    Settings(Single<settings::Change>),
    #[command(flatten)]
    Upkeep(upkeep::Command),
}

#[derive(Args)]
struct Group<C: Subcommand> {
    #[command(subcommand)]
    command: C,
    #[command(flatten)]
    target: Target,
}

/// A group whose commands change the rules.
#[derive(Args)]
struct Rules<C: Subcommand> {
    #[command(subcommand)]
    command: C,
    #[command(flatten)]
    dry_run: what_if::DryRun,
    #[command(flatten)]
    target: Target,
}

#[derive(Args)]
struct Single<A: Args> {
    #[command(flatten)]
    command: A,
    #[command(flatten)]
    target: Target,
}

pub async fn main() -> ExitCode {
    match run(Cli::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever read our output, `head` perhaps, has had enough.
        Err(error) if error.downcast_ref().is_some_and(output::is_closed_pipe) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", output::printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

async fn run(Cli { data, command }: Cli) -> anyhow::Result<()> {
    let client = |target| Client::new(target, &data);
    match command {
        Command::Serve(settings) => {
            start_tracing();
            gateway::serve(settings, &data.path()?).await
        }
        Command::Upkeep(command) => command.run(&data).await,
        Command::Demo(demo) => demo.run().await,
        Command::Server(Rules { command, target, dry_run }) => {
            command.run(&dry_run.applied_to(client(target)?).await?).await
        }
        Command::Import(Single { command, target }) => command.run(&client(target)?).await,
        Command::Apply(Single { command, target }) => command.run(&client(target)?).await,
        Command::Project(Rules { command, target, dry_run }) => {
            command.run(&dry_run.applied_to(client(target)?).await?).await
        }
        Command::Member(Rules { command, target, dry_run }) => {
            command.run(&dry_run.applied_to(client(target)?).await?).await
        }
        Command::Model(Group { command, target }) => command.run(&client(target)?).await,
        Command::Token(Rules { command, target, dry_run }) => {
            command.run(&dry_run.applied_to(client(target)?).await?).await
        }
        Command::Account(Group { command, target }) => command.run(&client(target)?).await,
        Command::Login(Single { command, target }) => command.run(&client(target)?).await,
        Command::Rule(Rules { command, target, dry_run }) => {
            command.run(&dry_run.applied_to(client(target)?).await?).await
        }
        Command::Approval(Group { command, target }) => command.run(&client(target)?).await,
        Command::Agent(command) => command.run().await,
        Command::Activity(Single { command, target }) => command.run(&client(target)?).await,
        Command::Access(Single { command, target }) => command.run(&client(target)?).await,
        Command::Audit(Group { command, target }) => command.run(target, &data).await,
        Command::Usage(Single { command, target }) => command.run(&client(target)?).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "toolgate", &mut script);
            Ok(output::print(&String::from_utf8(script)?)?)
        }
        Command::EventSchema => Ok(output::print(&format!("{:#}", toolgate_events::json_schema()))?),
        Command::Session(Group { command, target }) => command.run(&client(target)?).await,
        Command::Settings(Single { command, target }) => command.run(&client(target)?).await,
    }
}

fn start_tracing() {
    let chosen =
        EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).with_env_var("TOOLGATE_LOG");
    // Libraries print URLs and payloads at their lower levels, so no setting turns those on.
    let ceiling = Targets::new().with_default(LevelFilter::ERROR).with_target("toolgate", LevelFilter::TRACE);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal());
    tracing_subscriber::registry().with(lines).with(chosen.from_env_lossy()).with(ceiling).init();
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_flags_collide() {
        super::Cli::command().debug_assert();
    }
}
