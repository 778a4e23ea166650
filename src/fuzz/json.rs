//! JSON that is kept as text must mean what it means to serde_json.

use serde_json::{Value, json, value::RawValue};

use super::Fuzz;
use crate::{
    json::{self, Object, parse_strictly},
    models::ChatRequest,
};

/// The most that serde_json reads.
const DEEPEST: usize = 127;

fn nearly_json(fuzz: &mut Fuzz) -> String {
    let depth = fuzz.random.u8(..5);
    let sample = fuzz.json(depth);
    fuzz.text(&[&sample])
}

fn depth_of(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth_of).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth_of).max().unwrap_or(0),
        _ => 0,
    }
}

#[test]
fn strict_parsing_differs_only_on_duplicate_keys() {
    let mut fuzz = Fuzz::new(3000);
    while fuzz.goes_on() {
        let text = nearly_json(&mut fuzz);
        let (strict, usual) = (parse_strictly(&text, DEEPEST), serde_json::from_str::<Value>(&text).ok());
        fuzz.accepted(strict.is_ok());
        match strict {
            Ok(value) => assert_eq!(Some(value), usual),
            Err(error) => assert!(usual.is_none() || error.to_string().contains("appears twice"), "{error}"),
        }
    }
}

#[test]
fn minifying_and_measuring_agree_with_the_parsed_value() {
    let mut fuzz = Fuzz::new(3000);
    while fuzz.goes_on() {
        let text = nearly_json(&mut fuzz);
        let Ok(raw) = serde_json::from_str::<&RawValue>(&text) else { continue };
        let (small, depth) = (json::minify(raw), json::depth(raw));
        assert_eq!((json::minify(&small).get(), json::depth(&small)), (small.get(), depth));
        assert!(!small.get().contains(['\r', '\n', '\t']));
        let visible = |text: &str| text.replace([' ', '\r', '\n', '\t'], "");
        assert_eq!(visible(small.get()), visible(&text));
        let value = parse_strictly(&text, DEEPEST).ok();
        fuzz.accepted(value.is_some());
        let Some(value) = value else { continue };
        assert_eq!(serde_json::from_str::<Value>(small.get()).unwrap(), value);
        assert_eq!(depth, depth_of(&value));
        assert!(parse_strictly(&text, depth).is_ok());
        assert!(depth == 0 || parse_strictly(&text, depth - 1).is_err());
    }
}

#[test]
fn editing_a_field_leaves_the_others_as_they_were() {
    let mut fuzz = Fuzz::new(3000);
    while fuzz.goes_on() {
        let text = nearly_json(&mut fuzz);
        let Ok(mut value) = serde_json::from_str::<Value>(&text) else { continue };
        let object = Object::of(serde_json::from_str(&text).unwrap());
        assert_eq!(fuzz.accepted(object.is_some()), value.is_object());
        let Some(mut object) = object else { continue };
        object.set("a", json::literal("7"));
        object.remove("");
        value["a"] = json!(7);
        value.as_object_mut().unwrap().remove("");
        assert_eq!(serde_json::from_str::<Value>(json::raw(&object).get()).unwrap(), value);
    }
}

#[test]
fn a_model_request_is_sent_on_with_no_change_but_the_wish_for_usage() {
    let samples = [
        r#" {"model":"m","stream":true,"max_tokens":5,"n":2}"#,
        r#"{"stream_options":null,"stream":true,"model":"m"}"#,
        r#"{"model":"m","stream":true,"stream_options":{"a":[1],"include_usage":false}}"#,
        r#"{"model":"m","messages":[{"content":"{\"stream\":true}"}],"max_completion_tokens":-1}"#,
    ];
    let mut fuzz = Fuzz::new(3000);
    while fuzz.goes_on() {
        let body = fuzz.bytes(&samples);
        let (request, given) =
            (ChatRequest::parse(body.clone().into()), serde_json::from_slice::<Value>(&body));
        fuzz.accepted(request.is_ok());
        let (Ok(request), Ok(mut given)) = (request, given) else { continue };
        assert_eq!(given["model"], request.model);
        let is_silent = given["stream"] == true && given["stream_options"]["include_usage"] != true;
        assert_eq!(request.hides_usage, is_silent);
        if is_silent {
            given["stream_options"]["include_usage"] = json!(true);
        }
        assert_eq!(serde_json::from_slice::<Value>(&request.body).unwrap(), given);
    }
}
