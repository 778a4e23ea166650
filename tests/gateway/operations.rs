//! What operators do and meet: backups, a new master key, stored formats, and faults on one node.

mod backups;
mod faults;
#[cfg(target_os = "linux")]
mod full_disk;
mod furnished;
mod rotation;
mod stored_format;

use std::fs;

use serde_json::Value;

use crate::support::gateway::TestGateway;

const MASTER_KEY: &str = "TOOLGATE_MASTER_KEY";

impl TestGateway {
    fn master_key(&self) -> String {
        fs::read_to_string(self.data_dir().join("master.key")).unwrap()
    }

    fn set_variable(&mut self, name: &str, value: &str) {
        self.variables.retain(|(other, _)| other != name);
        self.variables.push((name.into(), value.into()));
    }

    /// A path beside the data folder.
    fn beside(&self, name: &str) -> String {
        self.data_dir().with_file_name(name).display().to_string()
    }

    async fn back_up(&self, name: &str) -> String {
        self.cli(&["backup", &self.beside(name)]).await;
        self.beside(name)
    }

    /// Not started, with no data, and with this one's master key and admin token.
    fn heir(&self) -> Self {
        let mut heir = Self::prepare(&[]);
        heir.set_variable(MASTER_KEY, &self.master_key());
        fs::create_dir(heir.data_dir()).unwrap();
        fs::write(heir.data_dir().join("admin-token"), self.admin().token).unwrap();
        heir
    }

    async fn assert_refuses(&self, arguments: &[&str], cause: &str) {
        let output = self.run(arguments).await;
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && said.contains(cause), "{cause} is not in {output:?}");
    }

    async fn assert_does_not_start(&self, cause: &str) {
        self.assert_refuses(&["serve", "--listen", "127.0.0.1:0"], cause).await;
    }

    /// The report on a log that must have no fault and nothing that cannot be verified.
    async fn verified(&self) -> Value {
        let report: Value = serde_json::from_str(&self.cli(&["audit", "verify", "--json"]).await).unwrap();
        assert_eq!(report["unverifiable"]["count"], 0, "{report}");
        report
    }
}
