//! `toolgate model`, and the flags of a model key.

use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    client::Client,
    directory::Directory,
    environment::named_by,
    output::{each, table},
};

#[derive(Subcommand)]
pub enum Command {
    /// Add an OpenAI-compatible provider, with its models
    #[command(mut_arg("models", |models| models.required(true)))]
    Add {
        provider: String,
        /// What comes before /chat/completions, such as https://api.openai.com/v1
        base_url: String,
        #[command(flatten)]
        fields: Fields,
    },
    /// List the models, with their providers and prices
    List,
    /// Change a provider. --model replaces its whole list
    Update {
        provider: String,
        #[arg(long)]
        base_url: Option<String>,
        /// Send no API key
        #[arg(long, conflicts_with = "key_env")]
        no_key: bool,
        #[command(flatten)]
        fields: Fields,
    },
    /// Remove a provider and its models
    Remove { provider: String },
    /// List the model keys, with their budgets and what they have spent
    Keys,
}

#[derive(Args)]
pub struct Fields {
    /// NAME, or NAME=INPUT,OUTPUT with the prices of a million tokens. Repeat it for each model
    #[arg(long = "model", value_name = "MODEL", value_parser = model)]
    models: Vec<Value>,
    /// The environment variable that holds the provider's API key
    #[arg(long, value_name = "VARIABLE")]
    key_env: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Model keys")]
pub struct Grant {
    /// Which models it may use: all (future ones too), or names with commas
    #[arg(long, required_if_eq("kind", "model"))]
    pub models: Option<String>,
    /// The most tokens in each period
    #[arg(long, value_name = "TOKENS")]
    budget_tokens: Option<u64>,
    /// The most money in each period, in the currency of the prices
    #[arg(long, value_name = "AMOUNT")]
    budget_cost: Option<f64>,
    /// When the budget renews, in UTC [default: month]
    #[arg(long, value_parser = ["day", "week", "month", "total"])]
    budget_period: Option<String>,
}

impl Grant {
    pub fn budget(&self) -> Option<Value> {
        let given =
            self.budget_tokens.is_some() || self.budget_cost.is_some() || self.budget_period.is_some();
        let period = self.budget_period.as_deref().unwrap_or("month");
        given.then(|| json!({"tokens": self.budget_tokens, "cost": self.budget_cost, "period": period}))
    }
}

impl Command {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        match self {
            Self::Add { provider, base_url, fields } => {
                let mut body = fields.body(Some(base_url))?;
                body["name"] = provider.into();
                let answer = client.send(client.request(Method::POST, &["providers"])?.json(&body)).await?;
                let next = "Next: toolgate token create --kind model --models all";
                client.show(&answer, |provider| format!("{}\n\n{next}", models([provider])))
            }
            Self::List => {
                client.show(&client.get(&["providers"]).await?, |list| models(each(&list["items"])))
            }
            Self::Update { provider, base_url, no_key, fields } => {
                let mut body = fields.body(base_url)?;
                if no_key {
                    body["api_key"] = Value::Null;
                }
                let request = client.request(Method::PATCH, &["providers", &provider])?.json(&body);
                client.show(&client.send(request).await?, |provider| models([provider]))
            }
            Self::Remove { provider } => client
                .show(&client.delete(&["providers", &provider]).await?, |_| format!("Removed {provider}.")),
            Self::Keys => {
                let (answer, directory) = tokio::try_join!(client.get(&["tokens"]), Directory::load(client))?;
                let items: Value =
                    each(&answer.value["items"]).filter(|key| key["kind"] == "model").cloned().collect();
                client.report(&json!({"items": items}), &keys(&directory.with_names(&items, "member")))
            }
        }
    }
}

impl Fields {
    fn body(self, base_url: Option<String>) -> anyhow::Result<Value> {
        let key = self.key_env.map(|name| named_by("--key-env", &name));
        let fields = [
            ("base_url", base_url.map(Value::from)),
            ("api_key", key.transpose()?.map(Value::from)),
            ("models", Some(self.models).filter(|models| !models.is_empty()).map(Value::from)),
        ];
        Ok(fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }
}

fn model(text: &str) -> Result<Value, &'static str> {
    let Some((name, prices)) = text.rsplit_once('=') else { return Ok(json!({"name": text})) };
    let price = |text: &str| text.trim().parse::<f64>().ok().filter(|price| price.is_finite());
    let prices = prices.split_once(',').and_then(|(input, output)| price(input).zip(price(output)));
    let (input, output) = prices.ok_or("expected NAME=INPUT,OUTPUT, such as small=0.15,0.60")?;
    Ok(json!({"name": name, "input_price": input, "output_price": output}))
}

fn models<'a>(providers: impl IntoIterator<Item = &'a Value>) -> String {
    let rows = providers.into_iter().flat_map(|provider| {
        each(&provider["models"]).map(|model| {
            let mut row = model.clone();
            (row["provider"], row["origin"]) = (provider["name"].clone(), provider["origin"].clone());
            row
        })
    });
    let none = "No models yet. Add some: toolgate model add PROVIDER BASE_URL --model NAME";
    table(&rows.collect(), &["name", "provider", "origin", "input_price", "output_price"], none)
}

fn keys(keys: &Value) -> String {
    let rows = each(keys).map(|key| {
        let mut row = key.clone();
        for unit in ["tokens", "cost"] {
            let (spent, most) = (&key["spending"]["charged"][unit], &key["budget"][unit]);
            row[unit] = json!((!most.is_null()).then(|| format!("{} of {most}", super::output::cell(spent))));
        }
        row["renews_at"] = key["spending"]["renews_at"].clone();
        row
    });
    let fields = ["id", "name", "member", "project", "models", "tokens", "cost", "renews_at"];
    table(
        &rows.collect(),
        &fields,
        "No model keys yet. Issue one: toolgate token create --kind model --models all",
    )
}
