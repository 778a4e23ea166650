//! A full disk stops calls and loses nothing, and the gateway goes on by itself once there is room.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::fs::symlink,
    path::PathBuf,
    process::Stdio,
};

use serde_json::json;
use tokio::process::{Child, Command};

use crate::support::{
    api::{HTTP, Reply},
    gateway::TestGateway,
    scene::Scene,
    wait::until,
};

const FULL: &str = "the disk is full: the event log needs 32 MiB free in";

/// A small file system in a namespace of its own, which takes no root and ends with its process.
struct SmallDisk {
    path: PathBuf,
    _holder: Child,
}

impl SmallDisk {
    /// The gateway runs in the namespace, and the test reaches its data folder from outside.
    async fn under(gateway: &mut TestGateway) -> Self {
        let place = gateway.beside("disk");
        fs::create_dir(&place).unwrap();
        let script = r#"mount -t tmpfs -o size=48m tmpfs "$0" && mkdir "$0/data" && read -r _"#;
        let mut command = Command::new("unshare");
        command.args(["--user", "--map-root-user", "--mount", "sh", "-c", script, &place]);
        let holder = command.stdin(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let pid = holder.id().unwrap().to_string();
        let path = PathBuf::from(format!("/proc/{pid}/root{place}"));
        gateway.wrapper = ["nsenter", "--user", "--mount", "--preserve-credentials", "--target", &pid]
            .map(Into::into)
            .into();
        until("a tmpfs in a user namespace", async || path.join("data").exists()).await;
        symlink(path.join("data"), gateway.data_dir()).unwrap();
        Self { path, _holder: holder }
    }

    async fn fill(&self) {
        let mut filler = File::create(self.path.join("filler")).unwrap();
        let filled = tokio::task::spawn_blocking(move || io::copy(&mut io::repeat(1), &mut filler));
        assert_eq!(filled.await.unwrap().unwrap_err().kind(), ErrorKind::StorageFull);
    }

    fn clear(&self) {
        fs::remove_file(self.path.join("filler")).unwrap();
    }
}

#[tokio::test]
async fn a_full_disk_is_named_and_outlasted() {
    let mut gateway = TestGateway::prepare(&[]);
    let disk = SmallDisk::under(&mut gateway).await;
    gateway.launch().await;
    let mut scene = Scene::around(gateway).await;
    let (mut passed, mut projects) = (0, Vec::new());
    let in_flight = scene.begin_slow_call().await;

    let working = async {
        while scene.echo().await == "ok" {
            passed += 1;
            let name = format!("project-{passed}");
            if scene.admin.post("/projects", json!({"name": name})).await.status < 300 {
                projects.push(name);
            }
        }
    };
    tokio::join!(working, disk.fill());
    Reply::to(HTTP.get(format!("{}/readyz", scene.gateway.url))).await.assert_problem(
        503,
        "log_unavailable",
        FULL,
    );
    assert!(scene.gateway.log().contains(FULL));
    assert_eq!(scene.echo().await, "not_sent");
    assert_eq!(scene.admin.post("/projects", json!({"name": "refused"})).await.status, 503);
    scene.upstream.release();
    assert_eq!(in_flight.await.unwrap().unwrap().verdict(), "ok");

    disk.clear();
    scene.until_ready().await;
    assert_eq!(scene.echo().await, "ok");
    let assert_nothing_is_lost = async |scene: &Scene| {
        assert_eq!(scene.upstream.calls().len(), passed + 2);
        assert_eq!(scene.admin.activity("status=ok&limit=500").await.len(), passed + 2);
        for name in &projects {
            scene.admin.get(&format!("/projects/{name}")).await.ok();
        }
        scene.gateway.verified().await;
    };
    assert_nothing_is_lost(&scene).await;

    scene.gateway.stop().await;
    disk.fill().await;
    scene.gateway.assert_does_not_start(FULL).await;
    disk.clear();
    scene.gateway.launch().await;
    assert_nothing_is_lost(&scene).await;
}

#[tokio::test]
async fn a_backup_that_does_not_fit_leaves_no_file() {
    let gateway = TestGateway::start().await;
    let mut other = TestGateway::prepare(&[]);
    let disk = SmallDisk::under(&mut other).await;
    disk.fill().await;
    gateway
        .assert_refuses(&["backup", &format!("{}/backup", other.data_dir().display())], "No space left")
        .await;
    assert_eq!(fs::read_dir(other.data_dir()).unwrap().count(), 0);
}
