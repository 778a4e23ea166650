//! Headers and addresses. Nothing here is dialled.

use std::net::Ipv4Addr;

use serde_json::json;

use super::Fuzz;
use crate::{
    accounts::oauth::parameter,
    json,
    mcp::transport::decode_header,
    telemetry::TraceParent,
    upstream::{UrlError, check_url, names_loopback, parameters},
};

#[test]
fn a_trace_parent_is_read_only_if_it_has_the_standards_shape() {
    let first = "00-0af7651916cd43dd8448eb211c80319c-00000000000000b7-01";
    let later = "f0-0000000000000000000000000000000a-b7ad6b7169203331-fe-more";
    let fits = |(place, byte): (usize, &u8)| match place {
        2 | 35 | 52 | 55 => *byte == b'-',
        _ => byte.is_ascii_hexdigit() && !byte.is_ascii_uppercase(),
    };
    let mut fuzz = Fuzz::new(5000);
    while fuzz.goes_on() {
        let text = fuzz.text(&[first, later]);
        let is_valid = text.len() >= 55
            && text.as_bytes().iter().take(56).enumerate().all(fits)
            && !text.starts_with("ff")
            && (text.len() == 55 || !text.starts_with("00"))
            && [&text[3..35], &text[36..52]].iter().all(|id| id.contains(|digit| digit != '0'));
        let parent = TraceParent::parse(&text);
        assert_eq!(fuzz.accepted(parent.is_some()), is_valid);
        if let Some(parent) = parent {
            assert_eq!(parent.to_string()[2..53], text[2..53]);
            assert_eq!(TraceParent::parse(&parent.to_string()), Some(parent));
        }
    }
}

#[test]
fn a_challenges_parameter_is_found_whatever_the_others_hold() {
    let mut fuzz = Fuzz::new(3000);
    while fuzz.goes_on() {
        let [decoy, scope] = [(); 2].map(|()| fuzz.text(&["a b", r#"x", scope="y"#, "scope=z\\"]));
        let quoted = |text: &str| format!(r#""{}""#, text.replace('\\', r"\\").replace('"', r#"\""#));
        let before = fuzz.pick(&["", "Basic realm=x, ", "Negotiate YQ==, ", "Negotiate YWI=,", "DPoP,"]);
        let [one, two, three] = [(); 3].map(|()| fuzz.pick(&["", " ", "\t"]));
        let (realm, name) = (quoted(&decoy), fuzz.pick(&["scope", "Scope"]));
        let challenge = format!(
            "{before}Bearer realm={realm}{one},{two}{name}{three}={one}{},last=1{two}, x=2",
            quoted(&scope)
        );
        assert_eq!(parameter(&challenge, "scope"), Some(scope), "{challenge:?}");
        assert_eq!(parameter(&challenge, "last").as_deref(), Some("1"), "{challenge:?}");
        assert_eq!(parameter(&challenge, "absent"), None);
        let mangled = fuzz.text(&[&challenge]);
        let is_found = fuzz.accepted(parameter(&mangled, "scope").is_some());
        assert!(!is_found || mangled.to_lowercase().contains("scope"));
    }
}

#[test]
fn an_argument_survives_the_header_that_repeats_it() {
    let schema = json::literal(r#"{"properties":{"a":{"type":"string","x-mcp-header":"A"}}}"#);
    let mut fuzz = Fuzz::new(2000);
    while fuzz.goes_on() {
        let text = fuzz.text(&["plain", " =?base64?YQ==?=", "=?base64?YQ==?=", ""]);
        let header = &parameters(schema, &json::raw(&json!({"a": text})))["mcp-param-a"];
        fuzz.accepted(*header == text);
        assert_eq!(decode_header(header).unwrap(), text);
    }
}

#[test]
fn an_address_is_judged_alike_in_every_spelling() {
    let mut fuzz = Fuzz::new(2000);
    while fuzz.goes_on() {
        let (a, b) = (fuzz.pick(&[10, 127, 168, 169, 170]), fuzz.pick(&[0, 253, 254, 255]));
        let (c, d) = (fuzz.random.u8(..), fuzz.random.u8(..));
        let address = Ipv4Addr::new(a, b, c, d);
        let number = address.to_bits();
        for host in [
            format!("{address}."),
            format!("{number}"),
            format!("0x{number:x}"),
            format!("0{a:o}.0x{b:X}.{}", number & 0xffff),
            format!("{a}%2e{b}。{c}.{d}"),
            format!("[::ffff:{address}]"),
        ] {
            match check_url(&format!("https://{host}/mcp"), false) {
                Ok(url) => {
                    assert_eq!((address.is_link_local(), names_loopback(&url)), (false, a == 127), "{host}")
                }
                Err(error) => {
                    assert_eq!((address.is_link_local(), error), (true, UrlError::LinkLocal), "{host}")
                }
            }
        }
        let checked = check_url(&fuzz.text(&["https://a.example:8/b?c=@d", "http://u:p@[::1]/"]), false);
        if fuzz.accepted(checked.is_ok()) {
            let url = checked.unwrap();
            assert!(url.scheme() == "https" && !url.authority().contains('@'));
            assert_eq!(check_url(url.as_str(), false), Ok(url));
        }
    }
}
