//! Walks a step's shell in order, into the functions and scripts that it calls, and shows each
//! command to the rules with the options that hold there.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};

use ci_guards_core::{QueryError, files, text};

use super::context::{Context, Shell};
use super::lower;
use super::options::{Options, is_shell, is_short_flag};
use super::paths::Paths;
use super::script::{Origin, Script, without_expressions};
use super::site::Site;
use super::syntax::{Command, Form, Part, Simple, Word};
use crate::entry::Entry;
use crate::finding::{Failure, Finding, Remarks, Spot, Unchecked};
use crate::settings::Settings;
use crate::source::{MOST_MIB, Source};
use crate::yaml::{Node, Scalar};

const MOST_CALLS_DEEP: usize = 16;
/// These start the command that is among their arguments, on a cluster or in a container.
pub(crate) const JOB_LAUNCHERS: [&str; 5] = ["srun", "sbatch", "mpirun", "mpiexec", "torchrun"];
const ENGINES: [&str; 4] = ["docker", "podman", "apptainer", "singularity"];

pub(crate) fn is_launcher(program: &str) -> bool {
    JOB_LAUNCHERS.contains(&program) || ENGINES.contains(&program)
}

pub(crate) struct ShellStep<'a> {
    /// One shell runs them all, in this order.
    pub(crate) lines: Vec<&'a Scalar<'a>>,
    /// The shell gets one dollar sign for `$$` or `\$`.
    pub(crate) escapes_dollars: bool,
    pub(crate) options: Options,
    pub(crate) folder: Option<&'a str>,
    /// Each `env` that applies, outermost first.
    pub(crate) environment: Vec<&'a Node<'a>>,
    /// The scalar is a script's path, not shell code.
    pub(crate) is_path: bool,
}

/// What looks at the commands.
#[derive(Clone, Copy)]
pub(crate) struct Inspector {
    /// Whether shell with this text is worth parsing.
    pub(crate) may_apply: fn(&str) -> bool,
    /// Whether it is, if the shell starts without `-e`.
    pub(crate) may_apply_without_errexit: fn(&str) -> bool,
    pub(crate) inspect: fn(&Site) -> Vec<Finding>,
}

/// The scripts that were followed, each with its options and working folder.
#[derive(Debug, Default)]
pub(crate) struct Visited(Mutex<HashSet<(PathBuf, Options, PathBuf)>>);

pub(crate) struct Follower<'a> {
    entry: &'a Entry,
    pipeline: &'a Source,
    inspector: Inspector,
    settings: &'a Settings,
    visited: &'a Visited,
    remarks: Remarks,
    paths: Option<Result<Paths, QueryError>>,
}

impl<'a> Follower<'a> {
    pub(crate) fn new(
        entry: &'a Entry,
        pipeline: &'a Source,
        inspector: Inspector,
        settings: &'a Settings,
        visited: &'a Visited,
    ) -> Self {
        Self {
            entry,
            pipeline,
            inspector,
            settings,
            visited,
            remarks: Remarks::default(),
            paths: None,
        }
    }

    pub(crate) fn finish(self) -> Remarks {
        self.remarks
    }

    pub(crate) fn follow(&mut self, step: &ShellStep) {
        let (mut text, mut scalars) = (String::new(), Vec::new());
        for line in &step.lines {
            text.extend((!text.is_empty()).then_some('\n'));
            scalars.push((text.len(), line.span.clone()));
            match step.escapes_dollars {
                true => text.push_str(&line.text.replace("$$", "$").replace("\\$", "$")),
                false => text.push_str(&line.text),
            }
        }
        if !step.is_path && !self.is_worth_parsing(&text, step.options) {
            return;
        }
        let Some(mut paths) = self.paths() else { return };
        let entries = step.environment.iter().flat_map(|env| env.entries());
        let plain = entries
            .filter_map(|(name, value)| Some((name.text.to_string(), value.text()?.to_owned())));
        paths.environment = Rc::new(plain.collect());
        let locate = |paths: &Paths, text: &str| {
            let parsed = lower::parse(&format!("\"{}\"", without_expressions(text.trim())));
            paths.locate(parsed.first_simple()?.words.first()?, None)
        };
        paths.working =
            step.folder.and_then(|folder| locate(&paths, folder)).unwrap_or(paths.working);
        if !step.is_path {
            let script = Script::new(text, Origin::Step(scalars));
            self.run(&Rc::new(script), step.options, paths, 0);
        } else if let Some(path) = locate(&paths, &text) {
            self.execute(&path, Some(step.options), &paths, 0);
        } else if let Some((_, span)) = scalars.pop() {
            self.unresolved(self.pipeline.spot(span), &text);
        }
    }

    /// Walks the entry itself, which is a script.
    pub(crate) fn follow_entry(&mut self, options: Options) {
        if let Some(paths) = self.paths() {
            self.execute(&self.entry.absolute, Some(options), &paths, 0);
        }
    }

    fn paths(&mut self) -> Option<Paths> {
        match self.paths.get_or_insert_with(|| Paths::of(self.entry)) {
            Ok(paths) => return Some(paths.clone()),
            Err(error) => {
                self.remarks.failures.push(Failure::unreadable(&error.asked, &error.said))
            }
        }
        None
    }

    fn unresolved(&mut self, spot: Spot, name: &str) {
        let why =
            format!("the script `{}` was not found in the repository", text::excerpt(name, 200));
        self.remarks.unchecked.push(Unchecked { spot, why });
    }

    /// The script that `word` names. One that cannot be found is listed as unchecked.
    fn script_named(&mut self, word: &Word, context: Context, paths: &Paths) -> Option<PathBuf> {
        let path = paths.locate(word, context.file()).or_else(|| paths.locate_by_end(word));
        let name =
            context.script.text.get(word.span.clone()).unwrap_or("").trim_matches(['"', '\'']);
        // These only set a shell up, and are never a repository's own.
        let is_set_up = ["/activate", "/env", "rc", "profile", "/os-release"]
            .iter()
            .any(|end| name.ends_with(end));
        if path.is_none() && !is_set_up && !name.starts_with('<') {
            self.unresolved(context.script.spot(word.span.clone(), self.pipeline), name);
        }
        path
    }

    fn is_worth_parsing(&self, text: &str, options: Options) -> bool {
        let may_call = |line: &str| {
            line.split(['&', ';', '|', '(']).any(|command| {
                let mut words = command.split_whitespace().filter(|word| !word.contains('='));
                words.clone().any(|word| word.contains(".sh") || is_shell(word))
                    || words.next().is_some_and(|first| {
                        first.starts_with("./") || ["source", ".", "exec"].contains(&first)
                    })
            })
        };
        (self.inspector.may_apply)(text)
            || !options.errexit && (self.inspector.may_apply_without_errexit)(text)
            || text.lines().any(may_call)
    }

    fn run(&mut self, script: &Rc<Script>, options: Options, paths: Paths, depth: usize) {
        let (functions, called, sourced) = Default::default();
        let mut shell = Shell { options, paths, functions, called, sourced };
        let context = Context::top_of(script, depth);
        self.walk(&script.root, context, &mut shell);
        // A function that nothing names may be picked by an argument.
        let called: HashSet<_> = shell.called.iter().map(|(name, ..)| name.clone()).collect();
        let own = shell
            .functions
            .iter()
            .filter(|(name, (home, _))| Rc::ptr_eq(home, script) && !called.contains(*name));
        for name in own.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.call(&name, context, &mut shell);
        }
    }

    fn walk<'c>(&mut self, command: &'c Command, context: Context<'c>, shell: &mut Shell) {
        let tested = Context { is_tested: true, ..context };
        let after = |condition: &Command| Context {
            is_opted_into: context.is_opted_into || condition.opts_in(),
            ..context
        };
        match &command.form {
            Form::Simple(simple) => {
                self.substitutions(command, context, shell);
                self.simple(simple, &command.span, context, shell);
            }
            Form::Function { name, body } => {
                drop(shell.functions.insert(name.clone(), (context.script.clone(), body.clone())))
            }
            Form::Chain(both, _) => {
                self.walk(&both[0], tested, shell);
                self.walk(&both[1], after(&both[0]), shell);
            }
            Form::If(parts) => {
                self.walk(&parts[0], tested, shell);
                parts[1..].iter().for_each(|branch| self.walk(branch, after(&parts[0]), shell));
            }
            Form::Not(inner) => self.walk(inner, tested, shell),
            Form::Subshell(inner) => self.in_subshell(inner, context, shell),
            Form::Loop { .. } => {
                self.substitutions(command, context, shell);
                command.children().into_iter().for_each(|child| self.walk(child, context, shell));
            }
            Form::Unread => {
                let spot = context.script.spot(command.span.clone(), self.pipeline);
                if (self.inspector.may_apply)(&context.script.text) {
                    self.remarks.unchecked.push(Unchecked {
                        spot,
                        why: "this shell code could not be parsed".to_owned(),
                    });
                }
            }
            _ => command.children().into_iter().for_each(|child| self.walk(child, context, shell)),
        }
    }

    fn in_subshell<'c>(&mut self, body: &'c Command, context: Context<'c>, shell: &mut Shell) {
        let outside = (shell.options, shell.paths.working.clone());
        self.walk(body, context, shell);
        (shell.options, shell.paths.working) = outside;
    }

    fn substitutions<'c>(&mut self, of: &'c Command, context: Context<'c>, shell: &mut Shell) {
        // bash does not hand `-e` on to a substitution.
        for body in of.substitutions() {
            let context = Context { substitution: Some(body), is_tested: true, ..context };
            self.in_subshell(body, context, shell);
        }
    }

    fn simple<'c>(
        &mut self,
        simple: &'c Simple,
        span: &Range<usize>,
        context: Context<'c>,
        shell: &mut Shell,
    ) {
        let is_first =
            |body: &&Command| body.first_simple().is_some_and(|first| std::ptr::eq(first, simple));
        let site = Site {
            command: simple,
            span: span.clone(),
            starts_substitution: context
                .substitution
                .filter(is_first)
                .map(|body| body.span.clone()),
            is_opted_into: context.is_opted_into,
            options: Options {
                errexit: shell.options.errexit && !context.ignores_errexit,
                ..shell.options
            },
            scope: context.scope,
            paths: &shell.paths,
            functions: &shell.functions,
            script: context.script,
            pipeline: self.pipeline,
        };
        self.remarks.findings.extend((self.inspector.inspect)(&site));

        for (name, value) in &simple.assignments {
            shell.paths.assign(name, value, context.file());
        }
        if context.depth < MOST_CALLS_DEEP {
            self.take_effect(simple, Context { depth: context.depth + 1, ..context }, shell);
        }
    }

    fn take_effect(&mut self, simple: &Simple, context: Context, shell: &mut Shell) {
        let [first, arguments @ ..] = simple.unwrapped() else { return };
        match first.literal() {
            Some("set") => drop(shell.options.apply(arguments.iter().map(Word::literal))),
            Some("cd" | "pushd") => {
                let folder =
                    arguments.last().and_then(|word| shell.paths.locate(word, context.file()));
                shell.paths.working = folder.unwrap_or(shell.paths.top.clone());
            }
            Some("source" | ".") => {
                let path = arguments
                    .first()
                    .and_then(|word| self.script_named(word, context, &shell.paths));
                let path = path.filter(|path| shell.sourced.insert(path.clone()));
                if let Some(source) = path.as_ref().and_then(|path| self.read(path)) {
                    let script = Rc::new(Script::new(
                        source.text.clone(),
                        Origin::File(source, path.unwrap_or_default()),
                    ));
                    self.walk(&script.root, Context::top_of(&script, context.depth), shell);
                }
            }
            Some(name) if shell.functions.contains_key(name) => {
                self.call(name, context, shell);
                // As in `retry 3 fetch`, which tests the status of its arguments.
                let (home, body) = &shell.functions[name];
                let text = home.text.get(body.span.clone()).unwrap_or("");
                let only_runs = text.lines().any(|line| line.trim().trim_matches('"') == "$@");
                let may_test = text.contains("$@") || name.contains("retry");
                let is_tested = context.is_tested || may_test && !only_runs;
                arguments
                    .iter()
                    .filter_map(Word::literal)
                    .for_each(|name| self.call(name, Context { is_tested, ..context }, shell));
            }
            Some("trap") => {
                let handler = arguments.first().and_then(Word::literal).unwrap_or("");
                handler.split([' ', ';']).for_each(|name| self.call(name, context, shell));
            }
            Some(name) if is_shell(name) => self.start_shell(arguments, context, &shell.paths),
            // The launcher may be in a variable, as in `$ENGINE exec a bash -c …`.
            name if name.is_none_or(is_launcher)
                && !simple.has_word("--entrypoint")
                && let Some(at) =
                    arguments.iter().position(|word| word.literal().is_some_and(is_shell)) =>
            {
                self.start_shell(&arguments[at + 1..], context, &shell.paths)
            }
            Some(name) if !name.contains('/') => {}
            _ => {
                let is_script =
                    matches!(first.parts.last(), Some(Part::Text(end)) if end.ends_with(".sh"));
                let path = match is_script {
                    true => self.script_named(first, context, &shell.paths),
                    false => shell.paths.locate(first, context.file()),
                };
                path.iter().for_each(|path| self.execute(path, None, &shell.paths, context.depth));
            }
        }
    }

    fn start_shell(&mut self, arguments: &[Word], context: Context, paths: &Paths) {
        let mut options = Options::default();
        let flags = options.apply(arguments.iter().map(Word::literal));
        let Some(word) = arguments.get(flags) else { return };
        let given = || arguments.iter().take(flags).filter_map(Word::literal);
        let has = |letter| given().any(|flag| is_short_flag(flag, &[letter]));
        // After `-c` comes shell text, and after `-s` come arguments.
        if has('c') {
            if let Some(script) = context.script.quoted(&word.span) {
                // The outer shell may fill in any part of it, so what cannot be read is no news.
                let unchecked = self.remarks.unchecked.len();
                self.run(&Rc::new(script), options, paths.clone(), context.depth);
                self.remarks.unchecked.truncate(unchecked);
            }
        } else if !has('s')
            && let Some(path) = self.script_named(word, context, paths)
        {
            self.execute(&path, Some(options), paths, context.depth);
        }
    }

    fn call(&mut self, name: &str, from: Context, shell: &mut Shell) {
        let Some((script, body)) = shell.functions.get(name).cloned() else { return };
        let ignores_errexit = from.ignores_errexit || from.is_tested;
        if shell.called.insert((name.to_owned(), shell.options, ignores_errexit)) {
            let context = Context {
                scope: &body,
                ignores_errexit,
                is_opted_into: from.is_opted_into,
                ..Context::top_of(&script, from.depth)
            };
            self.walk(&body, context, shell);
        }
    }

    /// Without `options`, the script is started by its shebang.
    fn execute(&mut self, path: &Path, options: Option<Options>, paths: &Paths, depth: usize) {
        let extension = path.extension().and_then(|extension| extension.to_str());
        if options.is_none() && !matches!(extension, None | Some("sh" | "bash")) {
            return;
        }
        let Some(source) = self.read(path) else { return };
        let options = options.or_else(|| Options::of_file(path, &source.text));
        let Some(options) = options.filter(|it| self.is_worth_parsing(&source.text, *it)) else {
            return;
        };
        let key = (path.to_owned(), options, paths.working.clone());
        if self.visited.0.lock().unwrap_or_else(PoisonError::into_inner).insert(key) {
            self.remarks.warnings.extend(source.faulty_ignores());
            let script = Script::new(source.text.clone(), Origin::File(source, path.to_owned()));
            self.run(&Rc::new(script), options, paths.for_child(), depth);
        }
    }

    fn read(&mut self, path: &Path) -> Option<Source> {
        if matches!(files::is_folder(path), Ok(true)) || self.settings.excludes(path, false) {
            return None;
        }
        let name = self.entry.name_for(path);
        let failure = match Source::read(name.clone(), path) {
            Ok(program) if program.text.contains('\0') => return None,
            Ok(source) if source.is_whole => return Some(source),
            Ok(_) => Failure::unreadable(&name, format!("it is larger than {MOST_MIB} MiB")),
            Err(error) => Failure::unreadable(&name, error.said),
        };
        self.remarks.failures.push(failure);
        None
    }
}
