//! What simple commands, pipes and substitutions do in a trial.

use std::ops::Range;

use super::dependence::PIPE_STATUS;
use super::filters::filter;
use super::state::{Flow, Frame, Leave, Stop, Trial};
use crate::shell::condition::{self, joint};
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
                    (self.state.last, self.state.substituted) = (status, status);
                    output
                }
                Part::Substitution(body) if self.asks_again(body) => {
                    let (output, status) = self.capture(body).unwrap_or_default();
                    self.state.substituted = status;
                    output
                }
                Part::Substitution(body) => {
                    let (output, status) = self.reread(body).unwrap_or_default();
                    let cause = status.cause.or_else(|| self.dependence(&body.span));
                    self.state.substituted = Status { cause, ..status };
                    output
                }
                _ if !self.is_thorough() => Value::default(),
                Part::Process(body) if self.holds_site(&body.span) => {
                    self.capture(body).ok_or(Stop::Undecided)?.0
                }
                Part::List(items) => self.expand(items)?,
                Part::Count(name) => {
                    let Value { text, cause } = self.variable(name);
                    Value { text: text.filter(String::is_empty).map(|_| "0".to_owned()), cause }
                }
                Part::Process(_) | Part::Folder(_) | Part::Unknown => Value::default(),
            });
        }
        let is_unknown = whole.text.is_none();
        whole.cause = whole.cause.or_else(|| self.dependence(&word.span).filter(|_| is_unknown));
        Ok(whole)
    }

    /// What has failed once is taken to fail in the next few statements too.
    fn asks_again(&self, body: &Command) -> bool {
        let verb = |it: &Simple| it.words.iter().take(2).map(Word::sketch).collect::<Vec<_>>();
        let is_query = self.is_thorough() && !self.follows_status() && !self.is_seeking;
        is_query
            && body.first_simple().map(verb) == Some(verb(self.site.command))
            && self.site.later().iter().take(4).any(|next| next.holds(body))
    }

    fn variable(&self, name: &str) -> Value {
        let array = name.strip_suffix("[@]").or(name.strip_suffix("[*]"));
        match array.filter(|_| self.is_thorough()).unwrap_or(name) {
            "?" => self.state.last.as_value(),
            name => self.state.variables.get(name).cloned().unwrap_or_default(),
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
                self.state.written.push(name.to_owned());
            }
        }
    }

    /// What filters make of the empty answer later on, as in `echo "$empty" | awk …` or `grep x log`.
    pub(super) fn reread(&self, command: &Command) -> Option<(Value, Status)> {
        let work = command.only_work().filter(|_| !self.is_seeking && !self.follows_status())?;
        let first = work.first_simple().filter(|it| !it.is_test())?;
        let mut stages =
            if let Form::Pipe(all) = &work.form { &all[..] } else { std::slice::from_ref(work) };
        let empty = Value::known("", Some(Cause::Output));
        let is_empty =
            |word: &Word| word.variables().next().is_some_and(|name| self.variable(name) == empty);
        let is_emptied =
            |word: &Word| self.state.written.iter().any(|file| file == self.written(word));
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
        let is_known = output.text.as_ref()?.is_empty() || !is_echoed || !last.calls("wc");
        is_known.then_some((output, Status { cause: Some(Cause::Output), ..status }))
    }

    /// The output and the status of a command that starts with the site.
    pub(super) fn capture(&mut self, command: &'a Command) -> Option<(Value, Status)> {
        match &command.form {
            Form::Simple(simple) if std::ptr::eq(simple, self.site.command) => {
                self.is_seeking = false;
                self.note_files(simple);
                // A function that wraps the query may lose the status itself.
                let work = self.site.function_body().and_then(Command::only_work);
                let work = work.filter(|it| matches!(it.form, Form::Pipe(_) | Form::Chain(..)));
                work.and_then(|it| self.capture(it)).or(Some(self.failing(simple)))
            }
            Form::Simple(simple) if !self.is_seeking => Some(self.failing(simple)),
            Form::Block(all) if all.len() == 1 => self.capture(&all[0]),
            Form::Subshell(inner) => self.capture(inner),
            Form::Pipe(stages) => {
                let at = stages.iter().position(|stage| self.holds_site(&stage.span));
                let stages = &stages[at.filter(|_| self.is_thorough()).unwrap_or(0)..];
                let (mut input, first) = self.capture(stages.first()?)?;
                // A filter is taken to drop an error message.
                input.text = input.text.or(self.goal.prints.map(|_| String::new()));
                self.state.variables.insert(PIPE_STATUS.to_owned(), first.as_value());
                let (output, last) = filter(input, &stages[1..], self.is_thorough());
                stages.iter().filter_map(Command::simple).for_each(|it| self.note_files(it));
                if let Some(last) = stages[1..].last().filter(|it| repeats(it)) {
                    self.note_branching([None, Some(last)], &last.span, Some(Cause::Output));
                }
                let is_seen = self.state.options.pipefail && last.succeeded() != Some(false);
                let keeps_first = is_seen && first.succeeded() == Some(false) || stages.len() == 1;
                Some((output, if keeps_first { first } else { last }))
            }
            Form::Chain(both, on_success) if !self.holds_site(&both[1].span) => {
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
                let output = output.followed_by(Value::known(printed, None));
                Some((Value { cause: Some(cause), ..output }, Status::SUCCESS))
            }
            _ if self.is_thorough() && self.is_seeking && command.simple().is_none() => {
                let Ok(status) = self.subshell(command, Frame::default()) else { return None };
                Some((self.failing(self.site.command).0, status))
            }
            _ => None,
        }
    }

    fn failing(&self, simple: &Simple) -> (Value, Status) {
        let text = self.goal.prints.filter(|_| !simple.merges_stderr).map(str::to_owned);
        let status = Status { code: Some(self.failure), cause: Some(Cause::Status) };
        (Value { text, cause: Some(Cause::Output) }, status)
    }

    pub(super) fn pipe(&mut self, all: &'a [Command], frame: Frame<'a>) -> Flow {
        let is_aside = all.iter().all(|it| it.first_simple().is_some_and(self.goal.is_aside));
        let readers = all.iter().filter(|stage| !stage.calls("tee"));
        let cause = readers.filter_map(|stage| self.dependence(&stage.span)).min();
        let mut stages = all.iter().filter_map(Command::simple);
        self.state.is_recorded |=
            joint(frame.cause, cause) == Some(Cause::Status) && stages.any(Simple::records);
        match frame.cause {
            Some(_) if is_aside => self.run(&all[0], frame),
            Some(_) => Err(Stop::Undecided),
            None => Ok(Status::of(None, cause.filter(|_| frame.is_tested || !is_aside))),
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
            self.state.variables.insert(PIPE_STATUS.to_owned(), status.as_value());
            return Ok(status);
        }
        let mut status = Status::SUCCESS;
        for (name, word) in &simple.assignments {
            let mut value = self.expand(word)?;
            if !word.substitutions().is_empty() {
                status = std::mem::take(&mut self.state.substituted);
            }
            let (name, index) = name.split_once('[').unwrap_or((name, ""));
            let held = self.variable(name).cause;
            // What is added to a list or a text leaves the rest of it there.
            if !index.is_empty() || matches!(word.parts.last(), Some(Part::Unknown)) {
                value = Value { text: None, cause: value.cause.or(held) };
            }
            let held_output = held == Some(Cause::Output);
            let may_fall_back = !self.is_thorough() || !word.substitutions().is_empty();
            match (frame.cause, &value.text) {
                (Some(_), None) if may_fall_back => return Err(Stop::Undecided),
                // `x=$(…) || x=""` is as empty as before, and so is `|| x=0`.
                (Some(_), Some(text))
                    if text.is_empty() || held_output && NOTHING.contains(&&**text) =>
                {
                    value.cause = Some(Cause::Output)
                }
                (Some(cause), _) => value.cause = value.cause.or(Some(cause.min(Cause::Status))),
                (None, _) => {}
            }
            self.state.variables.insert(name.to_owned(), value);
        }
        let words =
            simple.words.iter().map(|word| self.expand(word)).collect::<Result<Vec<_>, _>>()?;
        if let Some(input) = &simple.input
            && self.is_thorough()
            && fills_array(simple)
        {
            let named = simple.arguments().last().filter(|name| !name.starts_with('-'));
            let lines = self.expand(input)?;
            self.state.variables.insert(named.unwrap_or("MAPFILE").to_owned(), lines);
            return Ok(Status::SUCCESS);
        }
        let cause = words.iter().filter_map(|word| word.cause).chain(frame.cause).min();
        // A function may print its status for its caller.
        let is_answer = matches!(&words[..], [_, word] if word.cause == Some(Cause::Status));
        self.state.is_recorded |= cause.is_some() && (simple.records() || simple.has_word("kill"))
            || is_answer && simple.is_chatter() && !self.site.ends_the_script();
        if simple.accepts_nothing() && words.contains(&Value::known("", Some(Cause::Output))) {
            self.note_branching([None, None], span, Some(Cause::Output));
        }
        if let Some(file) = &simple.output {
            let name = self.written(file);
            self.state.written.retain(|emptied| emptied != name);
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
            None => self.named("", &words[1..], simple, span, frame),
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
        let is_name = |text: &&str| text.starts_with(|c: char| c.is_alphabetic() || c == '_');
        for word in words.iter_mut().filter(|_| bracket == "((") {
            if let Some(name) = word.text.as_deref().filter(is_name) {
                *word = self.variable(name);
            }
        }
        self.note_comparison(&words, span, frame);
        if let [negation @ .., operator, _] = &words[..]
            && negation.len() < 2
            && operator.text.as_deref() == Some("-s")
            && !self.follows_status()
            && self.state.written.iter().any(|file| self.site.text_of(span).contains(file))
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
        let status = condition::evaluate(&words, bracket == "((");
        let unknown = self.dependence(span).filter(|_| status.code.is_none());
        Status { cause: status.cause.or(unknown), ..status }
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
        if frame.cause.is_some() && self.state.said.len() < 4096 {
            self.state.said.extend(simple.words.iter().map(|it| it.sketch().to_lowercase() + " "));
        }
        let leaves_with = matches!(name, "exit" | "return") && !arguments.is_empty();
        if leaves_with && given.cause == Some(Cause::Output) {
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
                let value = Value { text: None, cause: self.dependence(span) };
                let names = arguments.iter().filter_map(|word| word.text.clone());
                self.state.variables.extend(names.map(|name| (name, value.clone())));
                Ok(Status::default())
            }
            // It has the status of the last job that it is given.
            "wait" if self.follows_status() => {
                let job = arguments.last().filter(|_| !self.site.text_of(span).contains("[@]"));
                let is_any = simple.has_word("-n") || self.site.script_text().contains("jobs -");
                let cause = frame.cause.or(is_any.then_some(Cause::Status));
                let status =
                    |job: &Value| Status { code: job.number(), cause: job.cause.or(cause) };
                Ok(job.map_or(Status::SUCCESS, status))
            }
            _ if self.site.functions.contains_key(name) => {
                self.call(simple, arguments, span, frame)
            }
            _ if simple.is_chatter() => Ok(Status::SUCCESS),
            _ if (self.goal.is_aside)(simple) && !frame.is_tested => Ok(Status::SUCCESS),
            _ if frame.cause.is_some() && !(self.goal.is_aside)(simple) => Err(Stop::Undecided),
            _ => Ok(Status::of(None, self.dependence(span))),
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
        if depth == MOST_CALLS_DEEP {
            return Err(Stop::Undecided);
        }
        let is_concerned = frame.cause.is_some()
            || self.follows_status()
            || arguments.iter().any(|argument| argument.cause.is_some());
        if !is_concerned {
            body.any_simple(&mut |it| {
                self.state
                    .variables
                    .retain(|name, _| it.assignments.iter().all(|set| set.0 != *name));
                false
            });
            return Ok(Status::default());
        }
        let positional = |index: usize| (index + 1).to_string();
        self.state.variables.extend(
            arguments.iter().enumerate().map(|(index, value)| (positional(index), value.clone())),
        );
        let flow = self.run(body, Frame { call: Some((outermost, depth + 1)), ..frame });
        (0..arguments.len())
            .for_each(|index| drop(self.state.variables.remove(&positional(index))));
        let only_logs = simple.is_chatter() || !body.works() && !self.follows_status();
        match flow {
            Err(Stop::Left(Leave::Return, status)) => Ok(status),
            // A logging function does not affect the result, however complex it is.
            Err(Stop::Undecided) if only_logs && !body.calls("exit") => Ok(Status::SUCCESS),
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
