//! The commands, as a person types them.

use serde_json::{Value, json};

use crate::support::{
    checks::described,
    gateway::TestGateway,
    scene::Scene,
    upstream::{FixtureUpstream, Tool},
};

/// Runs each line, and looks for the words in what it prints, white space aside.
/// Words that start with `error:` expect a failure.
async fn transcript(gateway: &TestGateway, lines: &[(&str, &str)]) {
    for (line, words) in lines {
        let output = gateway.run(&line.split(' ').collect::<Vec<_>>()).await;
        let failure = words.strip_prefix("error: ");
        let printed =
            String::from_utf8_lossy(if output.status.success() { &output.stdout } else { &output.stderr });
        let printed = printed.split_whitespace().collect::<Vec<_>>().join(" ");
        assert_eq!(output.status.success(), failure.is_none(), "{line}: {printed}");
        assert!(printed.contains(failure.unwrap_or(words)), "{line}: {printed}");
    }
}

#[tokio::test]
async fn servers_are_added_allowed_reviewed_and_removed() {
    let upstream = FixtureUpstream::start([described("read", "before"), Tool::new("write")]).await;
    upstream.configure(|settings| settings.required_header = Some(("authorization", "Bearer secret".into())));
    let mut gateway = TestGateway::start().await;
    gateway.variables.push(("KEY".into(), "secret".into()));
    let add = format!("server add notes {}", upstream.url());
    transcript(
        &gateway,
        &[
            ("server list", "No servers yet"),
            (&add, "error: --projects"),
            (&format!("{add} --projects all --token-env UNSET"), "error: environment variable"),
            (&format!("{add} --projects all"), "refused the credential"),
            ("server update notes --token-env KEY", "0 of 2 tools allowed"),
            ("server allow notes read,write", "2 of 2 tools allowed"),
            ("server allow notes raed", "error: no tool named raed"),
            ("server disallow notes write", "1 of 2 tools allowed"),
            ("server show notes", "read allowed write not_allowed"),
            ("server show ..", "error: not a name"),
            ("server list", "notes ready 2 1 0 all"),
        ],
    )
    .await;
    upstream.configure(|settings| settings.tools = vec![described("read", "after")]);
    transcript(
        &gateway,
        &[
            ("server refresh notes", "held: read"),
            ("server accept notes", "error: --yes"),
            ("server accept notes --yes", r#"- "description": "before", + "description": "after","#),
            ("server show notes", "read allowed"),
            ("server remove notes", "Removed notes"),
            ("server show notes", "error: no such server"),
        ],
    )
    .await;
}

#[tokio::test]
async fn members_projects_tokens_and_activity_go_by_name() {
    let scene = Scene::of([Tool::new("echo")]).await;
    scene.succeed(&scene.agent, "fixture.echo").await;
    transcript(
        &scene.gateway,
        &[
            ("member add member-1 --email member-1@example.com", "role member"),
            ("project add alpha", "Created alpha"),
            ("project add alpha", "error: already exists"),
            ("project add-member alpha member-1@example.com", "is in alpha"),
            ("project add-member alpha member-2", "error: no member has"),
            ("project list", "alpha member-1"),
            ("token create laptop --member member-1 --project alpha --expires-in 30d", "claude mcp add"),
            ("token create --kind api", "export TOOLGATE_TOKEN=tg_api_"),
            ("token list", "mcp laptop member-1 alpha 2"),
            ("member update member-1 --role auditor --disabled", "role auditor projects alpha disabled true"),
            ("project remove-member alpha member-1", "is not in alpha"),
            ("member list", "member-1@example.com auditor - true"),
            ("activity --since 1h --member admin --status ok", "fixture.echo ok"),
            ("activity --member member-1", "No calls found"),
            ("activity --status fine", "error: status"),
            ("settings --retention-days 30", "retention days 30"),
            ("project remove alpha", "Deleted alpha"),
            ("member remove member-1", "Removed member-1"),
            ("member remove admin", "error: last admin"),
        ],
    )
    .await;
    let printed: Value = serde_json::from_str(&scene.gateway.cli(&["activity", "--json"]).await).unwrap();
    assert_eq!(printed, scene.admin.get("/activity").await.ok());
    scene.change_server(json!({"description": "\u{1b}[2Jwiped"})).await;
    let shown = scene.gateway.cli(&["server", "show", "fixture"]).await;
    assert!(shown.contains("wiped") && !shown.contains('\u{1b}'), "{shown:?}");
}

#[tokio::test]
async fn the_folders_token_goes_only_to_the_folders_gateway() {
    let mut scene = Scene::of([]).await;
    let other = FixtureUpstream::start([]).await;
    let by_name = scene.gateway.url.replace("127.0.0.1", "localhost");
    transcript(
        &scene.gateway,
        &[
            (&format!("member show --gateway {by_name}"), "role admin"),
            (&format!("member show --gateway {}", other.url()), "error: TOOLGATE_TOKEN"),
        ],
    )
    .await;
    assert!(other.requests().is_empty());

    let token = scene.person("member").await.api.token;
    scene.gateway.variables.extend([("TOOLGATE_URL".into(), by_name), ("TOOLGATE_TOKEN".into(), token)]);
    transcript(
        &scene.gateway,
        &[("member show", "role member"), ("project add alpha", "error: permission admin")],
    )
    .await;
    scene.gateway.stop().await;
    transcript(&scene.gateway, &[("server list", "error: is `toolgate serve` running?")]).await;
}

#[tokio::test]
async fn bash_completes_commands_from_the_printed_script() {
    let script = TestGateway::prepare(&[]).cli(&["completions", "bash"]).await;
    let asking =
        "COMP_WORDS=(toolgate aud); COMP_CWORD=1; _toolgate toolgate aud toolgate; echo ${COMPREPLY[@]}";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{script}\n{asking}")).unwrap();
    let output = tokio::process::Command::new("bash").arg(file.path()).output().await.unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "audit\n");
}

#[tokio::test]
async fn the_variable_that_asks_for_json_means_the_same_to_every_command() {
    let mut gateway = TestGateway::start().await;
    for (value, is_json) in [("1", true), ("0", false), ("", false)] {
        gateway.variables.push(("TOOLGATE_JSON".into(), value.into()));
        let file = gateway.data_dir().with_file_name(format!("backup{value}"));
        for command in [["server", "list"], ["backup", file.to_str().unwrap()]] {
            assert_eq!(gateway.cli(&command).await.starts_with('{'), is_json, "{value:?} {command:?}");
        }
    }
}
