//! An export, checked with the gateway stopped: whole, and tampered with in every way.

use serde_json::{Value, json};
use toolgate_events::{Stream, now};

use super::{as_files, first_fault, verify_file, with_calls};
use crate::support::{gateway::TestGateway, wait::until};

/// A stopped gateway, its export and its key. Seal 1 is of sessions, and seals 2 and 3 of activity.
async fn exported() -> (TestGateway, String, String) {
    let mut scene = with_calls(TestGateway::start().await).await;
    scene.gateway.cli(&["audit", "export"]).await;
    scene.echo().await;
    let export = scene.gateway.cli(&["audit", "export"]).await;
    let key = scene.gateway.cli(&["audit", "key"]).await;
    for stream in Stream::ALL {
        for message in scene.gateway.streams().await.messages(stream).await {
            assert!(export.contains(str::from_utf8(&message.payload).unwrap()), "{message:?}");
        }
    }
    scene.gateway.stop().await;
    (scene.gateway, export, key)
}

fn place(lines: &[String], stream: &str, sequence: u64) -> usize {
    let parsed = lines.iter().map(|line| serde_json::from_str::<Value>(line).unwrap());
    parsed.into_iter().position(|line| line["stream"] == stream && line["sequence"] == sequence).unwrap()
}

fn forged(line: &str) -> String {
    line.replacen(r#""time":"2"#, r#""time":"1"#, 1)
}

#[tokio::test]
async fn each_kind_of_tampering_is_named_at_its_first_event() {
    let (gateway, export, key) = exported().await;
    let lines: Vec<String> = export.lines().map(Into::into).collect();
    let fault = async |edit: &dyn Fn(&mut Vec<String>)| {
        let mut edited = lines.clone();
        edit(&mut edited);
        first_fault(&verify_file(&gateway, &edited.join("\n"), &key).await)
    };
    assert_eq!(fault(&|_| {}).await, "none");

    for (stream, next) in [("control", 4), ("sessions", 3), ("activity", 4), ("seals", 3)] {
        let (here, after) = (place(&lines, stream, next - 1), place(&lines, stream, next));
        let named = |kind| format!("{kind} {stream} {}", next - 1);
        assert_eq!(fault(&|lines| lines[here] = forged(&lines[here])).await, named("altered"));
        assert_eq!(fault(&|lines| lines.insert(here, forged(&lines[here]))).await, named("inserted"));
        assert_eq!(fault(&|lines| lines.insert(after, lines[here].clone())).await, named("inserted"));
        // A seal goes with its events.
        assert_eq!(fault(&|lines| drop(lines.drain(here..after))).await, named("removed"));
        let end = if stream == "seals" { lines.len() } else { after + 1 };
        assert_eq!(fault(&|lines| lines[here..end].rotate_left(after - here)).await, named("reordered"));
    }

    let (event, seal) = (place(&lines, "activity", 3), place(&lines, "seals", 2));
    let disowned = json!({"stream": "activity", "sequence": 3, "foreign": true}).to_string();
    assert_eq!(fault(&|lines| lines[event] = disowned.clone()).await, "altered activity 3");
    assert_eq!(fault(&|lines| lines[event].truncate(50)).await, format!("unreadable export {}", event + 1));
    let bare = lines[seal].rsplit_once(r#","fingerprints":"#).unwrap().0.to_owned() + "}";
    assert_eq!(fault(&|lines| lines[seal] = bare.clone()).await, "removed seals 2");
    assert_eq!(fault(&|lines| drop(lines.pop())).await, "removed activity 8");
    assert_eq!(fault(&|lines| lines.truncate(place(lines, "seals", 3))).await, "removed seals 3");
    assert_eq!(fault(&|lines| lines.truncate(3)).await, "removed control 3");
}

#[tokio::test]
async fn a_copy_from_windows_verifies_and_a_wrong_key_or_manifest_is_refused() {
    let (gateway, export, key) = exported().await;
    let report = verify_file(&gateway, &export, &key).await;
    assert_eq!((&report["replayed"], &report["reach"]), (&json!(4), &json!({"sessions": 3, "activity": 8})));
    let from_windows = |text: &str| format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
    assert_eq!(verify_file(&gateway, &from_windows(&export), &from_windows(&key)).await, report);

    let other_key = TestGateway::start().await.cli(&["audit", "key"]).await;
    for (export, key, cause) in [
        (&*export, &*other_key, "not signed by this key"),
        (&forged(&export), &key, "not signed by this key"),
        (export.split_once('\n').unwrap().1, &key, "not an export"),
        ("", &key, "not an export"),
        (&export, "nonsense", "does not hold a key"),
    ] {
        let [file, flag, key] = as_files(&gateway, export, key);
        let output = gateway.run(&["audit", "verify", &file, &flag, &key]).await;
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
}

#[tokio::test]
async fn a_period_holds_only_its_own_calls_and_verifies() {
    let scene = with_calls(TestGateway::start().await).await;
    let (gateway, key) = (&scene.gateway, scene.gateway.cli(&["audit", "key"]).await);
    gateway.cli(&["audit", "export"]).await;
    let between = now() + std::time::Duration::from_millis(1);
    until("the clock to move", async || now() > between).await;
    scene.echo().await;

    for (flag, calls) in [("--since", 1), ("--until", 3)] {
        let export = gateway.cli(&["audit", "export", flag, &between.to_rfc3339()]).await;
        assert_eq!(export.matches("call.started").count(), calls);
        let report = verify_file(gateway, &export, &key).await;
        assert_eq!((&report["intact"], &report["replayed"]), (&json!(true), &json!(calls)));
        let emptied: String = export.split_inclusive('\n').filter(|line| !line.contains("\"call.")).collect();
        assert!(first_fault(&verify_file(gateway, &emptied, &key).await).starts_with("removed activity"));
    }
}

#[tokio::test]
async fn a_link_from_a_later_export_hides_no_forged_line() {
    let (mut gateway, export, key) = exported().await;
    gateway.launch().await;
    let mut later = Vec::new();
    for name in ["one", "two"] {
        gateway.admin().post("/projects", json!({"name": name})).await.ok();
        later = gateway.cli(&["audit", "export"]).await.lines().map(String::from).collect();
    }
    let lines: Vec<String> = export.lines().map(Into::into).collect();

    for (stream, end, hidden) in
        [("control", place(&lines, "seals", 1), "control"), ("seals", lines.len(), "activity")]
    {
        let link = later.iter().rfind(|line| line.starts_with(&format!(r#"{{"stream":"{stream}""#))).unwrap();
        let added = [link.clone(), forged(&lines[place(&lines, hidden, 1)])];
        let edited = [&lines[..end], &added, &lines[end..]].concat().join("\n");
        let fault = first_fault(&verify_file(&gateway, &edited, &key).await);
        assert!(fault.starts_with(&format!("inserted {stream}")), "{fault}");
    }
}
