//! `import`, `apply`, and the dry run that they rest on.

use std::fs;

use serde_json::json;

use crate::support::{
    checks::column,
    gateway::TestGateway,
    scene::Scene,
    upstream::{FixtureUpstream, Tool},
};

const SECRET: &str = "hunter-secret";

/// A gateway whose CLI has the secret in `KEY`, and an upstream that demands it.
async fn scene() -> (Scene, FixtureUpstream) {
    let mut scene = Scene::of([Tool::new("echo")]).await;
    scene.gateway.variables.push(("KEY".into(), SECRET.into()));
    let guarded = FixtureUpstream::start([Tool::new("read")]).await;
    guarded
        .configure(|settings| settings.required_header = Some(("authorization", format!("Bearer {SECRET}"))));
    (scene, guarded)
}

/// Runs a command on a file with this text, and checks how it ends and what it prints.
async fn run(gateway: &TestGateway, line: &str, text: &str, succeeds: bool, expected: &[&str]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let output = gateway.run(&line.split(' ').chain(file.path().to_str()).collect::<Vec<_>>()).await;
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.success(), succeeds, "{line}: {printed}");
    assert!(!printed.contains("hunter"), "{line}: {printed}");
    for words in expected {
        assert!(printed.contains(words), "{line}: no {words:?} in {printed}");
    }
}

#[tokio::test]
async fn a_dry_run_names_the_changes_and_stores_nothing() {
    let (scene, _) = scene().await;
    let (revision, streams) = (scene.revision().await, scene.gateway.streams().await);
    let stored = streams.vault_position().await;
    let change = json!({"auth": {"type": "shared", "token": SECRET}, "allow": []});
    let expected = json!([
        {"field": "allow", "kind": "changed", "from": "all", "to": []},
        {"field": "auth", "kind": "changed", "from": "none", "to": "shared"},
        {"field": "auth.token", "kind": "added"},
    ]);
    assert_eq!(scene.admin.patch("/servers/fixture?dry_run=true", change).await.ok()["changes"], expected);
    assert_eq!(
        scene.admin.delete("/servers/fixture?dry_run=true").await.ok()["changes"][0]["kind"],
        "removed"
    );
    scene.admin.delete("/servers/fixture?dryrun=true").await.assert_problem(400, "invalid_request", "dryrun");
    let unoffered = scene.admin.post("/projects?dry_run=true", json!({"name": "new"})).await;
    unoffered.assert_problem(400, "invalid_request", "no dry run");
    assert_eq!((scene.revision().await, streams.vault_position().await), (revision, stored));
}

#[tokio::test]
async fn import_adds_what_it_can_gives_no_access_and_overwrites_only_when_told() {
    let (scene, guarded) = scene().await;
    let gateway = &scene.gateway;
    let settings = json!({"mcpServers": {
        "My Notes": {"url": guarded.url(), "headers": {"Authorization": "Bearer ${input:key}"}},
        "broken": {"args": [SECRET]},
        "fixture": {"url": guarded.url(), "headers": {"Authorization": format!("Bearer {SECRET}")}},
        "local": {"command": "server", "env": {"TOKEN": SECRET}},
        "self": {"url": format!("{}/mcp", gateway.url.replace("127.0.0.1", "localhost"))},
    }})
    .to_string();
    let told = [
        "added my-notes",
        "failed broken",
        "skipped fixture",
        "--allow-commands",
        "is this gateway",
        "Nobody",
    ];
    let revision = scene.revision().await;
    run(
        gateway,
        "import --input key=KEY --dry-run",
        &settings,
        false,
        &[&told[..], &["to be added"]].concat(),
    )
    .await;
    assert_eq!((scene.revision().await, guarded.requests().len()), (revision, 0));

    run(gateway, "import --input key=KEY", &settings, false, &told).await;
    let notes = scene.admin.get("/servers/my-notes").await.ok();
    assert_eq!(json!([notes["status"], notes["projects"], notes["allow"]]), json!(["ready", [], []]));
    assert_eq!(scene.server().await["url"], scene.upstream.url());

    let again = "import --input key=KEY --replace --only my-notes,fixture";
    run(gateway, again, &settings, true, &["unchanged my-notes", "replaced fixture"]).await;
    scene.succeed(&scene.agent, "fixture.read").await;

    let array = json!([{"name": "agent", "url": guarded.url(), "token_env": "KEY"}]).to_string();
    run(gateway, "import --projects all --allow read", &array, true, &["Every member"]).await;
    scene.succeed(&scene.agent, "agent.read").await;
}

#[tokio::test]
async fn apply_converges_shows_a_changed_secret_and_prunes_only_when_told() {
    let (mut scene, guarded) = scene().await;
    let member = scene.admin.add_member(json!({"name": "member-1"})).await;
    let file = format!(
        "[projects.team]\nmembers = ['member-1']\n[servers.notes]\nurl = '{}'\nprojects = ['team']\n\
         description = 'Notes'\nauth = {{ type = 'shared', token = '${{KEY}}' }}\nallow = ['read']",
        guarded.url()
    );
    let told = ["add project team", "add server notes", "add member member-1", "removes it): server fixture"];
    let revision = scene.revision().await;
    run(&scene.gateway, "apply --dry-run", &file, true, &told).await;
    assert_eq!(scene.revision().await, revision);
    run(&scene.gateway, "apply", &file, true, &told).await;
    assert_eq!(scene.admin.get("/servers/notes").await.ok()["tools"][0]["status"], "allowed");
    assert_eq!(scene.admin.get("/projects/team").await.ok()["members"], json!([member]));

    let (revision, streams) = (scene.revision().await, scene.gateway.streams().await);
    let stored = streams.vault_position().await;
    run(&scene.gateway, "apply", &file, true, &["Nothing to change"]).await;
    scene.gateway.variables.push(("KEY".into(), "hunter-rotated".into()));
    run(&scene.gateway, "apply --dry-run", &file, true, &["auth.token: changed (not shown)"]).await;
    assert_eq!((scene.revision().await, streams.vault_position().await), (revision, stored));

    let shorter = file.replace("allow = ['read']", "").replace("'member-1'", "");
    run(&scene.gateway, "apply --prune", &shorter, true, &[r#"allow: ["read"] -> []"#]).await;
    let servers = scene.admin.get("/servers").await.ok();
    assert_eq!(column(servers["items"].as_array().unwrap(), "name"), ["notes"]);
    assert_eq!(servers["items"][0]["allow"], json!([]));
    assert_eq!(scene.admin.get("/projects/team").await.ok()["members"], json!([]));
}

#[tokio::test]
async fn presets_and_personal_auth_are_applied_and_imported_once() {
    let (scene, guarded) = scene().await;
    let file = "[servers.known]\npreset = 'github'\nURL\nprojects = 'all'\n\
        [servers.own]\nresources = true\nprompts = true\nURL\nprojects = 'all'\n\
        auth = { type = 'personal', client_id = 'app', client_secret = '${KEY}', scopes = ['read'] }"
        .replace("URL", &format!("url = '{}'", guarded.url()));
    run(&scene.gateway, "apply", &file, true, &[r#"preset: "github""#, "auth.client_secret: added"]).await;
    let (revision, streams) = (scene.revision().await, scene.gateway.streams().await);
    let stored = streams.vault_position().await;
    run(&scene.gateway, "apply", &file, true, &["Nothing to change"]).await;
    let oauth = json!({"clientId": "app", "clientSecret": SECRET, "scopes": "read", "callbackPort": 1});
    let settings = json!({"mcpServers": {"own": {"url": guarded.url(), "oauth": oauth}}}).to_string();
    run(
        &scene.gateway,
        "import --replace",
        &settings,
        true,
        &["unchanged own", "left out: oauth.callbackPort"],
    )
    .await;
    assert_eq!((scene.revision().await, streams.vault_position().await), (revision, stored));
}

#[tokio::test]
async fn apply_names_the_line_of_each_fault_and_changes_nothing() {
    let (scene, guarded) = scene().await;
    let file = "[projects.team]\nmembers = ['nobody']\n\
        [servers.a]\nURL\nprojects = 'all'\nalow = 'all'\n\
        [servers.b]\nURL\nprojects = ['taem']\n\
        [servers.c]\nURL\nprojects = 'all'\nauth = '${KEY}'\n\
        [servers.good]\nURL\nprojects = ['team']"
        .replace("URL", &format!("url = '{}'", guarded.url()));
    let revision = scene.revision().await;
    let faults =
        ["line 2: projects.team", "line 6: servers.a: alow", "line 9: servers.b", "line 13: servers.c"];
    run(&scene.gateway, "apply --prune", &file, false, &faults).await;
    run(&scene.gateway, "apply", &format!("[servers.a]\ntoken = \"{SECRET}"), false, &["line 2"]).await;
    run(&scene.gateway, "apply --prune", "", false, &["has no"]).await;
    assert_eq!(scene.revision().await, revision);
}
