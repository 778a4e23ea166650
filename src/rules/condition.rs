//! Argument rules in CEL. Whatever does not give `true` denies.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use cel::{Context, Deadline, Env, IdedExpr, Value, common::ast::Expr};
use dashmap::DashMap;
use serde_json::Value as Json;
use toolgate_events::{SecretId, activity::Denial};
use toolgate_projections::ControlView;

use super::{
    Candidate, Condition, Stop,
    syntax::{INEXACT, arguments_read, has_inexact_number},
    threads::apart,
};
use crate::{json::parse_strictly, log::LogError};

const MAX_BYTES: usize = 4096;
const MAX_DEPTH: u16 = 24;
/// For one condition's loops over the arguments.
const TIME_LIMIT: Duration = Duration::from_secs(1);

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| Env::stdlib().into());

#[derive(Default)]
pub(super) struct Conditions(DashMap<SecretId, Arc<Compiled>>);

struct Compiled {
    /// `None` if this release cannot read what an earlier one accepted.
    expression: Option<IdedExpr>,
    message: Option<String>,
}

impl Conditions {
    pub async fn check(&self, call: &Candidate<'_>) -> Result<(), Stop> {
        for rule in call.rules {
            let Some(id) = rule.condition() else { continue };
            let compiled = self.compiled(call, id).await?;
            let (text, depth) =
                (call.arguments.get().to_owned(), call.gateway.settings.limits.max_json_depth);
            let shared = compiled.clone();
            let verdict =
                apart(move || holds(shared.expression.as_ref()?, parse_strictly(&text, depth).ok()?));
            let (reason, what) = match verdict.await.flatten() {
                Some(true) => continue,
                Some(false) => (Denial::RuleViolated, "forbids these arguments"),
                None => (
                    Denial::RuleFailed,
                    "cannot judge these arguments: a field is missing, of another type, or too large",
                ),
            };
            let (name, advice) = (&rule.set.rule, compiled.message.as_deref().unwrap_or_default());
            let message = format!("The rule {name} {what}. Nothing was sent. {advice}").trim_end().into();
            return Err(Stop::new(reason, "rule_violated", message).by(name));
        }
        Ok(())
    }

    pub fn retain(&self, view: &ControlView) {
        self.0.retain(|id, _| view.rules.values().any(|rule| rule.condition() == Some(*id)));
    }

    async fn compiled(&self, call: &Candidate<'_>, id: SecretId) -> Result<Arc<Compiled>, LogError> {
        if let Some(compiled) = self.0.get(&id) {
            return Ok(compiled.clone());
        }
        let replaced = || LogError::Unavailable("a rule changed during the call".into());
        let Condition { condition, message } =
            call.gateway.log.vault().get(id).await?.ok_or_else(replaced)?;
        let compiled = Arc::new(Compiled { expression: compile(condition).await.ok(), message });
        self.0.insert(id, compiled.clone());
        Ok(compiled)
    }
}

/// The error is for the admin who wrote the condition.
pub async fn compile(source: String) -> Result<IdedExpr, String> {
    if source.len() > MAX_BYTES {
        return Err(format!("expected at most {MAX_BYTES} bytes"));
    }
    apart(move || parse(&source)).await.unwrap_or_else(|| Err("it cannot be read as CEL".into()))
}

fn parse(source: &str) -> Result<IdedExpr, String> {
    let parsed = ENV.parser().max_recursion_depth(MAX_DEPTH).parse(source);
    let expression = parsed.map_err(|errors| format!("{:.500}", errors.to_string()))?;
    let (references, bare) = (expression.references(), Context::with_env(ENV.clone()));
    // The names of types count as variables.
    let is_known = |name: &str| {
        name == "args" || bare.resolve(&IdedExpr { id: 0, expr: Expr::Ident(name.into()) }).is_ok()
    };
    if let Some(name) = references.variables().into_iter().find(|name| !is_known(name)) {
        return Err(format!("{name} is unknown; the arguments are in args"));
    }
    let is_unknown = |name: &&str| name.starts_with(char::is_alphabetic) && ENV.function(name).is_none();
    if let Some(name) = references.functions().into_iter().find(is_unknown) {
        return Err(format!("there is no function {name}"));
    }
    if has_inexact_number(&expression) {
        return Err("write a number of 2^53 or more as an integer, so that it compares exactly".into());
    }
    match bare.resolve(&expression) {
        Ok(Value::Bool(_)) | Err(_) => Ok(expression),
        Ok(_) => Err("it must give true or false".into()),
    }
}

fn holds(expression: &IdedExpr, mut arguments: Json) -> Option<bool> {
    // An inexact number matters only where the condition can meet it.
    if let (Json::Object(fields), Some(read)) = (&mut arguments, arguments_read(expression)) {
        fields.retain(|name, _| read.contains(&name.as_str()));
    }
    let deadline = Deadline::after(TIME_LIMIT);
    let mut context = Context::with_env(ENV.clone());
    context.set_interrupt(&deadline);
    context.add_variable_from_value("args", exactly(&arguments)?);
    if let Ok(Value::Bool(verdict)) = context.resolve(expression) { Some(verdict) } else { None }
}

/// `None` if a number may have been rounded to another integer.
fn exactly(json: &Json) -> Option<Value> {
    Some(match json {
        Json::Null => Value::Null,
        Json::Bool(truth) => Value::Bool(*truth),
        Json::String(text) => text.as_str().into(),
        Json::Number(number) => (number.as_i64().map(Value::Int))
            .or_else(|| number.as_u64().map(Value::UInt))
            .or_else(|| number.as_f64().filter(|number| number.abs() < INEXACT).map(Value::Float))?,
        Json::Array(items) => items.iter().map(exactly).collect::<Option<Vec<_>>>()?.into(),
        Json::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| Some((name.clone(), exactly(value)?)));
            fields.collect::<Option<HashMap<_, _>>>()?.into()
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_gives_no_verdict() {
        assert_eq!(apart(|| -> bool { panic!("an argument") }).await, None);
    }

    async fn judge(condition: &str, arguments: Json) -> Option<bool> {
        let expression = compile(condition.into()).await.unwrap();
        apart(move || holds(&expression, arguments)).await.unwrap()
    }

    #[tokio::test]
    async fn the_deepest_conditions_that_are_accepted_can_be_evaluated() {
        let nest = |inner: &String| Some(format!("({inner}){}", "+0".repeat(20)));
        let mut accepted = 0;
        for sum in std::iter::successors(Some("args.n".into()), nest).take(30) {
            if let Ok(expression) = compile(sum + "==1").await {
                let verdict = apart(move || holds(&expression, serde_json::json!({"n": 1}))).await;
                assert_eq!(verdict, Some(Some(true)));
                accepted += 1;
            }
        }
        assert!((2..30).contains(&accepted), "{accepted}");
    }

    #[tokio::test]
    async fn numbers_are_judged_exactly_or_not_at_all() {
        for (condition, number, expected) in [
            ("args.n == 9007199254740993", "9007199254740993", Some(true)),
            ("args.n == 9007199254740993", "9007199254740992", Some(false)),
            ("args.n <= 9007199254740992", "9007199254740993.0", None),
            ("args.n < 100", "18446744073709551615", Some(false)),
            ("args.n == 18446744073709551615u", "18446744073709551616", None),
            ("args.n + 1 > 0", "9223372036854775807", None),
            ("args.n - 2 < 0 && type(args.n) == int", "1", Some(true)),
            ("args.n <= 100", "100.5", Some(false)),
            ("args.n in [1, 2]", "2.0", Some(true)),
            ("args.n", "1", None),
        ] {
            let arguments = parse_strictly(&format!(r#"{{"n":{number}}}"#), 1).unwrap();
            assert_eq!(judge(condition, arguments).await, expected, "{condition} of {number}");
        }
    }

    #[tokio::test]
    async fn the_standard_functions_and_macros_are_known() {
        let condition = "has(args.to) && size(args.to) < 3 && args.?cc.orValue('') == '' && dyn(1) == 1 \
            && args.to.all(to, to.endsWith('.com') && to.matches('^[a-z]+@') && !to.contains(' '))";
        let arguments = serde_json::json!({"to": ["admin@example.com"]});
        assert_eq!(judge(condition, arguments).await, Some(true));
    }

    /// `holds` drops the arguments that the syntax says are not read.
    #[tokio::test]
    async fn a_fuzzed_condition_is_judged_as_on_all_of_the_arguments() {
        let parts = [
            "args.a == 1",
            "args['b'][0] > 1",
            "has(args.c.d)",
            "size(args) == 3",
            "'c' in args",
            "args.b.all(args, args > 1)",
            "args.exists(k, k == 'b')",
            "{'k': args}.k.a < 2",
            "args.?c.d.orValue('') == 'e'",
            "[.args][0].c.d.matches('^e')",
            "args['a' + ''] in [1]",
        ];
        let arguments = serde_json::json!({"a": 1, "b": [2, 3], "c": {"d": "e"}});
        let mut fuzz = crate::fuzz::Fuzz::new(150);
        while fuzz.goes_on() {
            let sample = [fuzz.pick(&parts), fuzz.pick(&[" && ", " || !", " ? true : "]), fuzz.pick(&parts)];
            let compiled = compile(fuzz.text(&[&sample.concat()])).await;
            fuzz.accepted(compiled.is_ok());
            let (Ok(expression), arguments) = (compiled, arguments.clone()) else { continue };
            let verdicts = apart(move || {
                let mut context = Context::with_env(ENV.clone());
                context.add_variable_from_value("args", exactly(&arguments).unwrap());
                let whole = if let Ok(Value::Bool(verdict)) = context.resolve(&expression) {
                    Some(verdict)
                } else {
                    None
                };
                (holds(&expression, arguments), whole)
            });
            let (pruned, whole) = verdicts.await.expect("CEL panicked");
            assert_eq!(pruned, whole);
        }
    }
}
