//! Python workers that run together, crash, hang, and end with their host.

use std::{fs, process::Command};

use rustix::process::{Pid, Signal, kill_process};

use super::{hosted::Hosted, *};
use crate::support::{checks::column, wait::until};

/// It notes its own and a child's process id in the file `as`, waits for the file `until`, and then acts.
const SOURCE: &str = r#"
import os, pathlib, signal, subprocess, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
def handle(request):
    if "as" in request:
        child = subprocess.Popen(["sleep", "60"])
        pathlib.Path("new" + request["as"]).write_text(f"{os.getpid()},{child.pid}")
        os.rename("new" + request["as"], request["as"])
    while not os.path.exists(request.get("until", ".")):
        time.sleep(0.01)
    if "crash" in request:
        os.kill(os.getpid(), signal.SIGKILL)
    return "done"
"#;

impl Hosted {
    async fn processes_of(&self, name: &str) -> String {
        let file = self.folder.path().join(name);
        until(name, async || file.exists()).await;
        fs::read_to_string(file).unwrap()
    }

    fn release(&self, name: &str) {
        fs::write(self.folder.path().join(name), "").unwrap();
    }

    fn signal(&self, signal: Signal) {
        let pid = self.process.as_ref().unwrap().id().unwrap();
        kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), signal).unwrap();
    }
}

async fn until_gone(processes: &str) {
    let states = || Command::new("ps").args(["-o", "stat=", "-p", processes]).output().unwrap().stdout;
    let all_dead = || String::from_utf8_lossy(&states()).lines().all(|state| state.trim().starts_with('Z'));
    until("the worker and its child to end", async || all_dead()).await;
}

#[tokio::test]
async fn a_crash_takes_no_other_invocation_with_it() {
    let hosted = Hosted::python(SOURCE, environment(&[("AGENT_WORKERS", "2")])).await;
    let crashing = async {
        hosted.processes_of("healthy").await;
        let crashed = hosted.invoke(json!({"as": "crasher", "crash": true})).await;
        crashed.assert_problem(500, "handler_failed", "");
        until_gone(&hosted.processes_of("crasher").await).await;
        assert_eq!(hosted.invoke("{}").await.ok(), "done");
        assert_eq!(column(&hosted.invocations().await, "status"), ["ok", "error", "running"]);
        hosted.release("go");
    };
    let (healthy, ()) = tokio::join!(hosted.invoke(json!({"as": "healthy", "until": "go"})), crashing);
    assert_eq!(healthy.ok(), "done");
    assert_holds(hosted.output(), "the Python worker ended (signal: 9");
}

#[tokio::test]
async fn a_stuck_worker_times_out_and_is_ended_while_others_answer() {
    let hosted = Hosted::python(SOURCE, environment(&[("AGENT_INVOKE_TIMEOUT", "5s")])).await;
    let meanwhile = async {
        let processes = hosted.processes_of("stuck").await;
        assert_eq!(hosted.invoke("{}").await.ok(), "done");
        until_gone(&processes).await;
    };
    let (stuck, ()) = tokio::join!(hosted.invoke(json!({"as": "stuck", "until": "never"})), meanwhile);
    stuck.assert_problem(504, "timeout", "within 5s");
    assert_eq!(hosted.invoke("{}").await.ok(), "done");
}

#[tokio::test]
async fn a_stop_lets_invocations_finish_and_no_end_leaves_a_process_behind() {
    for signal in [Signal::TERM, Signal::KILL] {
        let mut hosted = Hosted::python(SOURCE, Vec::new()).await;
        let stopping = async {
            let processes = hosted.processes_of("open").await;
            hosted.signal(signal);
            until("the port to close", async || hosted.post("/mcp").send().await.is_err()).await;
            hosted.release("go");
            processes
        };
        let open = hosted.post("/invoke").json(&json!({"as": "open", "until": "go"})).send();
        let (reply, processes) = tokio::join!(open, stopping);
        let is_gentle = signal == Signal::TERM;
        assert_eq!(reply.is_ok_and(|reply| reply.status() == 200), is_gentle);
        assert_eq!(hosted.exited().await, is_gentle);
        until_gone(&processes).await;
    }
}
