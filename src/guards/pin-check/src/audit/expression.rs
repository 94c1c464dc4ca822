//! GitHub's expressions, evaluated as far as a few known values allow.

use ci_guards_core::text::number;

use crate::yaml::Node;

/// GitHub's own limits are 21,000 characters and 50 levels.
const MOST_TOKENS: usize = 2000;
const MOST_DEPTH: usize = 50;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Value {
    Null,
    Bool(bool),
    Number(f64),
    Text(String),
}

impl Value {
    pub(super) fn text(text: &str) -> Self {
        Self::Text(text.to_lowercase())
    }

    fn is_true(&self) -> bool {
        match self {
            Self::Text(text) => !text.is_empty(),
            other => other.number() != 0.0,
        }
    }

    fn number(&self) -> f64 {
        match self {
            Self::Null => 0.0,
            Self::Bool(value) => f64::from(u8::from(*value)),
            Self::Number(value) => *value,
            Self::Text(text) if text.is_empty() => 0.0,
            Self::Text(text) => number(text).unwrap_or(f64::NAN),
        }
    }

    /// Values of different types are compared as numbers.
    fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => a == b,
            _ => self.number() == other.number(),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Expression {
    Literal(Value),
    /// In lower case, such as `github.event_name`.
    Path(String),
    Not(Box<Self>),
    And(Box<[Self; 2]>),
    Or(Box<[Self; 2]>),
    Equal(Box<[Self; 2]>),
    /// A function, or an operator that is never evaluated.
    Call(String, Vec<Self>),
}

/// The values that are known, by path.
pub(super) type Known<'k> = &'k dyn Fn(&str) -> Option<Value>;

pub(super) fn on_event(event: &str) -> impl Fn(&str) -> Option<Value> {
    move |path| match path {
        "github.event_name" => Some(Value::text(event)),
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
            None | Some("") => Some(Self::Literal(Value::Bool(true))),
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
        let mut parser = Parser { tokens: tokens(text)?, depth: 0 };
        parser.tokens.reverse();
        parser.or().filter(|_| parser.tokens.is_empty())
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
            _ => self.value(known).map(|value| value.is_true()),
        }
    }

    fn value(&self, known: Known) -> Option<Value> {
        let holds = match self {
            Self::Literal(value) => return Some(value.clone()),
            Self::Path(path) => return known(path),
            Self::And(both) | Self::Or(both) => {
                let first = both[0].value(known)?;
                let is_final = first.is_true() == matches!(self, Self::Or(_));
                return if is_final { Some(first) } else { both[1].value(known) };
            }
            Self::Not(inner) => !inner.truth(known)?,
            Self::Equal(both) => both[0].value(known)?.equals(&both[1].value(known)?),
            Self::Call(name, arguments) => match (name.as_str(), &arguments[..]) {
                ("fromjson", [text]) => {
                    return text.value(known).filter(|v| matches!(v, Value::Text(_)));
                }
                (_, [a, b]) => match (name.as_str(), a.value(known)?, b.value(known)?) {
                    ("contains", Value::Text(list), Value::Text(item)) if list.starts_with('[') => {
                        list.contains(&format!("\"{item}\""))
                    }
                    ("contains", Value::Text(a), Value::Text(b)) => a.contains(&b),
                    ("startswith", Value::Text(a), Value::Text(b)) => a.starts_with(&b),
                    ("endswith", Value::Text(a), Value::Text(b)) => a.ends_with(&b),
                    _ => return None,
                },
                _ => return None,
            },
        };
        Some(Value::Bool(holds))
    }
}

fn tokens(text: &str) -> Option<Vec<&str>> {
    let (mut rest, mut tokens) = (text.trim_start(), Vec::new());
    let is_word = |c: char| c.is_alphanumeric() || "_-.*".contains(c);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            // A quote inside a string is written twice.
            '\'' => {
                let quotes = rest.match_indices('\'').map(|(at, _)| at + 1).skip(1).step_by(2);
                quotes.into_iter().find(|end| !rest[*end..].starts_with('\''))?
            }
            _ if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
            _ if ["&&", "||", "==", "!=", "<=", ">="].iter().any(|pair| rest.starts_with(pair)) => {
                2
            }
            _ => first.len_utf8(),
        };
        tokens.push(&rest[..length]);
        rest = rest[length..].trim_start();
        if tokens.len() > MOST_TOKENS {
            return None;
        }
    }
    Some(tokens)
}

struct Parser<'t> {
    /// The next one is last.
    tokens: Vec<&'t str>,
    depth: usize,
}

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.tokens.pop_if(|next| *next == token).is_some()
    }

    fn or(&mut self) -> Option<Expression> {
        let mut left = self.and()?;
        while self.eat("||") {
            left = Expression::Or(Box::new([left, self.and()?]));
        }
        Some(left)
    }

    fn and(&mut self) -> Option<Expression> {
        let mut left = self.comparison()?;
        while self.eat("&&") {
            left = Expression::And(Box::new([left, self.comparison()?]));
        }
        Some(left)
    }

    fn comparison(&mut self) -> Option<Expression> {
        let mut left = self.operand()?;
        while let Some(operator) =
            self.tokens.pop_if(|next| ["==", "!=", "<", ">", "<=", ">="].contains(next))
        {
            let both = [left, self.operand()?];
            left = match operator {
                "==" => Expression::Equal(Box::new(both)),
                "!=" => Expression::Not(Box::new(Expression::Equal(Box::new(both)))),
                _ => Expression::Call(operator.to_owned(), both.into()),
            };
        }
        Some(left)
    }

    fn operand(&mut self) -> Option<Expression> {
        self.depth += 1;
        let operand = if self.depth > MOST_DEPTH { None } else { self.indexed() };
        self.depth -= 1;
        operand
    }

    fn indexed(&mut self) -> Option<Expression> {
        let mut base = self.primary()?;
        loop {
            let index = if self.eat("[") {
                self.or().filter(|_| self.eat("]"))?
            } else if let Some(name) = self.tokens.pop_if(|next| next.starts_with('.')) {
                Expression::Literal(Value::text(&name[1..]))
            } else {
                return Some(base);
            };
            base = match (base, index) {
                (Expression::Path(path), Expression::Literal(Value::Text(key))) => {
                    Expression::Path(format!("{path}.{key}"))
                }
                (base, index) => Expression::Call("[]".to_owned(), vec![base, index]),
            };
        }
    }

    fn primary(&mut self) -> Option<Expression> {
        let token = self.tokens.pop()?.to_lowercase();
        Some(Expression::Literal(match token.as_str() {
            "!" => return Some(Expression::Not(Box::new(self.operand()?))),
            "(" => return self.or().filter(|_| self.eat(")")),
            "true" | "false" => Value::Bool(token == "true"),
            "null" => Value::Null,
            _ if token.starts_with('\'') => {
                Value::Text(token[1..token.len() - 1].replace("''", "'"))
            }
            _ if token.starts_with(|c: char| c.is_ascii_digit() || c == '-') => {
                Value::Number(number(&token).unwrap_or(f64::NAN))
            }
            _ if !token.starts_with(|c: char| c.is_alphabetic() || "_*".contains(c)) => {
                return None;
            }
            _ if self.eat("(") => {
                let mut arguments = Vec::new();
                while !self.eat(")") {
                    arguments.push(self.or()?);
                    self.eat(",");
                }
                return Some(Expression::Call(token, arguments));
            }
            _ => return Some(Expression::Path(token)),
        }))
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
        ];
        for (text, truth) in table {
            assert_eq!(Expression::whole(text).unwrap().truth(&on_event("push")), truth, "{text}");
        }
        for text in ["a ==", "'open", "(a", &"(".repeat(1000), &"a && ".repeat(5000)] {
            assert_eq!(Expression::whole(text), None);
        }
    }
}
