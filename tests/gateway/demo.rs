//! `toolgate demo`, as a newcomer runs it.

use std::{fs, net::TcpListener, process::Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::{
    agent::Agent, api::Api, browser::Browser, checks::column, gateway::TestGateway, wait::within_deadline,
};

#[tokio::test]
async fn the_demo_is_ready_to_use_and_leaves_nothing() {
    let (taken, temporary) = (TcpListener::bind("127.0.0.1:0").unwrap(), TempDir::new().unwrap());
    let (address, real) = (taken.local_addr().unwrap(), TestGateway::prepare(&[]));
    let mut command = real.command(&["demo", "--port", &address.port().to_string()]);
    command.env("TMPDIR", temporary.path()).env("TOOLGATE_NATS_URL", format!("nats://{address}"));
    let mut demo = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut lines, mut printed) = (BufReader::new(demo.stdout.take().unwrap()).lines(), String::new());
    while !printed.contains("Ctrl-C") {
        printed += &(within_deadline("the demo", lines.next_line()).await.unwrap().unwrap() + "\n");
    }
    let word = |part| printed.split([' ', '\n', '"']).find(|word| word.contains(part)).unwrap();
    let (link, token, folder) = (word("/login/"), word("tg_mcp_"), word("toolgate-demo-"));
    let url = link.split_once("/login/").unwrap().0;

    let admin = Api::new(url, fs::read_to_string(format!("{folder}/admin-token")).unwrap().trim());
    assert_eq!(column(&admin.activity("").await, "status"), ["denied", "ok", "error", "ok", "ok", "ok"]);
    assert_eq!(admin.get("/approvals").await.ok()["items"][0]["status"], "pending");
    let browser = Browser::default();
    assert_eq!(browser.post(link, &[]).await.status, 303);
    browser.get(&format!("{url}/playground?query=refund")).await.assert_page(200, "shop.refund_order");

    let agent = Agent::connect(url, token).await;
    let refund = json!({"id": 1001, "amount": 6, "reason": "late"});
    agent.select("shop.refund_order").await;
    let asked = agent.execute("shop.refund_order", refund.clone()).await;
    let approval = &asked.text.split_once("/approvals/").unwrap().1[..36];
    admin.post(&format!("/approvals/{approval}/approve"), json!({})).await.ok();
    for (tool, arguments, answer) in [
        ("refund_order", refund, "refunded"),
        ("cancel_order", json!({"id": 1004}), "cancelled"),
        ("cancel_order", json!({"id": 1003}), "does not allow"),
        ("list_orders", json!({"status": "refunded"}), "notebook-a5"),
        ("update_stock", json!({"id": "desk-lamp", "stock": 77}), "Desk lamp"),
        ("get_product", json!({"id": "desk-lamp"}), "77"),
        ("list_products", json!({"category": "kitchen"}), "Blue mug"),
        ("create_ticket", json!({"subject": "Lost parcel"}), "open"),
        ("close_ticket", json!({"id": 4}), "Lost parcel"),
        ("search_help_articles", json!({"query": "Invoice"}), "checkout"),
    ] {
        agent.select(&format!("shop.{tool}")).await;
        agent.execute(&format!("shop.{tool}"), arguments).await.assert_page(200, answer);
    }

    kill_process(Pid::from_raw(demo.id().unwrap().cast_signed()).unwrap(), Signal::INT).unwrap();
    assert!(within_deadline("the demo to end", demo.wait()).await.unwrap().success());
    assert!(fs::read_dir(temporary.path()).unwrap().next().is_none() && !real.data_dir().exists());
}
