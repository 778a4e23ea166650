//! How well, how cheaply and how fast an agent finds an action through `/mcp`.

mod accuracy;
mod baseline;
#[path = "../common/mod.rs"]
mod common;
mod data;
mod intervals;
mod speed;
mod tokens;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use common::{gateway::launch, machine, support};
use data::{Catalog, Query};

/// Measures search through /mcp, beside plain BM25
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench discovery --")]
struct Options {
    /// A catalog and the queries to try on it, for accuracy and tokens; may be repeated
    #[arg(long, num_args = 2, value_names = ["CATALOG", "QUERIES"], required = true)]
    set: Vec<PathBuf>,
    /// A catalog on which to time the queries of all sets
    #[arg(long, value_name = "CATALOG")]
    speed: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Some(Options { set, speed }) = common::options() else { return Ok(()) };
    println!("{}. Brackets hold 95% confidence intervals.", machine::description()?);
    let mut all_queries = Vec::new();
    for [catalog_file, query_file] in set.as_chunks().0 {
        let (catalog, queries) = (Catalog::read(catalog_file)?, data::queries(query_file)?);
        println!(
            "\n## {}: {} queries, {} tools\n",
            query_file.display(),
            queries.len(),
            catalog.actions().count()
        );
        compare(&catalog, &queries).await?;
        all_queries.extend(queries.into_iter().map(|query| query.query));
    }
    if let Some(file) = speed {
        let catalog = Catalog::read(&file)?;
        println!("\n## {}: {} tools\n", file.display(), catalog.actions().count());
        speed::report(&catalog, &all_queries).await?;
    }
    Ok(())
}

async fn compare(catalog: &Catalog, queries: &[Query]) -> Result<()> {
    let mut gateway = launch().await?;
    let _upstreams = data::serve(&catalog.servers, &gateway).await?;
    let agent = gateway.agent().await;
    let hybrid = accuracy::replies(&agent, queries).await?;
    tokens::report(&agent, catalog, queries).await?;

    gateway.flags = vec!["--search-model=off".into()];
    gateway.restart().await;
    let lexical = accuracy::replies(&gateway.agent().await, queries).await?;
    let plain: Vec<_> = queries.iter().map(|query| baseline::top_five(catalog, &query.query)).collect();
    println!();
    accuracy::print_header();
    for (ranking, replies) in [("toolgate", hybrid), ("toolgate, model off", lexical), ("Plain BM25", plain)]
    {
        accuracy::print_row(ranking, queries, &replies);
    }
    Ok(())
}
