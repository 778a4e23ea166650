//! Files that people write, mangled.

use std::{collections::BTreeSet, fs, path::Path};

use serde_json::{Value, json};
use toolgate_events::ServerName;

use super::Fuzz;
use crate::formats::{
    Variables,
    clients::{self, Found},
    manifest::Manifest,
};

const SECRET: &str = "value-of-the-variable";

fn variables() -> Variables {
    Variables::new([("KEY".into(), SECRET.into())])
}

#[test]
fn a_clients_settings_give_distinct_names_and_faults_without_secrets() {
    let samples = [
        r#"{"mcpServers":{"My Docs":{"url":"https://a.example/mcp","headers":{"Authorization":"Bearer ${KEY}"}},
            "my-docs":{"type":"sse","url":"${env:URL:-https://b.example}","oauth":{"clientId":"c"}}}}"#,
        r#"// Settings
            {"mcp":{"inputs":[{"id":"k","default":"d"}],"servers":{"天":{"command":"npx -y mcp-remote",
            "args":["https://a.example","--header","X-Key:${KEY}","--transport","sse-only"],"env":{"A":"${input:k}"}},}}}"#,
        r#"{"projects":{"/p":{"mcpServers":{"a":{"command":"./run","cwd":"${workspaceFolder}","args":[1,true]}}}}}"#,
        r#"[{"name":"a","url":"https://a.example/?x=1","token_env":"KEY"},{"name":"a","url":"https://u:p@b.example"}]"#,
    ];
    let mut fuzz = Fuzz::new(1500);
    while fuzz.goes_on() {
        let text = fuzz.text(&samples);
        let entries = clients::read(&text, Path::new("/absent/mcp.json"), &variables());
        fuzz.accepted(entries.is_ok());
        let mut names = BTreeSet::new();
        for entry in entries.unwrap_or_default() {
            assert!(names.insert(entry.name.parse::<ServerName>().unwrap()));
            assert!((1..=text.split(['\r', '\n']).count()).contains(&entry.line));
            if let Found::Faulty(why) = entry.found {
                assert!(!why.contains(SECRET), "{why}");
            }
        }
    }
}

#[test]
fn a_manifest_reads_as_toml_does_and_its_faults_name_a_line() {
    let samples = [
        "[projects.web]\nmembers = [\"admin\"]\n[servers.docs]\nurl = \"https://a.example\"\nallow = [\"a\", 'b']\n\
         auth = { type = \"shared\", token = \"${KEY}\" }\n",
        "[servers.local]\ncommand = \"run\"\nargs = [\"--token\", \"${KEY}\"]\nenv.A = \"$${B}\"\n\
         [rules.pace]\nrate_limit = { calls = 1, seconds = 60 }\n",
    ];
    let mut fuzz = Fuzz::new(1000);
    while fuzz.goes_on() {
        let text = fuzz.text(&samples);
        let manifest = Manifest::parse(&text);
        fuzz.accepted(manifest.is_ok());
        let Ok(manifest) = manifest else { continue };
        let whole: Value = toml::from_str(&text).unwrap();
        for (name, table) in &manifest.servers {
            assert_eq!(json!(table), whole["servers"][&**name]);
            for fault in manifest.body(name, &mut variables()).err().unwrap_or_default() {
                assert!((1..=text.lines().count()).contains(&fault.line) && !fault.message.contains(SECRET));
            }
        }
    }
}

#[test]
fn escaped_text_expands_to_itself() {
    let mut fuzz = Fuzz::new(3000);
    while fuzz.goes_on() {
        let text = fuzz.text(&["a ${KEY} $${b} $", "${env:KEY}${NONE:-c}}", "${input:d}"]);
        let expanded = variables().expand(&text);
        fuzz.accepted(expanded.is_ok());
        assert!(expanded.err().is_none_or(|error| !format!("{error:#}").contains(SECRET)));
        assert_eq!(variables().expand(&text.replace("${", "$${")).unwrap(), text);
    }
}

#[test]
fn an_env_file_gives_a_quoted_value_back_whatever_comes_before_it() {
    let folder = tempfile::tempdir().unwrap();
    let settings = r#"{"servers":{"a":{"command":"run","envFile":"env"}}}"#;
    let mut fuzz = Fuzz::new(300);
    while fuzz.goes_on() {
        let value = fuzz.text(&["a #b = $c \\n \"d\""]).replace(['\'', '\r', '\n'], "");
        let before = fuzz.text(&["# a\nexport A=\"b\\n\" # c\r\nB = `c`\nC=d #e"]);
        fs::write(folder.path().join("env"), format!("{before}\nLAST='{value}'")).unwrap();
        let entry = clients::read(settings, &folder.path().join("mcp.json"), &variables()).unwrap().remove(0);
        fuzz.accepted(matches!(entry.found, Found::Server(_)));
        if let Found::Server(setup) = entry.found {
            assert_eq!(setup.fields["env"]["LAST"], value);
        }
    }
}
