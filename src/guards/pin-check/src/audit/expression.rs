//! GitHub's expressions, evaluated as far as a few known values allow.

pub(super) use github_actions_expressions::Evaluation as Value;
use github_actions_expressions::call::Function;
use github_actions_expressions::op::BinOp;
use github_actions_expressions::{Expr, SpannedExpr};

use crate::yaml::Node;

/// GitHub's own limit.
const MOST_CHARACTERS: usize = 21_000;
/// The parser limits nesting, but each operator in a chain such as `a || b || …` is a level too.
const MOST_OPERATOR_SIGNS: usize = 1000;

/// In lower case throughout, because GitHub ignores case.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Expression {
    Literal(Value),
    /// Such as `github.event_name`.
    Path(String),
    Not(Box<Self>),
    And(Box<[Self; 2]>),
    Or(Box<[Self; 2]>),
    Equal(Box<[Self; 2]>),
    /// Without a function, an index or a comparison that is never evaluated.
    Call(Option<Function>, Vec<Self>),
}

/// The values that are known, by path.
pub(super) type Known<'k> = &'k dyn Fn(&str) -> Option<Value>;

pub(super) fn on_event(event: &str) -> impl Fn(&str) -> Option<Value> {
    move |path| match path {
        "github.event_name" => Some(Value::String(event.to_owned())),
        _ if path.starts_with("github.event.pull_request")
            && !event.starts_with("pull_request") =>
        {
            Some(Value::Null)
        }
        _ => None,
    }
}

impl Expression {
    /// The `if` of a job or step. `None` if it cannot be read.
    pub(super) fn condition(holder: &Node) -> Option<Self> {
        match holder.get("if").text() {
            None | Some("") => Some(Self::Literal(Value::Boolean(true))),
            Some(text) => Self::whole(text),
        }
    }

    /// One expression, with or without its braces.
    pub(super) fn whole(text: &str) -> Option<Self> {
        Self::parse(
            text.strip_prefix("${{").and_then(|rest| rest.strip_suffix("}}")).unwrap_or(text),
        )
    }

    /// Each `${{ … }}` in a text. `None` if one cannot be read.
    pub(super) fn all_in(text: &str) -> Option<Vec<Self>> {
        let inner = |rest: &str| {
            rest.match_indices("}}").take(9).find_map(|(end, _)| Self::parse(&rest[..end]))
        };
        text.split("${{").skip(1).map(inner).collect()
    }

    fn parse(text: &str) -> Option<Self> {
        let signs = text.matches(['&', '|', '=', '<', '>']).count();
        if text.chars().nth(MOST_CHARACTERS).is_some() || signs > MOST_OPERATOR_SIGNS {
            return None;
        }
        let lowered = text.to_lowercase();
        let Ok(parsed) = Expr::parse(&lowered) else { return None };
        Some(Self::of(&parsed))
    }

    fn of(parsed: &Expr) -> Self {
        match parsed {
            Expr::Literal(_) => Self::Literal(parsed.consteval().unwrap_or(Value::Null)),
            Expr::Star => Self::Path("*".to_owned()),
            Expr::Identifier(name) => Self::Path(name.as_str().to_owned()),
            Expr::Index(index) => Self::of(index),
            Expr::UnExpr { expr, .. } => Self::Not(Box::new(Self::of(expr))),
            Expr::Call(call) => {
                Self::Call(Some(call.func), call.args.iter().map(|one| Self::of(one)).collect())
            }
            Expr::Context(context) => Self::of_parts(&context.parts),
            Expr::BinExpr(binary) => {
                let both = Box::new([Self::of(&binary.lhs), Self::of(&binary.rhs)]);
                match binary.op {
                    BinOp::And => Self::And(both),
                    BinOp::Or => Self::Or(both),
                    BinOp::Eq => Self::Equal(both),
                    BinOp::Neq => Self::Not(Box::new(Self::Equal(both))),
                    _ => Self::Call(None, Vec::from(*both)),
                }
            }
        }
    }

    /// `a.b['c']` is one path. What follows a computed value or index is not known.
    fn of_parts(parts: &[SpannedExpr]) -> Self {
        let mut operands: Vec<Self> = Vec::new();
        for part in parts {
            let is_name = matches!(part.inner, Expr::Identifier(_) | Expr::Star);
            match (&mut operands[..], Self::of(part), is_name) {
                ([Self::Path(path)], Self::Path(key), true)
                | ([Self::Path(path)], Self::Literal(Value::String(key)), _) => {
                    path.extend([".", &key]);
                }
                ([_, ..], _, true) => operands.push(Self::Literal(Value::Null)),
                (_, operand, _) => operands.push(operand),
            }
        }
        if operands.len() == 1 { operands.remove(0) } else { Self::Call(None, operands) }
    }

    pub(super) fn mentions(&self, wanted: &dyn Fn(&str) -> bool) -> bool {
        match self {
            Self::Literal(_) => false,
            Self::Path(path) => wanted(path),
            Self::Not(inner) => inner.mentions(wanted),
            Self::And(both) | Self::Or(both) | Self::Equal(both) => {
                both.iter().any(|e| e.mentions(wanted))
            }
            Self::Call(_, arguments) => arguments.iter().any(|e| e.mentions(wanted)),
        }
    }

    /// `None` if the known values do not decide it.
    pub(super) fn truth(&self, known: Known) -> Option<bool> {
        let either =
            |both: &[Self; 2], decisive: bool| match both.each_ref().map(|e| e.truth(known)) {
                sides if sides.contains(&Some(decisive)) => Some(decisive),
                [Some(_), Some(_)] => Some(!decisive),
                _ => None,
            };
        match self {
            Self::And(both) => either(both, false),
            Self::Or(both) => either(both, true),
            _ => self.value(known).map(|value| value.as_boolean()),
        }
    }

    /// Its truth where all that is not known leaves the choice to the known values.
    pub(super) fn share_of(&self, known: Known) -> Option<bool> {
        let sides =
            |both: &[Self; 2]| both.each_ref().map(|it| it.share_of(known)).into_iter().flatten();
        match self {
            Self::And(both) => sides(both).min(),
            Self::Or(both) => sides(both).max(),
            Self::Not(inner) => inner.share_of(known).map(|holds| !holds),
            _ => self.truth(known),
        }
    }

    fn value(&self, known: Known) -> Option<Value> {
        let holds = match self {
            Self::Literal(value) => return Some(value.clone()),
            Self::Path(path) => return known(path),
            Self::And(both) | Self::Or(both) => {
                let first = both[0].value(known)?;
                let is_final = first.as_boolean() == matches!(self, Self::Or(_));
                return if is_final { Some(first) } else { both[1].value(known) };
            }
            Self::Not(inner) => !inner.truth(known)?,
            Self::Equal(both) => both[0].value(known)?.sema() == both[1].value(known)?.sema(),
            Self::Call(name, arguments) => match ((*name)?, &arguments[..]) {
                (Function::FromJSON, [text]) => {
                    return text.value(known).filter(|v| matches!(v, Value::String(_)));
                }
                (_, [a, b]) => match ((*name)?, a.value(known)?, b.value(known)?) {
                    (Function::Contains, Value::String(list), Value::String(item))
                        if list.starts_with('[') =>
                    {
                        list.contains(&format!("\"{item}\""))
                    }
                    (Function::Contains, Value::String(a), Value::String(b)) => a.contains(&b),
                    (Function::StartsWith, Value::String(a), Value::String(b)) => a.starts_with(&b),
                    (Function::EndsWith, Value::String(a), Value::String(b)) => a.ends_with(&b),
                    _ => return None,
                },
                _ => return None,
            },
        };
        Some(Value::Boolean(holds))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decides_what_the_known_values_decide() {
        let table = [
            ("github.event_name == 'PUSH'", Some(true)),
            ("${{ github['event_name'] != 'push' && inputs.x }}", Some(false)),
            ("inputs.x || !github.event.pull_request.draft", Some(true)),
            ("inputs.x && github.event_name == 'push'", None),
            ("github.event.pull_request.draft == false", Some(true)),
            ("true == 'true'", Some(false)),
            ("contains(fromJSON('[\"push_x\"]'), github.event_name)", Some(false)),
            ("startsWith(github.event_name, 'pu') && 'it''s' != ''", Some(true)),
            ("contains(needs.*.result, 'failure') || fromJSON(a.b).c[0] > 1", None),
            ("GitHub.Event_Name == 'push' && True", Some(true)),
            (&format!("{}true", "a || ".repeat(500)), Some(true)),
            (&format!("{}a", "a<".repeat(1000)), None),
        ];
        for (text, truth) in table {
            assert_eq!(Expression::whole(text).unwrap().truth(&on_event("push")), truth, "{text}");
        }
        for text in [
            "a ==",
            "'open",
            "(a",
            &"(".repeat(1000),
            &("a&&".repeat(5000) + "a"),
            &("!".repeat(9000) + "a"),
        ] {
            assert_eq!(Expression::whole(text), None);
        }
    }
}
