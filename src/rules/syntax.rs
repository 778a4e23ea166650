//! What the syntax of a condition tells before it is evaluated.

use cel::{
    IdedExpr,
    common::ast::{
        EntryExpr, Expr, LiteralValue, MapExpr, StructExpr,
        operators::{INDEX, OPT_INDEX, OPT_SELECT},
    },
};

/// From 2^53 on, one double stands for several integers, and CEL takes it as equal to each of them.
pub const INEXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

pub fn has_inexact_number(expression: &IdedExpr) -> bool {
    match &expression.expr {
        Expr::Literal(LiteralValue::Double(number)) => number.inner().abs() >= INEXACT,
        other => parts(other).into_iter().any(has_inexact_number),
    }
}

/// The arguments that the verdict can depend on. `None` if `args` is used as a whole.
pub fn arguments_read(expression: &IdedExpr) -> Option<Vec<&str>> {
    match selection(&expression.expr) {
        Some((operand, field)) if is_args(operand) => Some(vec![field]),
        _ if is_args(expression) => None,
        _ => Some(
            parts(&expression.expr).into_iter().map(arguments_read).collect::<Option<Vec<_>>>()?.concat(),
        ),
    }
}

fn is_args(expression: &IdedExpr) -> bool {
    matches!(&expression.expr, Expr::Ident(name) if name.trim_start_matches('.') == "args")
}

/// The operand and the field of `a.b`, `a["b"]` and their optional forms.
fn selection(expression: &Expr) -> Option<(&IdedExpr, &str)> {
    match expression {
        Expr::Select(select) => Some((&select.operand, &select.field)),
        Expr::Call(call) if [INDEX, OPT_INDEX, OPT_SELECT].contains(&&*call.func_name) => {
            match &call.args[..] {
                [operand, IdedExpr { expr: Expr::Literal(LiteralValue::String(field)), .. }] => {
                    Some((operand, field.inner()))
                }
                _ => None,
            }
        }
        _ => None,
    }
}

fn parts(expression: &Expr) -> Vec<&IdedExpr> {
    match expression {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Comprehension(each) => {
            vec![&each.iter_range, &each.accu_init, &each.loop_cond, &each.loop_step, &each.result]
        }
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(MapExpr { entries }) | Expr::Struct(StructExpr { entries, .. }) => entries
            .iter()
            .flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                EntryExpr::StructField(field) => vec![&field.value],
            })
            .collect(),
        Expr::Select(select) => vec![&select.operand],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Vec::new(),
    }
}
