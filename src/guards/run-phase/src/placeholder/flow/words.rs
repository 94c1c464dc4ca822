//! Follows an item through the quotes, expansions and substitutions of a word.

use brush_parser::word::{WordPiece, WordPieceWithSource};

use super::syntax::{self, NotUnderstood, Understood};
use super::{Flow, PARAMETERS};
use crate::placeholder::programs::{DERIVED, UNKNOWN, WHOLE, holds_item, identifiers};
use crate::placeholder::script::EXPANSION;

impl Flow {
    /// The word's value, with a mark for each expansion.
    pub(super) fn word(&mut self, word: &str, is_quoted: bool, is_fed: bool) -> Understood<String> {
        self.value(&syntax::word(word)?, word, is_quoted, is_fed)
    }

    fn value(
        &mut self,
        pieces: &[WordPieceWithSource],
        word: &str,
        is_quoted: bool,
        is_fed: bool,
    ) -> Understood<String> {
        let mut value = String::new();
        for WordPieceWithSource { piece, start_index, end_index } in pieces {
            let written = &word[*start_index..*end_index];
            value += &match piece {
                // The parser gives up on an expansion in this way.
                WordPiece::Text(_)
                    if written == "$" && word[*end_index..].starts_with(['{', '(', '[']) =>
                {
                    return Err(NotUnderstood);
                }
                WordPiece::Text(text) | WordPiece::SingleQuotedText(text) => text.clone(),
                WordPiece::AnsiCQuotedText(text) if !text.contains('\\') => text.clone(),
                WordPiece::EscapeSequence(_) => written[1..].to_owned(),
                WordPiece::DoubleQuotedSequence(inner)
                | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    self.value(inner, word, true, is_fed)?
                }
                _ => {
                    let mark = self.mark(piece, written, is_fed)?;
                    self.exposure.is_split |= !is_quoted && mark != UNKNOWN;
                    // A variable may hold other text too, such as a whole command.
                    (written != EXPANSION).then_some(UNKNOWN).into_iter().chain([mark]).collect()
                }
            };
        }
        Ok(value)
    }

    /// For a piece whose text is known only when the command runs.
    fn mark(&mut self, piece: &WordPiece, written: &str, is_fed: bool) -> Understood<char> {
        Ok(match piece {
            WordPiece::ParameterExpansion(_) => self.expansion(written, is_fed)?,
            WordPiece::BackquotedCommandSubstitution(script) => {
                let parts =
                    Vec::from_iter(script.split(r"\\").map(|part| part.replace(r"\$", "$")));
                if self.statements(&parts.join(r"\"), is_fed)? { DERIVED } else { UNKNOWN }
            }
            WordPiece::CommandSubstitution(script) => {
                // Bash may take it for arithmetic where the parser does not.
                self.exposure.is_code |= written.starts_with("$((") && self.mentions(written);
                if self.statements(script, is_fed)? { DERIVED } else { UNKNOWN }
            }
            WordPiece::ArithmeticExpression(_) => {
                self.exposure.is_code |= self.mentions(written);
                UNKNOWN
            }
            _ => UNKNOWN,
        })
    }

    fn expansion(&mut self, written: &str, is_fed: bool) -> Understood<char> {
        if written == EXPANSION {
            return Ok(WHOLE);
        }
        let inside = written.trim_start_matches(['$', '{']);
        let inside = inside.strip_suffix('}').unwrap_or(inside);
        let name = match inside.chars().next() {
            Some('@' | '*') => PARAMETERS,
            _ => identifiers(inside).next().unwrap_or("?"),
        };
        let operation = inside.split_once(name).map_or("", |(_, operation)| operation);
        // The parser sees no process substitution here.
        if operation.contains("<(") || operation.contains(">(") {
            return Err(NotUnderstood);
        }
        let operand = self.value(&syntax::operand(operation)?, operation, true, is_fed)?;
        let (holds, has_operand) = (self.holds(name), holds_item(&operand));

        // `${!x}` and `${x@P}` evaluate the value, `${x[…]}` its index, and `${x:…}` its bounds.
        let index = operation.strip_prefix('[').and_then(|rest| rest.rsplit_once(']'));
        let action = index.map_or(operation, |(_, action)| action);
        let has_bounds =
            action.strip_prefix(':').is_some_and(|rest| !rest.starts_with(['-', '=', '+', '?']));
        self.exposure.is_code |= inside.starts_with('!') && !self.variables.is_empty()
            || holds && action.starts_with('@')
            || index.is_some_and(|(index, _)| self.mentions(index))
            || has_bounds && self.mentions(operation);
        if has_operand && action.trim_start_matches(':').starts_with('=') {
            self.assign(name);
        }
        Ok(match holds {
            true if operation.is_empty() && !self.keeps_part => WHOLE,
            false if !has_operand => UNKNOWN,
            _ => DERIVED,
        })
    }
}
