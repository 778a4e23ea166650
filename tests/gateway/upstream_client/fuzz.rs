//! Replies that are framed at random, and replies that are mangled.

use super::*;
use crate::fuzz::Fuzz;

#[tokio::test]
async fn a_result_arrives_in_any_framing_and_a_mangled_reply_is_never_called_unsent() {
    let (server, client) = acting(Behaviour::Echo).await;
    let (mut fuzz, mut calls) = (Fuzz::new(150), 0);
    while fuzz.goes_on() {
        let result = format!(r#"{{"content":[],"a":{}}}"#, fuzz.json(3).replace(['\r', '\n'], ""));
        let (end, space) = (fuzz.pick(&["\n", "\r\n", "\r"]), fuzz.pick(&["", " "]));
        let (head, tail) = (r#"{"jsonrpc":"2.0","id":$ID,"#, format!(r#""result":{result}}}"#));
        let start = fuzz.pick(&[
            "",
            "\u{feff}",
            ": a\n\n",
            "event: message\n",
            "event: other\ndata: {\n\n",
            "a: b\n",
        ]);
        let (kind, whole) = match fuzz.random.u8(..4) {
            0 => ("application/json", format!("{space}{head}{end}{tail}")),
            1 => ("application/json", format!(r#"[{{"method":"a"}},{head}{tail}]{end}"#)),
            _ => (
                "text/event-stream",
                format!("{start}data:{space}{head}{end}:{end}data:{space}{tail}{end}{end}"),
            ),
        };
        let body = fuzz.text(&[&whole]);
        server.change_tools([Tool::new("act").does(Behaviour::http(200, kind, &body))]);
        let reply = act(&client).await;
        fuzz.accepted(reply.is_ok());
        match reply {
            Ok(reply) if body == whole => assert_eq!(reply.result.get(), result),
            Ok(reply) if body.contains("$ID") && body.matches('$').count() == 1 => {
                assert!(reply.result.get().starts_with('{'));
                assert!(reply.result.get().lines().all(|line| body.contains(line)));
            }
            Ok(_) => {}
            Err(error) => assert!(body != whole && error.outcome() == Outcome::Unknown, "{error}"),
        }
        calls += 1;
    }
    assert_eq!(server.calls().len(), calls);
}
