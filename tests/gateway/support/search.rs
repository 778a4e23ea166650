//! The real search model, which the test gateway has off unless it is told otherwise.

use std::time::Duration;

use serde_json::Value;

use super::{
    api::{HTTP, Reply},
    gateway::TestGateway,
};

/// Time to download the model, and to embed thousands of tools on a busy machine.
const MODEL_DEADLINE: Duration = Duration::from_mins(10);

impl TestGateway {
    /// From the next start, the model comes from this user's cache or from Hugging Face.
    pub fn use_search_model(&mut self) {
        let is_needed = |name: &str| {
            ["HOME", "XDG_CACHE_HOME"].contains(&name)
                || ["HF_", "SSL_CERT_"].iter().any(|prefix| name.starts_with(prefix))
                || name.to_uppercase().ends_with("_PROXY")
        };
        self.variables.retain(|(name, _)| name != "TOOLGATE_SEARCH_MODEL");
        self.variables.extend(std::env::vars().filter(|(name, _)| is_needed(name)));
    }

    pub async fn search_status(&self) -> Value {
        Reply::to(HTTP.get(format!("{}/readyz", self.url))).await.ok()["search"].take()
    }

    pub async fn wait_for_hybrid_search(&self) {
        let start = std::time::Instant::now();
        loop {
            let status = self.search_status().await;
            if status["ranking"] == "hybrid" {
                return;
            }
            let is_coming = status["reason"] == "model_loading" || status["reason"] == "indexing";
            assert!(is_coming && start.elapsed() < MODEL_DEADLINE, "{status}\n{}", self.log());
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Each listing that the log says was indexed, as `server=NAME new_vectors=COUNT`.
    pub fn indexed_listings(&self) -> Vec<String> {
        let log = self.log();
        log.lines()
            .filter_map(|line| Some(line.split_once("search is hybrid for a listing ")?.1.into()))
            .collect()
    }
}
