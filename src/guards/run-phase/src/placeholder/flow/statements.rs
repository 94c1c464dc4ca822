//! Follows an item through a script's lists, loops, assignments and redirections.

use brush_parser::ast::{
    Assignment, AssignmentName, AssignmentValue, Command, CommandPrefixOrSuffixItem as Part,
    CompoundCommand, CompoundList, IoFileRedirectKind, IoFileRedirectTarget, IoRedirect,
    RedirectList, SimpleCommand, SubshellCommand, Word,
};

use super::syntax::{NotUnderstood, Understood, lists_in, word_of};
use super::{Flow, PARAMETERS, file_key};
use crate::placeholder::programs::{COPY, DERIVED, holds_item, identifiers};

const DECLARERS: [&str; 7] =
    ["declare", "typeset", "export", "readonly", "local", "unset", "unsetenv"];
const COMPARISONS: [&str; 6] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];

fn listed(redirects: &Option<RedirectList>) -> Vec<&IoRedirect> {
    redirects.iter().flat_map(|list| &list.0).collect()
}

fn is_input(kind: &IoFileRedirectKind) -> bool {
    matches!(kind, IoFileRedirectKind::Read | IoFileRedirectKind::DuplicateInput)
}

impl Flow {
    pub(super) fn lists<'a>(
        &mut self,
        lists: impl IntoIterator<Item = &'a CompoundList>,
        is_fed: bool,
    ) -> Understood<bool> {
        lists.into_iter().try_fold(false, |prints, list| Ok(prints | self.list(list, is_fed)?))
    }

    fn list(&mut self, list: &CompoundList, is_fed: bool) -> Understood<bool> {
        let mut prints = false;
        for (_, pipeline) in list.0.iter().flat_map(|item| &item.0) {
            let pass = |prints, command| self.statement(command, prints || is_fed);
            prints |= pipeline.seq.iter().try_fold(false, pass)?;
        }
        Ok(prints)
    }

    fn statement(&mut self, command: &Command, is_fed: bool) -> Understood<bool> {
        match command {
            Command::Simple(command) => self.simple(command, is_fed),
            Command::Compound(body, redirects) => self.redirected(body, redirects, is_fed),
            Command::Function(function) => {
                self.functions.insert(function.fname.value.clone());
                let body = &function.body;
                let prints = self.redirected(&body.0, &body.1, self.feeds_function)?;
                self.function_prints |= prints;
                Ok(false)
            }
            Command::ExtendedTest(test, redirects) => {
                let is_fed = self.inputs(&listed(redirects), is_fed)?;
                self.test(&test.expr.to_string(), &COMPARISONS, is_fed)?;
                self.outputs(&listed(redirects), false)?;
                Ok(false)
            }
        }
    }

    fn redirected(
        &mut self,
        body: &CompoundCommand,
        redirects: &Option<RedirectList>,
        is_fed: bool,
    ) -> Understood<bool> {
        let is_fed = self.inputs(&listed(redirects), is_fed)?;
        let prints = self.compound(body, is_fed)?;
        self.outputs(&listed(redirects), prints)?;
        Ok(prints)
    }

    fn compound(&mut self, command: &CompoundCommand, is_fed: bool) -> Understood<bool> {
        let mut prints = false;
        match command {
            CompoundCommand::BraceGroup(_)
            | CompoundCommand::Subshell(_)
            | CompoundCommand::WhileClause(_)
            | CompoundCommand::UntilClause(_)
            | CompoundCommand::IfClause(_) => {}
            CompoundCommand::CaseClause(choice) => {
                let patterns = choice.cases.iter().flat_map(|case| &case.patterns);
                for word in patterns.chain([&choice.value]) {
                    prints |= holds_item(&self.word(&word.value, true, is_fed)?);
                }
            }
            CompoundCommand::ForClause(each) => {
                // A loop without a list takes the parameters.
                if each.values.is_none() && self.holds(PARAMETERS) {
                    self.assign(&each.variable_name);
                }
                for word in each.values.iter().flatten() {
                    let value = self.word(&word.value, false, is_fed)?;
                    self.store(&each.variable_name, &value);
                }
            }
            CompoundCommand::ArithmeticForClause(each) => {
                let mut head =
                    [&each.initializer, &each.condition, &each.updater].into_iter().flatten();
                self.exposure.is_code |= head.any(|part| self.mentions(&part.value));
            }
            CompoundCommand::Arithmetic(arithmetic) => {
                self.exposure.is_code |= self.mentions(&arithmetic.expr.value);
            }
            // Any later command may read what it prints.
            CompoundCommand::Coprocess(coprocess) => {
                let prints = self.statement(&coprocess.body, is_fed)?;
                self.exposure.is_code |= prints;
            }
        }
        Ok(prints | self.lists(lists_in(command), is_fed)?)
    }

    fn simple(&mut self, command: &SimpleCommand, is_fed: bool) -> Understood<bool> {
        let before = command.prefix.as_ref().map_or(&[][..], |prefix| &prefix.0);
        let after = command.suffix.as_ref().map_or(&[][..], |suffix| &suffix.0);
        let redirects = Vec::from_iter(before.iter().chain(after).filter_map(|part| match part {
            Part::IoRedirect(redirect) => Some(redirect),
            _ => None,
        }));
        let is_fed = self.inputs(&redirects, is_fed)?;
        for part in before {
            if let Part::AssignmentWord(assignment, _) = part {
                let holds = self.assignment(assignment, is_fed)?;
                self.is_exported |= holds && command.word_or_name.is_some();
            }
        }
        let arguments = Vec::from_iter(after.iter().filter_map(word_of).map(|word| &*word.value));
        let is_plain = before.is_empty()
            && !after.iter().any(|part| matches!(part, Part::ProcessSubstitution(..)));
        let (prints, takes_all) = match &command.word_or_name {
            None => (is_fed && !redirects.is_empty(), false),
            // The parser takes a negated subshell for a wildcard.
            Some(name) if name.value.starts_with("!(") => {
                (self.statements(&name.value[1..], is_fed)?, false)
            }
            Some(name) if is_plain && DECLARERS.contains(&&*name.value) => {
                self.declaration(after, is_fed)?;
                let mentions = arguments.iter().any(|word| self.mentions(word));
                self.is_exported |= name.value != "local" && mentions;
                (false, false)
            }
            Some(name) if is_plain && name.value == "[" && arguments.last() == Some(&"]") => {
                self.test(&arguments.join(" "), &[], is_fed)?;
                (false, false)
            }
            Some(name) => {
                let (values, written) = self.words(name, after, is_fed)?;
                // `exec >…` takes the output of every later command.
                (self.command(&values, &written, is_fed), values == ["exec"])
            }
        };
        self.outputs(&redirects, prints || takes_all)?;
        Ok(prints)
    }

    /// The values of a command's words, and how they are written.
    fn words<'a>(
        &mut self,
        name: &'a Word,
        after: &'a [Part],
        is_fed: bool,
    ) -> Understood<(Vec<String>, Vec<&'a str>)> {
        // The parser takes `a[ n ]=1` for a command.
        let array = name.value.split_once('[').map(|(array, _)| array);
        if array.is_some_and(|array| identifiers(array).next() == Some(array)) {
            return Err(NotUnderstood);
        }
        let (mut values, mut written) = (vec![self.argument(name, is_fed)?], vec![&*name.value]);
        let mut end = None;
        for part in after {
            if let Some(word) = word_of(part) {
                values.push(self.argument(word, is_fed)?);
                written.push(&word.value);
                end = word.loc.as_ref().map(|place| place.end.index);
            } else if let Part::ProcessSubstitution(_, subshell) = part {
                let pipe = self.pipe(subshell, is_fed)?;
                // As in `--file=<(…)`.
                let is_joined = end.is_some_and(|end| end + 1 == subshell.loc.start.index);
                match values.last_mut().filter(|_| is_joined) {
                    Some(last) => *last += &pipe,
                    None => values.push(pipe),
                }
            }
        }
        Ok((values, written))
    }

    fn argument(&mut self, word: &Word, is_fed: bool) -> Understood<String> {
        self.word(&word.value, false, is_fed).map(|value| self.as_file(word, value))
    }

    /// Marks the value of a word that names a file which may hold the item.
    fn as_file(&self, word: &Word, mut value: String) -> String {
        value.extend(self.files.contains(&file_key(&word.value)).then_some(COPY));
        value
    }

    /// The value of a process substitution.
    fn pipe(&mut self, subshell: &SubshellCommand, is_fed: bool) -> Understood<String> {
        Ok(if self.list(&subshell.list, is_fed)? { COPY.into() } else { "<()".to_owned() })
    }

    /// Returns whether the value may hold the item.
    fn assignment(&mut self, assignment: &Assignment, is_fed: bool) -> Understood<bool> {
        let mut value = String::new();
        match &assignment.value {
            AssignmentValue::Scalar(word) => value = self.word(&word.value, true, is_fed)?,
            AssignmentValue::Array(elements) => {
                for (index, element) in elements {
                    if let Some(index) = index {
                        value += &(self.word(&index.value, false, is_fed)? + "]=");
                    }
                    value += &self.word(&element.value, false, is_fed)?;
                }
                // In an array, `[…]=` is arithmetic.
                self.exposure.is_code |= value.contains("]=") && holds_item(&value);
            }
        }
        let name = match &assignment.name {
            AssignmentName::VariableName(name) => name,
            AssignmentName::ArrayElementName(name, index) => {
                self.exposure.is_code |= self.mentions(index);
                name
            }
        };
        self.store(name, &value);
        Ok(holds_item(&value))
    }

    fn store(&mut self, name: &str, value: &str) {
        self.keeps_part |= value.contains(DERIVED);
        if holds_item(value) {
            self.assign(name);
        }
    }

    fn declaration(&mut self, parts: &[Part], is_fed: bool) -> Understood<()> {
        for part in parts {
            if let Part::AssignmentWord(assignment, _) = part {
                self.assignment(assignment, is_fed)?;
            } else if let Part::Word(Word { value: word, .. }) = part {
                // `-i` and `-n` make the shell evaluate what is assigned later.
                let evaluates = word.starts_with('-') && word.contains(['i', 'n']);
                let holds = holds_item(&self.word(word, true, is_fed)?);
                self.exposure.is_code |= holds || evaluates && !self.variables.is_empty();
            }
        }
        Ok(())
    }

    /// `-v` evaluates its operand, and so does each of `arithmetic`.
    fn test(&mut self, written: &str, arithmetic: &[&str], is_fed: bool) -> Understood<()> {
        let evaluates =
            written.split_whitespace().any(|word| word == "-v" || arithmetic.contains(&word));
        self.exposure.is_code |= evaluates && self.mentions(written);
        self.word(written, true, is_fed).map(drop)
    }

    /// Returns whether the input may hold the item after these redirections.
    fn inputs(&mut self, redirects: &[&IoRedirect], mut is_fed: bool) -> Understood<bool> {
        for redirect in redirects {
            match redirect {
                IoRedirect::File(_, kind, target) if is_input(kind) => {
                    is_fed |= self.target(target, is_fed)?.contains(COPY);
                }
                IoRedirect::HereString(_, word) => {
                    is_fed |= holds_item(&self.word(&word.value, true, is_fed)?);
                }
                IoRedirect::HereDocument(..) => return Err(NotUnderstood),
                IoRedirect::File(..) | IoRedirect::OutputAndError(..) => {}
            }
        }
        Ok(is_fed)
    }

    fn outputs(&mut self, redirects: &[&IoRedirect], writes: bool) -> Understood<()> {
        for redirect in redirects {
            let file = match redirect {
                IoRedirect::OutputAndError(file, _) => file,
                IoRedirect::File(_, kind, target) if !is_input(kind) => match target {
                    IoFileRedirectTarget::Filename(file)
                    | IoFileRedirectTarget::Duplicate(file) => file,
                    _ => {
                        self.target(target, writes)?;
                        continue;
                    }
                },
                _ => continue,
            };
            self.word(&file.value, true, writes)?;
            let is_descriptor = file.value.chars().all(|c| c.is_ascii_digit() || c == '-');
            if writes && !is_descriptor {
                self.write_to(&file.value);
            }
        }
        Ok(())
    }

    fn target(&mut self, target: &IoFileRedirectTarget, is_fed: bool) -> Understood<String> {
        match target {
            IoFileRedirectTarget::Filename(file) | IoFileRedirectTarget::Duplicate(file) => {
                self.word(&file.value, true, is_fed).map(|value| self.as_file(file, value))
            }
            IoFileRedirectTarget::ProcessSubstitution(_, subshell) => self.pipe(subshell, is_fed),
            IoFileRedirectTarget::Fd(_) => Ok(String::new()),
        }
    }
}
