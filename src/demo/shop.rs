//! The sample shop's records, and what each of its tools does to them.

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value, json};

type Record = Map<String, Value>;
type Done = Result<Value, &'static str>;

pub struct Shop(Mutex<Records>);

#[derive(Deserialize)]
struct Records {
    orders: Vec<Record>,
    products: Vec<Record>,
    tickets: Vec<Record>,
    articles: Vec<Record>,
}

impl Shop {
    pub fn new() -> Self {
        Self(Mutex::new(
            serde_json::from_str(include_str!("records.json")).expect("records.json fits Records"),
        ))
    }

    /// The gateway has checked the arguments against the tool's schema.
    pub fn call(&self, tool: &str, mut given: Record) -> Done {
        let Records { orders, products, tickets, articles } = &mut *self.0.lock();
        match tool {
            "list_orders" => Ok(matching(orders, &given)),
            "list_products" => Ok(matching(products, &given)),
            "list_tickets" => Ok(matching(tickets, &given)),
            "get_order" => find(orders, &given).map(|order| json!(order)),
            "get_product" => find(products, &given).map(|product| json!(product)),
            "get_ticket" => find(tickets, &given).map(|ticket| json!(ticket)),
            "update_stock" => Ok(update(find(products, &given)?, given)),
            "cancel_order" => advance(orders, given, "paid", "cancelled"),
            "refund_order"
                if given.get("amount").and_then(Value::as_f64) > find(orders, &given)?["total"].as_f64() =>
            {
                Err("The amount is more than the order's total.")
            }
            "refund_order" => advance(orders, given, "delivered", "refunded"),
            "close_ticket" => advance(tickets, given, "open", "closed"),
            "create_ticket" => {
                given.extend([("id".into(), json!(tickets.len() + 1)), ("status".into(), json!("open"))]);
                tickets.push(given.clone());
                Ok(given.into())
            }
            "search_help_articles" => {
                let query = given.get("query").and_then(Value::as_str).unwrap_or_default().to_lowercase();
                let is_about = |article: &&Record| {
                    let text = format!("{} {}", article["title"], article["text"]).to_lowercase();
                    query.split_whitespace().any(|word| text.contains(word))
                };
                Ok(articles.iter().filter(is_about).cloned().collect())
            }
            _ => Err("There is no such tool."),
        }
    }
}

fn matching(records: &[Record], wanted: &Record) -> Value {
    let fits = |record: &&Record| wanted.iter().all(|(field, value)| record.get(field) == Some(value));
    records.iter().filter(fits).cloned().collect()
}

fn find<'a>(records: &'a mut [Record], given: &Record) -> Result<&'a mut Record, &'static str> {
    records
        .iter_mut()
        .find(|record| record.get("id") == given.get("id"))
        .ok_or("There is no record with that id.")
}

fn update(record: &mut Record, changes: Record) -> Value {
    record.extend(changes);
    json!(record)
}

fn advance(records: &mut [Record], mut given: Record, from: &str, to: &str) -> Done {
    let record = find(records, &given)?;
    if record["status"] != from {
        return Err("Its present status does not allow that.");
    }
    given.insert("status".into(), to.into());
    Ok(update(record, given))
}
