//! The model endpoint: OpenAI's chat completions, in front of the providers that an admin adds.

mod books;
mod budgets;
mod completion;
mod connection;
mod endpoint;
mod error;
mod meter;
mod request;
pub mod sessions;
mod stream;

use std::{path::Path, sync::Arc};

pub use books::Spending;
pub use budgets::Budgets;
pub use completion::{Answer, Completion};
pub use connection::ProviderConnection;
pub use endpoint::router;
pub use request::ChatRequest;
use toolgate_events::{TokenId, now};
use toolgate_projections::{ControlView, ModelPermit, authorize_model};

use crate::{
    gateway::{Work, settings::Limits},
    log::Log,
    upstream::Poster,
};

pub struct Models {
    poster: Poster,
    pub budgets: Arc<Budgets>,
}

impl Models {
    pub async fn open(log: Log, limits: Limits, data_dir: &Path, work: &Work) -> anyhow::Result<Self> {
        let budgets = Budgets::open(log, data_dir, work).await?;
        Ok(Self { poster: Poster::new(limits.upstream())?, budgets })
    }
}

/// The models that a key may use now.
pub fn permits(view: &ControlView, key: TokenId) -> impl Iterator<Item = ModelPermit<'_>> {
    let models = view.providers.values().flat_map(|provider| provider.config.models.keys());
    models.filter_map(move |model| authorize_model(view, key, model, now()).ok())
}
