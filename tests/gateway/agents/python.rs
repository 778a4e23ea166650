//! What a `handler.py` may be, and the module that it imports.

use super::{
    hosted::{Hosted, TOKEN},
    *,
};
use crate::support::api::Reply;

const ECHO: &str = "def handle(request): return request\n";

#[tokio::test]
async fn start_up_stops_at_what_cannot_work() {
    let twice = format!("{ECHO}TOOLS = [dict(name='a')] * 2\nhandle_tool = print");
    for (source, setting, cause) in [
        (ECHO, ("AGENT_INVOKE_TOKEN", ""), "AGENT_INVOKE_TOKEN: set it"),
        (ECHO, ("AGENT_MCP_SERVERS", "{"), "AGENT_MCP_SERVERS: it is not JSON"),
        (ECHO, ("AGENT_INVOCATION_LOG_SIZE", "many"), "AGENT_INVOCATION_LOG_SIZE: expected"),
        (ECHO, ("TOOLGATE_PYTHON", "./no-python"), "cannot run ./no-python"),
        (
            "import absent",
            ("UNUSED", ""),
            "cannot load code/handler.py: ModuleNotFoundError: No module named 'absent'",
        ),
        ("def handle(:", ("UNUSED", ""), "SyntaxError"),
        ("import os; os._exit(3)", ("UNUSED", ""), "exit status: 3"),
        ("", ("UNUSED", ""), "must define a function handle(request)"),
        (&twice, ("UNUSED", ""), "two tools have this name"),
    ] {
        assert_holds(Hosted::refusal(source, environment(&[setting])).await, cause);
    }
}

#[tokio::test]
async fn a_handler_may_print_and_import_its_sibling_and_its_failure_leaks_nothing() {
    let source = r#"
import os, sys
from sibling import GREETING
print("result 1 null")
def handle(request):
    print("working", sys.stdin.read(), os.environ.get("AGENT_INVOKE_TOKEN"))
    if "fail" in request:
        raise ValueError(request["fail"])
    if "exit" in request:
        sys.exit(request["exit"])
    return {1, 2} if "set" in request else [GREETING, request]
"#;
    let hosted = Hosted::python(source, Vec::new()).await;
    for request in [json!({"fail": "private words"}), json!({"exit": "private words"}), json!({"set": 1})] {
        let reply = hosted.invoke(request).await;
        reply.assert_problem(500, "handler_failed", "invocation's id");
        assert!(!reply.text.contains("private") && !reply.text.contains("handler.py"), "{reply:?}");
        assert_holds(hosted.output(), reply.header("x-invocation-id"));
    }
    let reply = hosted.invoke("{\"z\": 12345678901234567890123,\r\n\"a\": \"é\\n\"}").await;
    assert_eq!(reply.text, r#"["hello",{"z":12345678901234567890123,"a":"é\n"}]"#);
    let output = hosted.output();
    for part in ["working  None", "raised ValueError", "handler.py\", line 8"] {
        assert_holds(&output, part);
    }
    assert!(!output.contains("private") && !output.contains(TOKEN), "{output}");
}

#[tokio::test]
async fn mcp_needs_both_tools_and_handle_tool() {
    for half in ["TOOLS = [dict(name='a')]", "handle_tool = print"] {
        let hosted = Hosted::python(&format!("{ECHO}{half}"), Vec::new()).await;
        hosted.mcp("tools/list", json!({})).await.assert_problem(404, "mcp_not_available", "TOOLS");
    }
}

#[tokio::test]
async fn both_forms_of_the_module_take_and_return_plain_dicts_within_the_callers_session() {
    let source = r#"
import asyncio
from concurrent.futures import ThreadPoolExecutor
import toolgate_agent as agent
AT_IMPORT = agent.list_all_tools()
async def relay(arguments):
    return await agent.call_tool_async("fixture", "echo", arguments)
def local(name, fn, *names):
    return dict(name=name, description="", input_schema=dict(properties={n: {} for n in names}), fn=fn)
LOCAL = [local("divide", lambda a, b: a / b, "a", "b"), local("relay", relay, "n"), local("shout", lambda text: text.upper(), "text")]
def blocking():
    assert agent.list_tools("fixture") == AT_IMPORT
    called = ThreadPoolExecutor().submit(agent.call_tool, "fixture", "echo", {"n": 1}).result()
    return [AT_IMPORT, called, agent.run_agent("Go", AT_IMPORT + LOCAL, 2)]
async def awaiting():
    tools, same = await asyncio.gather(agent.list_all_tools_async(), agent.list_tools_async("fixture"))
    assert tools == same
    return [tools, await relay({"n": 1}), await agent.run_agent_async("Go", tools=tools + LOCAL, max_steps=2)]
async def handle(request):
    try:
        agent.list_tools("other")
    except agent.AgentError:
        return await awaiting() if request["async"] else blocking()
"#;
    let (upstream, model) =
        tokio::join!(FixtureUpstream::start([Served::new("echo")]), FixtureProvider::start([]));
    let hosted = Hosted::python(source, settings(only(&upstream), &model, &[])).await;
    for (number, session) in ["blocking", "async"].into_iter().enumerate() {
        model.then(Turn::calls(&[
            ("divide", r#"{"a":1,"b":2}"#),
            ("relay", r#"{"n":2}"#),
            ("shout", r#"{"text":"hi"}"#),
            ("echo", "{}"),
            ("divide", r#"{"a":1,"b":0}"#),
        ]));
        let request =
            hosted.post("/invoke").header("x-session-id", session).json(&json!({"async": number == 1}));
        let reply = Reply::to(request).await.ok();
        let tool = json!({"name": "echo", "description": "The echo tool", "input_schema": {"type": "object"}, "server": "fixture"});
        assert_eq!(reply[0], json!([tool]));
        assert_eq!(reply[1], json!({"text": r#"{"n":1}"#, "structured": {"n": 1}, "is_error": false}));
        assert_eq!(reply[2]["output"], "Hello there");
        assert_eq!(reply[2]["steps"][0]["tool_calls"][4]["result"]["is_error"], true);
        let failed = r#"{"error":"ZeroDivisionError: division by zero"}"#;
        assert_eq!(answers(&model, number * 2 + 1), ["0.5", r#"{"n":2}"#, "HI", "{}", failed]);
        let calls = upstream.calls().into_iter().map(|call| call.headers);
        let steps = calls.chain(model.requests().into_iter().map(|request| request.headers));
        assert_eq!(steps.filter(|headers| headers["x-session-id"] == session).count(), 5);
    }
}
