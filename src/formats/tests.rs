//! Each format, as its users save it.

use std::{fs, path::Path};

use serde_json::{Value, json};

use super::{
    Variables,
    clients::{self, Found},
    env_file,
    manifest::Manifest,
    naming, read_text,
};

fn variables() -> Variables {
    Variables::new([("KEY", "s3cret"), ("EMPTY", "")].map(|(name, value)| (name.into(), value.into())))
}

/// Each entry's fields, or why it has none, by name.
fn read_at(path: &Path, text: &str) -> Value {
    let entries = clients::read(text, path, &variables()).unwrap().into_iter();
    let describe = |found| match found {
        Found::Server(setup) => setup.fields,
        Found::Disabled => json!("disabled"),
        Found::Faulty(cause) => json!(cause),
    };
    entries.map(|entry| (entry.name, describe(entry.found))).collect()
}

fn read(text: &str) -> Value {
    read_at(Path::new("/project/.vscode/mcp.json"), text)
}

#[test]
fn every_client_has_its_place_for_servers() {
    let servers = r#"{"a": {"url": "https://a.example/sse",}, /* off */ "b": {"disabled": true}}"#;
    for settings in [
        r#"{"mcpServers": @}"#,
        "\u{feff}// mine\r{\"servers\": @, \"inputs\": [],}",
        r#"{"editor.fontSize": 12, "mcp": {"servers": @}}"#,
        r#"{"mcpServers": {}, "mcpServers": @}"#,
        r#"{"projects": {"/one": {"mcpServers": @}, "/two": {"mcpServers": @}}}"#,
    ] {
        let a = json!({"transport": "sse", "url": "https://a.example/sse", "auth": {"type": "none"}});
        assert_eq!(read(&settings.replace('@', servers)), json!({"a": a, "b": "disabled"}), "{settings}");
    }
}

#[test]
fn variables_are_filled_in_and_a_missing_one_fails_only_its_entry() {
    let found = read(
        r#"{"inputs": [{"id": "region", "default": "west"}], "servers": {
            "a": {"command": "run", "env": {"PORT": 80}, "args":
                ["${KEY}", "${env:KEY}", "${EMPTY:-b}", "${input:region}", "${workspaceFolder}", "$KEY $${KEY}"]},
            "b": {"url": "https://b.example", "headers": {"X-Key": "${EMPTY}"}},
            "c": {"url": "${input:address}"}}}"#,
    );
    assert_eq!(found["a"]["args"], json!(["s3cret", "s3cret", "b", "west", "/project", "$KEY ${KEY}"]));
    assert_eq!(found["a"]["env"], json!({"PORT": "80"}));
    assert_eq!(found["b"], "headers.X-Key: the environment variable EMPTY is not set");
    assert!(found["c"].as_str().unwrap().contains("--input address=VARIABLE"));
}

#[test]
fn a_wrapper_becomes_the_server_that_it_wraps() {
    let rest =
        r#""https://a.example/mcp", "3334", "--header", "Authorization:${AUTH}", "--transport", "sse-only"]"#;
    for start in [
        r#""npx", "args": ["-y", "mcp-remote@latest","#,
        r#""cmd", "args": ["/c", "npx", "mcp-remote","#,
        r#""/usr/bin/mcp-remote", "args": ["#,
        r#""npx -y mcp-remote", "args": ["#,
    ] {
        let entry = format!(r#"{{"command": {start} {rest}, "env": {{"AUTH": "Bearer ${{KEY}}"}}}}"#);
        let auth = json!({"type": "shared", "headers": {"Authorization": "Bearer s3cret"}});
        let expected = json!({"transport": "sse", "url": "https://a.example/mcp", "auth": auth});
        assert_eq!(read(&format!(r#"{{"mcpServers": {{"a": {entry}}}}}"#))["a"], expected, "{start}");
    }
}

#[test]
fn oauth_settings_become_personal_auth() {
    let app =
        json!({"type": "personal", "client_id": "app", "client_secret": "s3cret", "scopes": ["a", "b"]});
    for (settings, auth) in [
        (
            r#""oauth": {"clientId": "app", "clientSecret": "${KEY}", "scopes": "a b", "callbackPort": 1}"#,
            &app,
        ),
        (r#""auth": {"CLIENT_ID": "app", "CLIENT_SECRET": "${env:KEY}", "scopes": ["a", "b"]}"#, &app),
        (r#""oauth": {}"#, &json!({"type": "personal"})),
        (r#""oauth": false"#, &json!({"type": "none"})),
        (r#""auth": {"type": "basic"}"#, &json!({"type": "none"})),
    ] {
        let entry = format!(
            r#"{{"servers": {{"a": {{"type": " HTTP ", "url": "https://a.example", {settings}}}}}}}"#
        );
        assert_eq!(&read(&entry)["a"]["auth"], auth, "{settings}");
    }
}

#[test]
fn an_env_file_is_read_from_the_workspace_and_keeps_its_dollars() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(".env"), "\u{feff}# a\r\nexport A = p$w#1 # b\r\nB='x # y'\r\nC=file")
        .unwrap();
    let settings = r#"{"servers": {"a": {"command": "./run", "envFile": ".env", "env": {"C": "entry"}}}}"#;
    let found = read_at(&folder.path().join(".cursor/mcp.json"), settings);
    assert_eq!(found["a"]["env"], json!({"A": "p$w#1", "B": "x # y", "C": "entry"}));
    assert_eq!(found["a"]["cwd"], json!(folder.path()));
    assert_eq!(env_file::parse("A=1\nB=\"open").unwrap_err().to_string(), "line 2 is not NAME=value");
}

#[test]
fn labels_become_distinct_names_and_valid_ones_keep_theirs() {
    let names = naming::assign(&[
        "My Notes",
        "my-notes",
        "my-notes",
        "@scope/files",
        "笔记",
        "Café Cafe\u{301}",
        "?",
        &"x".repeat(60),
    ]);
    assert_eq!(
        names,
        [
            "my-notes-2",
            "my-notes",
            "my-notes-3",
            "scope-files",
            "bi-ji",
            "cafe-cafe",
            "server",
            &"x".repeat(42)
        ]
    );
}

#[test]
fn an_agents_array_takes_tokens_only_from_variables() {
    let found = read(
        r#"[{"name": "a", "url": "https://a.example/sse", "token_env": "KEY"},
            {"name": "b", "url": "https://b.example", "transport": "sse"},
            {"name": "c", "url": "https://c.example", "token": "written"},
            {"name": "d", "url": "https://d.example?api_key=written"},
            {"name": "e", "url": "https://e.example", "token_env": "ghp_written"}]"#,
    );
    assert_eq!(found["a"]["auth"]["token"], "s3cret");
    assert_eq!([&found["a"]["transport"], &found["b"]["transport"]], ["streamable-http", "sse"]);
    for name in ["c", "d", "e"] {
        assert!(found[name].as_str().unwrap().contains("token_env"), "{name}");
    }
    assert!(!found["e"].to_string().contains("written"));
}

#[test]
fn a_byte_order_mark_names_the_encoding() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "\u{feff}é".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    assert_eq!(read_text(file.path()).unwrap(), "é");
    fs::write(&file, b"\xe9").unwrap();
    assert!(read_text(file.path()).unwrap_err().to_string().contains("UTF-8"));
}

#[test]
fn a_manifest_refuses_a_written_secret_by_its_line() {
    for line in [
        r#"auth.token = "written""#,
        r#"auth.client_secret = "${KEY:-written}""#,
        r#"auth.headers.X-Api-Key = "written""#,
        r#"env.GITHUB_TOKEN = "written""#,
        r#"args = ["--api-key", "written"]"#,
        r#"args = ["postgres://user:written@db.example/main"]"#,
        r#"url = "https://a.example/?token=written""#,
    ] {
        let name = "a".parse().unwrap();
        let body =
            |line| Manifest::parse(&format!("[servers.a]\n{line}")).unwrap().body(&name, &mut variables());
        let faults = body(line.to_owned()).err().unwrap();
        assert!(faults[0].line == 2 && faults[0].message.contains("a secret must not"), "{line}");
        let referring = line.replace("${KEY:-written}", "written").replace("written", "${KEY}");
        assert!(body(referring).ok().unwrap().to_string().contains("s3cret"), "{line}");
    }
}
