//! The loads that are compared.

use crate::load::Load;

pub const GITHUB_TOOL: &str = "issue_write";

pub struct Case {
    pub name: &'static str,
    pub load: Load,
}

const NEW_ISSUE: &str = r#""method":"create","owner":"example","repo":"shop","title":"Refunds lose their reason",
    "labels":["bug","billing"],"assignees":["member-1"],"milestone":4,"type":"Bug",
    "issue_fields":[{"field_name":"Priority","field_option_name":"High"},{"field_name":"Points","value":3}],"#;

pub const CASES: &[Case] = &[
    Case { name: "100B-1", load: Load::echo(100, 1) },
    Case { name: "100B-32", load: Load::echo(100, 32) },
    Case { name: "100B-256", load: Load::echo(100, 256) },
    Case { name: "64KB-32", load: Load::echo(64 << 10, 32) },
    Case {
        name: "github-32",
        load: Load { tool: GITHUB_TOOL, other_arguments: NEW_ISSUE, ..Load::echo(600, 32) },
    },
    Case { name: "5000-a-second", load: Load { rate: Some(5000), ..Load::echo(100, 256) } },
];
