//! Calls the bash parser, within its limits.

use std::thread;

use brush_parser::ast::{CommandPrefixOrSuffixItem as Part, CompoundCommand, CompoundList};
use brush_parser::word::{self, WordPieceWithSource};
use brush_parser::{ParserOptions, Token, ast};

use crate::placeholder::script::{self, Span};

/// Stands for the `)` after a pattern, at which the parser would end a `$(…)`.
const PATTERN_END: &str = "\u{e004}";
/// The parser's time can double with each open bracket.
const MOST_OPEN_BRACKETS: usize = 16;
const LEAST_STACK: usize = 8 << 20;
/// The parser has no limit on its depth, and a few bytes of a script can open a level.
const STACK_PER_BYTE: usize = 8 << 10;

pub(crate) struct NotUnderstood;

pub(crate) type Understood<T> = Result<T, NotUnderstood>;

/// Runs `read` where scripts of this length cannot overflow the stack.
pub(crate) fn with_stack_for<T: Send>(
    length: usize,
    read: impl FnOnce() -> T + Send,
) -> Understood<T> {
    let builder = thread::Builder::new().stack_size(LEAST_STACK + length * STACK_PER_BYTE);
    thread::scope(|scope| {
        let reader = builder.spawn_scoped(scope, read).map_err(|_| NotUnderstood)?;
        reader.join().map_err(|_| NotUnderstood)
    })
}

/// The script's commands, and the text of its here-documents.
pub(crate) fn program(source: &str) -> Understood<(ast::Program, String)> {
    let (source, documents) = without_documents(source)?;
    source.bytes().try_fold(0, |open: usize, byte| match byte {
        b'(' | b'{' if open == MOST_OPEN_BRACKETS => Err(NotUnderstood),
        b'(' | b'{' => Ok(open + 1),
        b')' | b'}' => Ok(open.saturating_sub(1)),
        _ => Ok(open),
    })?;
    let tokens = brush_parser::uncached_tokenize_str(&source, &options().tokenizer_options());
    let tokens = disambiguated(tokens.map_err(|_| NotUnderstood)?);
    Ok((brush_parser::parse_tokens(&tokens, &options()).map_err(|_| NotUnderstood)?, documents))
}

pub(crate) fn word_of(part: &Part) -> Option<&ast::Word> {
    match part {
        Part::Word(word) | Part::AssignmentWord(_, word) => Some(word),
        Part::IoRedirect(_) | Part::ProcessSubstitution(..) => None,
    }
}

/// The conditions and bodies of a group, a loop or a choice.
pub(crate) fn lists_in(command: &CompoundCommand) -> Vec<&CompoundList> {
    match command {
        CompoundCommand::BraceGroup(group) => vec![&group.list],
        CompoundCommand::Subshell(subshell) => vec![&subshell.list],
        CompoundCommand::WhileClause(repeat) | CompoundCommand::UntilClause(repeat) => {
            vec![&repeat.0, &repeat.1.list]
        }
        CompoundCommand::IfClause(choice) => {
            let others = choice.elses.iter().flatten();
            let others = others.flat_map(|other| other.condition.iter().chain([&other.body]));
            [&choice.condition, &choice.then].into_iter().chain(others).collect()
        }
        CompoundCommand::CaseClause(choice) => {
            choice.cases.iter().filter_map(|case| case.cmd.as_ref()).collect()
        }
        CompoundCommand::ForClause(each) => vec![&each.body.list],
        CompoundCommand::ArithmeticForClause(each) => vec![&each.body.list],
        CompoundCommand::Arithmetic(_) | CompoundCommand::Coprocess(_) => Vec::new(),
    }
}

pub(super) fn word(written: &str) -> Understood<Vec<WordPieceWithSource>> {
    word::parse(written, &options()).map_err(|_| NotUnderstood)
}

/// As [`word()`], where a quote may be plain text.
pub(super) fn operand(written: &str) -> Understood<Vec<WordPieceWithSource>> {
    word::parse_heredoc(written, &options()).map_err(|_| NotUnderstood)
}

fn options() -> ParserOptions {
    ParserOptions { tilde_expansion_at_word_start: false, ..ParserOptions::default() }
}

/// The parser scrambles the expansions that follow a `<<` on its line, so it gets no here-document.
fn without_documents(source: &str) -> Understood<(String, String)> {
    let (mut code, mut documents, mut unclosed) = (Vec::new(), Vec::new(), 0_usize);
    let has_case = source.contains("esac");
    for (span, text) in script::spans(source.as_bytes()) {
        match span {
            Span::DocumentStart => {
                code.extend(b"</dev/null");
                unclosed += 1;
            }
            Span::Document { is_closed, .. } => {
                documents.extend(text);
                unclosed -= usize::from(is_closed);
            }
            // The parser would read its quotes.
            Span::InnerComment => {}
            Span::PatternEnd if has_case => code.extend([" ", PATTERN_END, " "].concat().bytes()),
            _ => code.extend(text),
        }
    }
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    (unclosed == 0).then(|| (text(&code), text(&documents))).ok_or(NotUnderstood)
}

/// Rewrites what the grammar misreads into what means the same.
fn disambiguated(tokens: Vec<Token>) -> Vec<Token> {
    let (mut clear, mut is_in_loop_head, mut is_in_test) = (Vec::<Token>::new(), false, false);
    for token in tokens {
        let operator = |text: &str| Token::Operator(text.to_owned(), token.location().clone());
        let word = |text: &str| Token::Word(text.to_owned(), token.location().clone());
        let touches = |last: &Token| last.location().end.index == token.location().start.index;
        match (clear.last().map_or("\n", Token::to_str), token.to_str()) {
            (_, "[[" | "]]") => is_in_test = token.to_str() == "[[",
            ("for", "(") => is_in_loop_head = true,
            (_, "do" | "{") => is_in_loop_head = false,
            _ => {}
        }
        let replacement = match (clear.last().map_or("\n", Token::to_str), token.to_str()) {
            (_, PATTERN_END) => vec![operator(")")],
            // Two subshells, and not arithmetic.
            ("(", "(") if !is_in_test && !clear.last().is_some_and(touches) => {
                vec![operator("\n"), operator("(")]
            }
            // Not a pattern.
            ("esac", ")") => vec![operator("\n"), operator(")")],
            (_, ";;") if is_in_loop_head => vec![operator(";"), operator(";")],
            ("\n" | ";" | "&&" | "||" | "|" | "(" | "{" | "then" | "else" | "do", "select") => {
                vec![word("for")]
            }
            // Too long for a file descriptor.
            (_, text) if text.len() > 9 && text.bytes().all(|byte| byte.is_ascii_digit()) => {
                vec![word(&format!("'{text}'"))]
            }
            _ => vec![token.clone()],
        };
        clear.extend(replacement);
    }
    clear
}
