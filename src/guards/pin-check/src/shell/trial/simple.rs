//! What simple commands, pipes and substitutions do in a trial.

use std::ops::Range;

use super::filters::filter;
use super::state::{Flow, Frame, Leave, Stop, Trial};
use crate::shell::condition;
use crate::shell::syntax::{Command, Form, Part, Simple, Word};
use crate::shell::value::{Cause, Status, Value};

const MOST_CALLS_DEEP: usize = 4;
/// The ways to say "none".
const NOTHING: [&str; 3] = ["", "0", "[]"];

impl<'a> Trial<'a> {
    pub(super) fn expand(&mut self, word: &'a Word) -> Result<Value, Stop> {
        let mut whole = Value::known("", None);
        for part in &word.parts {
            whole = whole.followed_by(match part {
                Part::Text(text) => Value::known(text, None),
                Part::Variable { name, fallback } => match (self.variable(name), fallback) {
                    (value, Some(fallback)) if value.text.as_deref() == Some("") => {
                        Value { cause: value.cause, ..self.expand(fallback)? }
                    }
                    (value, _) => value,
                },
                Part::Substitution(body) if self.holds_site(&body.span) => {
                    let (output, status) = self.capture(body).ok_or(Stop::Undecided)?;
                    self.state.last = status;
                    output
                }
                Part::Substitution(body) => {
                    let (output, status) = self.reread(body).unwrap_or_default();
                    self.state.substituted = status;
                    output
                }
                _ if !self.is_thorough() => Value::default(),
                Part::Process(body) if self.holds_site(&body.span) => {
                    self.capture(body).ok_or(Stop::Undecided)?.0
                }
                Part::List(items) => self.expand(items)?,
                Part::Count(name) => match self.variable(name) {
                    Value { text: Some(text), cause } if text.is_empty() => {
                        Value::known("0", cause)
                    }
                    value => Value { text: None, ..value },
                },
                Part::Process(_) | Part::Folder(_) | Part::Unknown => Value::default(),
            });
        }
        Ok(whole)
    }

    fn variable(&self, name: &str) -> Value {
        match name {
            "?" => self.state.last.as_value(),
            _ => {
                let array = name
                    .strip_suffix("[@]")
                    .or(name.strip_suffix("[*]"))
                    .filter(|_| self.is_thorough());
                self.state.variables.get(array.unwrap_or(name)).cloned().unwrap_or_default()
            }
        }
    }

    fn written(&self, word: &Word) -> &'a str {
        self.site.text_of(&word.span).trim_matches(['"', '\''])
    }

    fn note_files(&mut self, writer: &Simple) {
        let copies = writer.unwrapped().iter().skip(1).filter(|_| writer.program() == Some("tee"));
        for file in copies.chain(&writer.output) {
            let name = self.written(file);
            if self.is_thorough() && !name.starts_with('-') {
                self.state.emptied.push(name.to_owned());
            }
        }
    }

    /// What filters make of the empty answer later on, as in `echo "$empty" | awk …` or `grep x log`.
    pub(super) fn reread(&self, command: &Command) -> Option<(Value, Status)> {
        let work = command.only_work().filter(|_| !self.is_seeking)?;
        let first = work.first_simple()?;
        let mut stages =
            if let Form::Pipe(all) = &work.form { &all[..] } else { std::slice::from_ref(work) };
        let empty = Value::known("", Some(Cause::Output));
        let is_empty =
            |word: &Word| word.variables().next().is_some_and(|name| self.variable(name) == empty);
        let is_emptied =
            |word: &Word| self.state.emptied.iter().any(|file| file == self.written(word));
        let is_echoed = matches!(first.name()?, "echo" | "printf");
        if is_echoed && stages.len() > 1 && is_empty(first.words.last()?) {
            stages = &stages[1..];
        } else if !first.input.iter().any(is_empty) && !first.all_words().any(is_emptied) {
            return None;
        }
        let (output, mut status) = filter(empty, stages, self.is_thorough());
        let (last, others) = stages.split_last()?;
        if self.state.options.pipefail
            && last.simple().is_some()
            && others.iter().any(|stage| stage.calls("grep"))
        {
            status.code = Some(1);
        }
        // `echo` adds a line break, which a count would see.
        let is_known = output
            .text
            .as_ref()
            .is_some_and(|text| text.is_empty() || !is_echoed || !last.calls("wc"));
        is_known.then_some((output, Status { cause: Some(Cause::Output), ..status }))
    }

    /// The output and the status of a command that starts with the site.
    pub(super) fn capture(&mut self, command: &'a Command) -> Option<(Value, Status)> {
        match &command.form {
            Form::Simple(simple) if std::ptr::eq(simple, self.site.command) => {
                self.is_seeking = false;
                self.note_files(simple);
                // A function that wraps the query may lose the status itself.
                match self.site.function_body().and_then(Command::only_work) {
                    Some(work)
                        if matches!(work.form, Form::Pipe(_))
                            || work.chained().is_some_and(ends_in_chatter) =>
                    {
                        self.capture(work)
                    }
                    _ => Some(self.failing(simple)),
                }
            }
            Form::Simple(simple) if !self.is_seeking => Some(self.failing(simple)),
            Form::Block(all) if all.len() == 1 => self.capture(&all[0]),
            Form::Subshell(inner) => self.capture(inner),
            Form::Pipe(stages) => {
                let (mut input, first) = self.capture(stages.first()?)?;
                // A filter is taken to drop an error message.
                input.text.get_or_insert_default();
                self.state.variables.insert("PIPESTATUS[0]".to_owned(), first.as_value());
                let (output, last) = filter(input, &stages[1..], self.is_thorough());
                stages[1..]
                    .iter()
                    .filter_map(Command::simple)
                    .for_each(|stage| self.note_files(stage));
                if let Some(last) = stages.last().filter(|it| self.is_thorough() && repeats(it)) {
                    self.skip_loop(last);
                }
                let keeps_first = self.state.options.pipefail && last.succeeded() != Some(false);
                Some((
                    output,
                    if keeps_first && first.succeeded() == Some(false) { first } else { last },
                ))
            }
            Form::Chain(both, on_success) => {
                let (output, status) = self.capture(&both[0])?;
                if status.succeeded()? != *on_success {
                    return Some((output, status));
                }
                let Form::Simple(next) = &both[1].form else { return None };
                let printed = match (next.name()?, &next.words[1..]) {
                    ("true" | ":", _) | ("echo", []) => return Some((output, Status::SUCCESS)),
                    ("echo" | "printf", [.., last]) => {
                        last.literal().map(|text| if text == "-n" { "" } else { text })?
                    }
                    _ => return None,
                };
                // `|| echo 0` and `|| echo []` say "none" too. Any other word marks the failure.
                let cause = if NOTHING.contains(&printed) { Cause::Output } else { Cause::Status };
                Some((
                    Value { cause: Some(cause), ..output.followed_by(Value::known(printed, None)) },
                    Status::SUCCESS,
                ))
            }
            _ => None,
        }
    }

    fn failing(&self, simple: &Simple) -> (Value, Status) {
        let text = (!simple.merges_stderr).then(|| self.goal.prints.to_owned());
        (
            Value { text, cause: Some(Cause::Output) },
            Status { code: Some(self.failure), cause: Some(Cause::Status) },
        )
    }

    pub(super) fn pipe(&mut self, stages: &'a [Command], frame: Frame<'a>) -> Flow {
        let only_talks = |stage: &Command| stage.first_simple().is_some_and(Simple::is_chatter);
        match frame.cause {
            Some(_) if stages.iter().all(only_talks) => self.run(&stages[0], frame),
            Some(_) => Err(Stop::Undecided),
            None => Ok(Status::default()),
        }
    }

    pub(super) fn simple(
        &mut self,
        simple: &'a Simple,
        span: &'a Range<usize>,
        frame: Frame<'a>,
    ) -> Flow {
        if self.is_seeking && std::ptr::eq(simple, self.site.command) {
            self.is_seeking = false;
            self.note_files(simple);
            let (_, status) = self.failing(simple);
            self.state.variables.insert("PIPESTATUS[0]".to_owned(), status.as_value());
            return Ok(status);
        }
        let was_seeking = self.is_seeking;
        let mut status = Status::SUCCESS;
        for (name, word) in &simple.assignments {
            let mut value = self.expand(word)?;
            if !word.substitutions().is_empty() {
                status = if was_seeking {
                    self.state.last
                } else {
                    std::mem::take(&mut self.state.substituted)
                };
            }
            let held_output = self.variable(name).cause == Some(Cause::Output);
            match (frame.cause, &value.text) {
                (Some(_), None) => return Err(Stop::Undecided),
                // `x=$(…) || x=""` is as empty as before, and so is `|| x=0`.
                (Some(_), Some(text))
                    if text.is_empty() || held_output && NOTHING.contains(&&**text) =>
                {
                    value.cause = Some(Cause::Output)
                }
                (Some(cause), Some(_)) => {
                    value.cause = value.cause.or(Some(cause.min(Cause::Status)))
                }
                (None, _) => {}
            }
            self.state.variables.insert(name.clone(), value);
        }
        let words =
            simple.words.iter().map(|word| self.expand(word)).collect::<Result<Vec<_>, _>>()?;
        if let Some(input) = &simple.input
            && self.is_thorough()
            && fills_array(simple)
        {
            let array = simple
                .arguments()
                .last()
                .filter(|name| !name.starts_with('-'))
                .unwrap_or("MAPFILE");
            let lines = self.expand(input)?;
            self.state.variables.insert(array.to_owned(), lines);
            return Ok(Status::SUCCESS);
        }
        if let Some(file) = &simple.output {
            let name = self.written(file);
            self.state.emptied.retain(|emptied| emptied != name);
            if ci_guards_ci::github::reaches_later_steps(name) {
                let is_empty = |word: &&Value| {
                    word.text.as_ref().is_some_and(|text| text.is_empty() || text.ends_with('='))
                };
                let cause = words.iter().find(is_empty).and_then(|word| word.cause);
                self.note_branching([None, None], span, cause);
            }
        }
        match simple.name() {
            _ if self.is_seeking => Err(Stop::Undecided),
            _ if words.is_empty() => Ok(status),
            _ if simple.is_declaration() => Ok(Status::SUCCESS),
            Some(name) if simple.is_test() => Ok(self.test(name, words, span, frame)),
            Some(name) => self.named(name, &words[1..], simple, span, frame),
            None if frame.cause.is_some() => Err(Stop::Undecided),
            None => Ok(Status::default()),
        }
    }

    fn test(
        &mut self,
        bracket: &str,
        mut words: Vec<Value>,
        span: &Range<usize>,
        frame: Frame,
    ) -> Status {
        words.truncate(words.len() - usize::from(bracket != "test"));
        let mut words = words.split_off(1.min(words.len()));
        if words.len() > 200 {
            return Status::default();
        }
        for word in words.iter_mut().filter(|_| bracket == "((") {
            if let Some(name) = word
                .text
                .as_deref()
                .filter(|text| text.starts_with(|c: char| c.is_alphabetic() || c == '_'))
            {
                *word = self.variable(name);
            }
        }
        self.note_comparison(&words, span, frame);
        if let [negation @ .., operator, _] = &words[..]
            && negation.len() < 2
            && operator.text.as_deref() == Some("-s")
            && self.state.emptied.iter().any(|file| self.site.text_of(span).contains(file))
        {
            return Status::of(Some(!negation.is_empty()), Some(Cause::Output));
        }
        if let [number, rest @ ..] = &mut words[..]
            && self.is_thorough()
            && *number == Value::known("", Some(Cause::Output))
            && (bracket == "(("
                || matches!(rest, [Value { text: Some(operator), .. }, _] if operator.len() == "-eq".len()))
        {
            // As a number, no text is 0 to the shell's own tests, and an error to `[`.
            match bracket {
                "[[" | "((" => number.text = Some("0".to_owned()),
                _ => return Status::of(Some(false), number.cause),
            }
        }
        condition::evaluate(&words, bracket == "((")
    }

    fn named(
        &mut self,
        name: &str,
        arguments: &[Value],
        simple: &'a Simple,
        span: &'a Range<usize>,
        frame: Frame<'a>,
    ) -> Flow {
        let given = arguments
            .first()
            .map_or(self.state.last, |code| Status { code: code.number(), cause: code.cause });
        if frame.cause.is_some() {
            for part in simple.words.iter().flat_map(|word| &word.parts) {
                if let Part::Text(text) = part
                    && self.state.said.len() < 4096
                {
                    self.state.said.push_str(&(text.to_lowercase() + " "));
                }
            }
        }
        if matches!(name, "exit" | "return")
            && !arguments.is_empty()
            && given.cause == Some(Cause::Output)
        {
            // As in `exit $errors`, which is a check of its own.
            self.state.bypassed.get_or_insert((span.clone(), Cause::Output));
        }
        match name {
            "exit" => Err(self.leave(Leave::Exit, given, span, frame)),
            "return" => Err(self.leave(Leave::Return, given, span, frame)),
            "break" => Err(self.leave(Leave::Break, Status::SUCCESS, span, frame)),
            "continue" => Err(self.leave(Leave::Continue, Status::SUCCESS, span, frame)),
            "false" => Ok(Status::of(Some(false), None)),
            "set" => {
                self.state.options.apply(simple.words[1..].iter().map(Word::literal));
                Ok(Status::SUCCESS)
            }
            "read" | "mapfile" | "readarray" | "unset" => {
                arguments
                    .iter()
                    .filter_map(|word| word.text.as_ref())
                    .for_each(|name| drop(self.state.variables.remove(name)));
                Ok(Status::default())
            }
            _ if self.site.functions.contains_key(name) => {
                self.call(simple, arguments, span, frame)
            }
            _ if simple.is_chatter() => Ok(Status::SUCCESS),
            _ if frame.cause.is_some() => Err(Stop::Undecided),
            _ => Ok(Status::default()),
        }
    }

    fn call(
        &mut self,
        simple: &Simple,
        arguments: &[Value],
        span: &'a Range<usize>,
        frame: Frame<'a>,
    ) -> Flow {
        let (_, body) =
            simple.name().and_then(|name| self.site.functions.get(name)).ok_or(Stop::Undecided)?;
        let (outermost, depth) = frame.call.unwrap_or((span, 0));
        let is_concerned =
            frame.cause.is_some() || arguments.iter().any(|argument| argument.cause.is_some());
        if !is_concerned {
            body.any_simple(&mut |simple| {
                simple
                    .assignments
                    .iter()
                    .for_each(|(name, _)| drop(self.state.variables.remove(name)));
                false
            });
            return Ok(Status::default());
        }
        if depth == MOST_CALLS_DEEP {
            return Err(Stop::Undecided);
        }
        let positional = |index: usize| (index + 1).to_string();
        self.state.variables.extend(
            arguments.iter().enumerate().map(|(index, value)| (positional(index), value.clone())),
        );
        let flow = self.run(body, Frame { call: Some((outermost, depth + 1)), ..frame });
        (0..arguments.len())
            .for_each(|index| drop(self.state.variables.remove(&positional(index))));
        match flow {
            Err(Stop::Left(Leave::Return, status)) => Ok(status),
            // A logging function does not affect the result, however complex it is.
            Err(Stop::Undecided)
                if (simple.is_chatter() || !body.works()) && !body.calls("exit") =>
            {
                Ok(Status::SUCCESS)
            }
            flow => flow,
        }
    }
}

/// Whether it works once for each line of its input.
fn repeats(stage: &Command) -> bool {
    matches!(stage.form, Form::Loop { .. }) || stage.simple().is_some_and(Simple::accepts_nothing)
}

fn fills_array(simple: &Simple) -> bool {
    match simple.name() {
        Some("read") => simple.arguments().any(|flag| flag.starts_with('-') && flag.ends_with('a')),
        name => matches!(name, Some("mapfile" | "readarray")),
    }
}

fn ends_in_chatter(chain: Vec<&Simple>) -> bool {
    chain.last().is_some_and(|last| last.is_chatter())
}
