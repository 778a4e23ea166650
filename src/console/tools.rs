//! A server's tools as an admin chooses among them, and the allow-list that a choice leads to.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use toolgate_events::control::Scope;
use toolgate_projections::control::{Definition, Server, Standing, Tool};

use super::Fields;
use crate::{catalog::difference, rules::approvals::legible};

pub struct Choice<'a> {
    pub definition: &'a Definition,
    pub ticked: bool,
    pub read_only: bool,
    pub destructive: bool,
    /// For a held tool, each line of what changed, with its tone.
    pub change: Vec<(&'static str, String)>,
}

impl<'a> Choice<'a> {
    pub fn of(server: &Server, tool: &'a Tool) -> Self {
        let (definition, now) = (&*tool.definition, parsed(&tool.definition));
        let pin = server.pins.get(&definition.name).filter(|_| tool.standing == Standing::Held);
        let change = pin.map(|pin| difference(&definition.name, &parsed(pin), &now)).unwrap_or_default();
        let tone = |line: &str| match line.bytes().next() {
            Some(b'+') => "good",
            Some(b'-') => "bad",
            _ => "",
        };
        Self {
            definition,
            ticked: tool.standing != Standing::NotAllowed,
            read_only: hints(&now, "readOnlyHint"),
            destructive: hints(&now, "destructiveHint") && !hints(&now, "readOnlyHint"),
            change: change.lines().map(|line| (tone(line), legible(line))).collect(),
        }
    }
}

/// The tools that the query's search and filter leave.
pub fn matching<'a>(server: &'a Server, query: &Fields) -> Vec<&'a Tool> {
    let wanted = |tool: &&Tool| match query.text("only") {
        "allowed" => tool.standing == Standing::Allowed,
        "not_allowed" => tool.standing == Standing::NotAllowed,
        "held" => tool.standing == Standing::Held,
        "read_only" => Choice::of(server, tool).read_only,
        "destructive" => Choice::of(server, tool).destructive,
        _ => true,
    };
    let found = |tool: &&Tool| query.finds(&[&tool.definition.name, &tool.definition.description]);
    server.tools.values().filter(found).filter(wanted).collect()
}

/// A form changes only the tools that it showed, or that its search matched. All others stay as they are.
pub fn allow_list(server: &Server, query: &Fields, form: &Fields) -> Value {
    let mut names: BTreeSet<&str> = match &server.config.allow {
        Scope::All => server.tools.keys().map(|name| &**name).collect(),
        Scope::Only(names) => names.iter().map(|name| &**name).collect(),
    };
    let matches = || matching(server, query).into_iter().map(|tool| &*tool.definition.name).collect();
    let (dropped, added): (Vec<&str>, Vec<&str>) = match form.text("do") {
        "allow-all" => return json!("all"),
        "allow-matching" => (Vec::new(), matches()),
        "deny-matching" => (matches(), Vec::new()),
        _ => (form.all("shown"), form.all("tick")),
    };
    for name in dropped {
        names.remove(name);
    }
    names.extend(added);
    json!(names)
}

fn parsed(definition: &Definition) -> Value {
    serde_json::from_str(definition.raw.get()).unwrap_or_else(|_| json!(definition.raw.get()))
}

fn hints(definition: &Value, hint: &str) -> bool {
    definition["annotations"][hint] == true
}
