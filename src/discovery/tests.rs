//! Lexical search and look-up over small catalogs, folded from control events.

use std::sync::Arc;

use futures_util::FutureExt;
use serde_json::{Value, json, value::RawValue};
use toolgate_events::{ControlEvent, Digest, Event, MemberId, Recorded, SecretId, control::*};
use toolgate_projections::{Caller, ControlView};

use super::*;
use crate::json::raw;

struct Catalog {
    view: ControlView,
    index: Index,
}

fn tool(name: &str, description: &str, required: &[&str]) -> Box<RawValue> {
    let properties = Value::from_iter(required.iter().map(|&name| (name, json!({"type": "string"}))));
    let schema = json!({"type": "object", "properties": properties, "required": required});
    raw(&json!({"name": name, "description": description, "inputSchema": schema}))
}

impl Catalog {
    fn new() -> Self {
        let mut catalog = Self { view: ControlView::default(), index: Index::new(ModelSource::Off) };
        let (role, profile) = (Role::Member, SecretId::generate());
        let config = MemberConfig { profile, role, permissions: role.permissions(), disabled: false };
        catalog.apply(MemberAdded { member: MemberId::generate(), config });
        catalog
    }

    fn office() -> Self {
        let mut catalog = Self::new();
        let code = vec![
            tool("get_me", "Shows the signed-in user's profile.", &[]),
            tool("createIssue", "Opens an issue in a repository.", &["title"]),
            tool("close_issue", "Closes an issue.", &["number"]),
            tool("merge_branch", "Merges one branch into another.", &["from", "into"]),
        ];
        let chat = vec![
            tool("get_me", "Shows the bot's own account.", &[]),
            tool("post_message", "Sends a message.", &["channel_id", "text"]),
            tool("get_channel", "One channel.", &["id"]),
            tool("list_channels", "Lists the workspace's channels, with their ids.", &[]),
        ];
        catalog.add("code", Scope::All, code);
        catalog.add("chat", Scope::All, chat);
        catalog.add("sky", Scope::All, vec![tool("forecast", "查询城市的天气预报", &[])]);
        catalog
    }

    fn apply(&mut self, data: impl Into<ControlEvent>) {
        self.view
            .apply(&Recorded { sequence: self.view.revision + 1, event: Event::new(None, data) })
            .unwrap();
    }

    fn add(
        &mut self,
        server: &str,
        allow: Scope<toolgate_events::ToolName>,
        definitions: Vec<Box<RawValue>>,
    ) {
        let config = ServerConfig {
            origin: "https://example.test".into(),
            auth: AuthKind::None,
            connection: SecretId::generate(),
            description: None,
            projects: Scope::All,
            allow,
            resources: false,
            prompts: false,
        };
        self.apply(ServerAdded { server: server.parse().unwrap(), config });
        let digests = definitions.iter().map(|definition| Digest::of(definition.get())).collect();
        self.apply(DefinitionsStored { definitions });
        self.apply(CatalogListed { server: server.parse().unwrap(), definitions: digests });
    }

    fn sources(&self) -> Vec<Source<'_>> {
        let caller = Caller { member: self.view.members.values().next().unwrap(), project: None };
        caller.reaches(&self.view).map(|reach| Source { reach, description: "" }).collect()
    }

    fn search(&self, query: &str) -> Found<'_> {
        self.index.search(&self.sources(), query).now_or_never().unwrap()
    }

    fn look_up(&self, name: &str) -> Found<'_> {
        look_up(&self.sources(), name)
    }
}

fn only(names: &[&str]) -> Scope<toolgate_events::ToolName> {
    Scope::Only(names.iter().map(|name| name.parse().unwrap()).collect())
}

fn names(found: Found) -> Vec<String> {
    found.permits().map(|permit| permit.action()).collect()
}

fn have_parameters(found: Found) -> Vec<bool> {
    json!(found).as_array().unwrap().iter().map(|action| action.get("parameters").is_some()).collect()
}

#[test]
fn a_search_answers_what_was_asked_and_nothing_else() {
    let catalog = Catalog::office();
    let cases: [(&str, &[&str]); _] = [
        ("creating issues", &["code.createIssue"]),
        ("merge my branch", &["code.merge_branch"]),
        ("明天的天气预报", &["sky.forecast"]),
        ("code.close_issue", &["code.close_issue"]),
        ("book a flight and hotel abroad for one", &[]),
        ("the of", &[]),
        ("", &[]),
    ];
    for (query, expected) in cases {
        assert_eq!(names(catalog.search(query)), expected, "{query}");
    }
    assert_eq!(names(catalog.search("chat get me"))[0], "chat.get_me");
    assert_eq!(names(catalog.search("code get me"))[0], "code.get_me");
    assert!(Catalog::new().search("issue").is_empty());
}

#[test]
fn a_lone_tool_is_found_by_its_name_among_other_words() {
    let mut catalog = Catalog::new();
    catalog.add("demo", Scope::All, vec![tool("echo", "", &[])]);
    assert_eq!(names(catalog.search("echo good morning dear old world back again")), ["demo.echo"]);
}

#[test]
fn forbidden_tools_change_no_score() {
    let allowed =
        || vec![tool("read_file", "Reads a file.", &[]), tool("write_note", "Writes a note to a file.", &[])];
    let hidden = (0..9).map(|number| tool(&format!("read_{number}"), "Reads secret notes.", &[]));
    let (mut alone, mut mixed) = (Catalog::new(), Catalog::new());
    alone.add("disk", Scope::All, allowed());
    mixed.add("disk", only(&["read_file", "write_note"]), hidden.chain(allowed()).collect());
    let scores = |catalog: &Catalog| {
        let source = catalog.sources()[0];
        let ranked =
            bm25f::score(&[(&source, catalog.index.segment(&source))], &terms::of_prose("read secret note"));
        Vec::from_iter(ranked.actions.iter().map(|scored| (scored.permit.action(), scored.score)))
    };
    assert_eq!((scores(&mixed).len(), scores(&mixed)), (2, scores(&alone)));
    assert!(mixed.search("secret").is_empty());
    assert!(mixed.look_up("disk.read_1").is_empty() && mixed.look_up("read_1").is_empty());
}

#[test]
fn parameters_come_with_one_match_or_two_small_ones() {
    let shown = |count: usize, padding: usize| {
        let mut catalog = Catalog::new();
        let description = "Paints. ".repeat(padding);
        catalog.add(
            "art",
            Scope::All,
            (0..count).map(|n| tool(&format!("paint_{n}"), &description, &[])).collect(),
        );
        have_parameters(catalog.search("paint"))
    };
    assert_eq!(shown(1, 900), [true]);
    assert_eq!(shown(2, 1), [true; 2]);
    assert_eq!(shown(2, 900), [false; 2]);
    assert_eq!(shown(9, 1), [false; 5]);
}

#[test]
fn a_small_permitted_action_that_fetches_a_needed_id_comes_along() {
    let catalog = Catalog::office();
    assert_eq!(names(catalog.search("send a message")), ["chat.post_message", "chat.list_channels"]);
    assert_eq!(have_parameters(catalog.search("send a message")), [true; 2]);
    for (allow, description) in [(only(&["post"]), String::new()), (Scope::All, "Long. ".repeat(300))] {
        let mut catalog = Catalog::new();
        catalog.add(
            "chat",
            allow,
            vec![tool("post", "", &["channelId"]), tool("list_channels", &description, &[])],
        );
        assert_eq!(names(catalog.search("post")), ["chat.post"]);
    }
}

#[test]
fn a_needed_id_or_name_is_recognised_in_either_spelling() {
    for needed in ["channelId", "channel_name"] {
        let mut catalog = Catalog::new();
        catalog.add("chat", Scope::All, vec![tool("post", "", &[needed]), tool("list_channels", "", &[])]);
        assert_eq!(names(catalog.search("post")), ["chat.post", "chat.list_channels"], "{needed}");
    }
}

#[test]
fn descriptions_are_short_in_a_list_and_whole_in_a_look_up() {
    let sentence = "Paints the whole wall in one even coat of the colour that was chosen.";
    let long = [format!("{sentence}\n\n{}", "more ".repeat(99)), "word ".repeat(99), "漆".repeat(999)];
    let mut catalog = Catalog::new();
    let servers = ["a", "b", "c"].into_iter().zip(&long);
    servers.for_each(|(server, text)| catalog.add(server, Scope::All, vec![tool("paint", text, &[])]));
    let listed = json!(catalog.look_up("paint"));
    assert_eq!(listed[0], json!({"name": "a.paint", "description": sentence}));
    assert_eq!(listed[1]["description"], format!("{}…", ["word"; 40].join(" ")));
    assert_eq!(listed[2]["description"], format!("{}…", "漆".repeat(66)));
    assert_eq!(json!(catalog.look_up("a.paint"))[0]["description"], long[0]);
}

#[test]
fn parameters_keep_their_bytes_whatever_their_shape() {
    for schema in [r#"{"z":1.10,"maximum":1e999}"#, r#"{"properties":{"a":true},"required":7}"#, "[]"] {
        let mut catalog = Catalog::new();
        let definition =
            RawValue::from_string(format!(r#"{{"name":"a.b","inputSchema":{schema}}}"#)).unwrap();
        catalog.add("odd", Scope::All, vec![definition]);
        let expected = format!(r#"[{{"name":"odd.a.b","description":"","parameters":{schema}}}]"#);
        assert_eq!(raw(&catalog.look_up("odd.a.b")).get(), expected);
        assert_eq!(raw(&catalog.search("odd")).get(), expected);
    }
}

#[test]
fn a_near_miss_gets_the_right_name() {
    let catalog = Catalog::office();
    for name in ["code.get_me", "code_get_me", "code__get_me", "Code/getMe"] {
        assert_eq!(names(catalog.look_up(name)), ["code.get_me"], "{name}");
    }
    assert_eq!(names(catalog.look_up("get_me")), ["chat.get_me", "code.get_me"]);
    for name in ["", ".", "code", "code.get", "sky.get_me"] {
        assert!(catalog.look_up(name).is_empty(), "{name}");
    }
}

#[test]
fn a_segment_lasts_until_its_listing_or_description_changes() {
    let mut catalog = Catalog::office();
    let chat = |catalog: &Catalog, description| {
        catalog.index.segment(&Source { description, ..catalog.sources()[0] })
    };
    let first = chat(&catalog, "");
    let config = ServerConfig { allow: only(&["get_me"]), ..catalog.view.servers["chat"].config.clone() };
    catalog.apply(ServerUpdated { server: "chat".parse().unwrap(), config });
    catalog.add("mail", Scope::All, vec![tool("reply", "", &[])]);
    catalog.index.retain(&catalog.view);
    assert!(Arc::ptr_eq(&first, &chat(&catalog, "")));
    assert!(catalog.search("post message").is_empty());
    assert!(!chat(&catalog, "Team talk").postings("talk").is_empty());

    catalog.add("chat", Scope::All, vec![tool("mute", "", &[])]);
    assert_eq!(names(catalog.search("mute")), ["chat.mute"]);

    let last = chat(&catalog, "");
    catalog.apply(ServerRemoved { server: "chat".parse().unwrap() });
    catalog.index.retain(&catalog.view);
    assert_eq!(Arc::strong_count(&last), 1);
}
