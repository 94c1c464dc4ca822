//! Container images, also those that a matrix or a variable puts together.

use super::finder::Finder;
use super::image_name::{Image, has_digest};
use super::reference::{Pin, Target};
use crate::finding::Rule;
use crate::yaml::Scalar;

/// How many variables a value may pass through.
const MOST_HOPS: usize = 8;
const MOST_EXPANSIONS: usize = 1024;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Piece<'t> {
    Text(&'t str),
    /// With its brackets.
    Expression(&'t str),
}

/// Splits `text` at each expression between one of these pairs of brackets. One with no closing
/// bracket ends with its name. Of two that open at one place, the earlier in the list counts.
pub(super) fn pieces<'t>(mut text: &'t str, brackets: &[(&str, &str)]) -> Vec<Piece<'t>> {
    let mut pieces = Vec::new();
    while let Some((start, close)) = brackets
        .iter()
        .filter_map(|(open, close)| Some((text.find(open)?, *close)))
        .min_by_key(|it| it.0)
    {
        // A runtime expression is the whole value, and may hold brackets of its own.
        let end = match close {
            "]" => None,
            "" => {
                text[start + 1..].find(|c: char| !c.is_alphanumeric() && c != '_').map(|at| at + 1)
            }
            _ => text[start..].find(close),
        };
        let end = end.map_or(text.len(), |end| start + end + close.len());
        pieces.extend((start > 0).then(|| Piece::Text(&text[..start])));
        pieces.push(Piece::Expression(&text[start..end]));
        text = &text[end..];
    }
    pieces.extend((!text.is_empty()).then_some(Piece::Text(text)));
    pieces
}

/// The name in `$x` or `${x}`.
pub(super) fn dollar_name(expression: &str) -> &str {
    expression.trim_matches(['$', '{', '}'])
}

/// The literals that an expression can stand for.
#[derive(Default)]
pub(super) struct Values<'n, 's> {
    pub(super) literals: Vec<&'n Scalar<'s>>,
    /// There may be others, which the file does not show.
    pub(super) is_partial: bool,
    /// Why a literal must keep its text.
    pub(super) is_compared: bool,
}

pub(super) struct Context<'c, 'n, 's> {
    pub(super) brackets: &'c [(&'c str, &'c str)],
    pub(super) resolve: &'c dyn Fn(&str) -> Values<'n, 's>,
    /// A bare word may name an Azure container resource.
    pub(super) takes_alias: bool,
}

const UNKNOWN: &str = "its value is not in this file";

impl Context<'_, '_, '_> {
    pub(super) fn check(&self, at: &Scalar, finder: &mut Finder) {
        self.follow(at, false, 0, finder);
    }

    fn follow(&self, at: &Scalar, is_compared: bool, hops: usize, finder: &mut Finder) {
        let text = at.text.trim();
        let text = text.strip_prefix("docker://").unwrap_or(text);
        let manual = |why: &str| Target::Manual(why.to_owned());
        let (pin, target) = match pieces(text, self.brackets)[..] {
            [] => return,
            [Piece::Text(_)] if self.takes_alias && !text.contains(['/', ':', '@']) => {
                (Pin::Alias, manual(UNKNOWN))
            }
            [Piece::Text(_)] => {
                let target = match Image::parse(text) {
                    _ if is_compared => manual("`exclude` or an `if` compares this value"),
                    Some(image) => Target::Image(image),
                    None => manual("it is not a valid image name"),
                };
                (if has_digest(text) { Pin::Pinned } else { Pin::Unpinned }, target)
            }
            [Piece::Expression(expression)] => {
                let values =
                    if hops < MOST_HOPS { (self.resolve)(expression) } else { Values::default() };
                for literal in &values.literals {
                    // A variable that names itself, or one that was followed before.
                    if !finder.seen.contains(&literal.span.start) && literal.span != at.span {
                        self.follow(literal, is_compared || values.is_compared, hops + 1, finder);
                    }
                }
                if values.literals.is_empty() || values.is_partial {
                    finder.unchecked(Rule::UnpinnedImage, at, UNKNOWN);
                }
                finder.seen.insert(at.span.start);
                return;
            }
            ref parts => (self.assembled(text, parts), manual("it is built from an expression")),
        };
        finder.add(Rule::UnpinnedImage, at, text, pin, target, 0);
    }

    fn assembled(&self, text: &str, parts: &[Piece]) -> Pin {
        let mut budget = MOST_EXPANSIONS;
        let all = self.expansions(text, 0, &mut budget);
        let is_word = |text: &String| self.takes_alias && !text.contains(['/', ':', '@']);
        match (all, parts.last()) {
            _ if has_digest(text) => Pin::Pinned,
            (Some(all), _) if all.iter().all(|text| has_digest(text)) => Pin::Pinned,
            (Some(all), _) if !all.iter().all(is_word) => Pin::Unpinned,
            // Whatever comes before it, this ending is no digest.
            (None, Some(Piece::Text(end)))
                if !end.bytes().all(|b| b.is_ascii_hexdigit()) && !is_word(&text.to_owned()) =>
            {
                Pin::Unpinned
            }
            _ => Pin::Unchecked("a part of it is not in this file".to_owned()),
        }
    }

    /// Every text that this one can become, if all are known.
    fn expansions(&self, text: &str, hops: usize, budget: &mut usize) -> Option<Vec<String>> {
        let mut all = vec![String::new()];
        for piece in pieces(text, self.brackets) {
            let endings = match piece {
                Piece::Text(text) => vec![text.to_owned()],
                Piece::Expression(expression) => {
                    let values = (self.resolve)(expression);
                    if values.is_partial || values.literals.is_empty() || hops == MOST_HOPS {
                        return None;
                    }
                    let each = values
                        .literals
                        .iter()
                        .map(|v| self.expansions(v.text.trim(), hops + 1, budget));
                    each.collect::<Option<Vec<_>>>()?.concat()
                }
            };
            *budget = budget.checked_sub(all.len() * endings.len())?;
            if all.iter().chain(&endings).any(|text| text.len() > 1024) {
                return None;
            }
            all = all
                .iter()
                .flat_map(|start| endings.iter().map(move |end| format!("{start}{end}")))
                .collect();
            all.sort();
            all.dedup();
        }
        Some(all)
    }
}
