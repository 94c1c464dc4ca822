//! Questions to the user's own git. Each reply must prove that it is one.

use ci_guards_step::{Answer, Call, Fault, Halt, NonEmpty, Program, QueryError};

const DEFAULT_BRANCHES: [&str; 6] = [
    "refs/remotes/origin/HEAD",
    "refs/remotes/origin/main",
    "refs/remotes/origin/master",
    "refs/heads/main",
    "refs/heads/master",
    "refs/heads/trunk",
];

/// All its calls share one deadline.
#[derive(Clone, Copy)]
pub(crate) struct Git<'a>(pub(crate) Call<'a>);

/// Paths from the top of the checkout, each ended by a NUL.
#[derive(Debug, Default)]
pub(crate) struct Paths(String);

impl Paths {
    pub(crate) fn add(&mut self, other: &Self) {
        self.0.push_str(&other.0);
    }

    pub(crate) fn sorted(&self) -> Vec<&str> {
        let mut paths: Vec<_> = self.0.split_terminator('\0').collect();
        // git's lists are sorted already, and this sort notices.
        paths.sort();
        paths.dedup();
        paths
    }
}

pub(crate) fn is_commit_id(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// How two commits are related, as far as this checkout can tell.
pub(crate) struct Ancestry {
    pub(crate) is_shallow: bool,
    pub(crate) parents_of_head: Vec<String>,
    pub(crate) tips: [String; 2],
    pub(crate) merge_bases: Answer<NonEmpty<String>>,
}

impl Git<'_> {
    /// One call for what otherwise takes three. It fails if either commit is missing.
    pub(crate) fn ancestry(self, base: &str, head: &str) -> Result<Ancestry, Halt> {
        let args = ["rev-parse", "--is-shallow-repository", "HEAD^@", &format!("{base}...{head}")];
        let text = self.ask(&args)?;
        let parse = || {
            let mut lines = text.strip_suffix('\n')?.split('\n');
            let Ok(is_shallow) = lines.next()?.parse() else { return None };
            let (mut commits, mut bases) = (Vec::new(), Vec::new());
            for line in lines {
                let (list, id) =
                    line.strip_prefix('^').map_or((&mut commits, line), |id| (&mut bases, id));
                list.push(is_commit_id(id).then(|| id.to_owned())?);
            }
            let tips = [commits.pop()?, commits.pop()?];
            Some(Ancestry {
                is_shallow,
                parents_of_head: commits,
                tips,
                merge_bases: Answer::from_complete(bases),
            })
        };
        parse().ok_or_else(|| unreadable(&args, &text))
    }

    pub(crate) fn top(self) -> Result<String, Halt> {
        self.line(&["rev-parse", "--show-toplevel"], |line| !line.is_empty())
    }

    pub(crate) fn is_shallow(self) -> Result<bool, Halt> {
        Ok(self.line(&["rev-parse", "--is-shallow-repository"], |line| {
            ["true", "false"].contains(&line)
        })? == "true")
    }

    pub(crate) fn current_branch(self) -> Result<String, Halt> {
        self.line(&["symbolic-ref", "--short", "HEAD"], |line| {
            !line.is_empty() && !line.contains(' ')
        })
    }

    pub(crate) fn commit(self, revision: &str) -> Result<Answer<String>, Halt> {
        none_if_exit_1(self.line(
            &["rev-parse", "--verify", "--quiet", &format!("{revision}^{{commit}}")],
            is_commit_id,
        ))
    }

    /// The name of the branch that others are merged into.
    pub(crate) fn default_branch(self) -> Result<Answer<String>, Halt> {
        let args = [&["for-each-ref", "--format=%(refname)"], &DEFAULT_BRANCHES[..]].concat();
        let listing = self.ask(&args)?;
        if !listing
            .split_inclusive('\n')
            .all(|line| line.starts_with("refs/") && line.ends_with('\n'))
        {
            return Err(unreadable(&args, &listing));
        }
        let found =
            DEFAULT_BRANCHES.into_iter().find(|name| listing.lines().any(|line| line == *name));
        Ok(found.map_or(Answer::Empty, |name| Answer::Found(name.to_owned())))
    }

    /// From the commit itself, so that a shallow clone does not hide them.
    pub(crate) fn parents_of_head(self) -> Result<Vec<String>, Halt> {
        let commit = self.ask(&["cat-file", "commit", "HEAD"])?;
        let header = commit.lines().take_while(|line| !line.is_empty());
        Ok(header
            .filter_map(|line| line.strip_prefix("parent ").filter(|id| is_commit_id(id)))
            .map(str::to_owned)
            .collect())
    }

    /// More than one after criss-cross merges.
    pub(crate) fn merge_bases(self, a: &str, b: &str) -> Result<Answer<NonEmpty<String>>, Halt> {
        let args = ["merge-base", "--all", a, b];
        match none_if_exit_1(self.ids(&args))? {
            Answer::Found(ids) if ids.is_empty() => Err(unreadable(&args, "")),
            Answer::Found(ids) => Ok(Answer::from_complete(ids)),
            Answer::Empty => Ok(Answer::Empty),
        }
    }

    /// Whether the history from `tips` down to `bases` is all there. If not, a better base may be
    /// behind the cut.
    pub(crate) fn is_whole(self, tips: [&str; 2], bases: &[String]) -> Result<bool, Halt> {
        let args = ["rev-list", "--count", "--max-parents=0", tips[0], tips[1], "--not"];
        let args: Vec<_> =
            args.into_iter().chain(bases.iter().map(String::as_str)).chain(["--"]).collect();
        Ok(self.line(&args, |line| line.parse::<u64>().is_ok())? == "0")
    }

    /// Without rename detection, so that both names of a rename count.
    pub(crate) fn changed(self, from: &str, to: &str) -> Result<Paths, Halt> {
        let args = [
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            "--no-renames",
            "--ignore-submodules=none",
            from,
            to,
            "--",
        ];
        if from == to {
            return Ok(Paths::default());
        }
        let paths = self.paths(&args)?;
        // Silence is "no change" only for two trees that are the same.
        if paths.0.is_empty() {
            let trees =
                self.ids(&["rev-parse", &format!("{from}^{{tree}}"), &format!("{to}^{{tree}}")])?;
            if !matches!(&trees[..], [a, b] if a == b) {
                return Err(unreadable(&args, "it lists no file, and the two trees differ"));
            }
        }
        Ok(paths)
    }

    /// What is staged, edited or new in the work tree.
    pub(crate) fn uncommitted(self) -> Result<Paths, Halt> {
        let args = [
            "status",
            "--porcelain",
            "-z",
            "--branch",
            "--untracked-files=all",
            "--no-renames",
            "--ignore-submodules=none",
        ];
        let Paths(listing) = self.paths(&args)?;
        // The branch line comes first, also in a clean tree.
        let (_, entries) = listing
            .strip_prefix("## ")
            .and_then(|rest| rest.split_once('\0'))
            .ok_or_else(|| unreadable(&args, &listing))?;
        let paths = entries
            .split_inclusive('\0')
            .map(|entry| entry.get("XY ".len()..))
            .collect::<Option<String>>();
        paths.map(Paths).ok_or_else(|| unreadable(&args, &listing))
    }

    pub(crate) fn tracked(self) -> Result<Paths, Halt> {
        self.paths(&["ls-files", "-z", "--full-name", "--", ":/"])
    }

    /// `depth` is a flag of `git fetch`, or empty.
    pub(crate) fn fetch(self, depth: &str, wanted: &[String]) -> Result<(), Halt> {
        let flags = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", depth, "origin"];
        let args: Vec<_> = flags
            .into_iter()
            .filter(|flag| !flag.is_empty())
            .chain(wanted.iter().map(String::as_str))
            .collect();
        match self.ask(&args) {
            // Once more, for a passing fault. Refused credentials stay refused.
            Err(Halt::Query(error))
                if matches!(error.fault, Fault::Exit(_)) && !needs_credentials(&error) =>
            {
                self.ask(&args)
            }
            result => result,
        }
        .map(drop)
    }

    fn paths(self, args: &[&str]) -> Result<Paths, Halt> {
        match self.ask(args)? {
            text if text.is_empty() || text.ends_with('\0') => Ok(Paths(text)),
            text => Err(unreadable(args, &text)),
        }
    }

    fn ids(self, args: &[&str]) -> Result<Vec<String>, Halt> {
        let text = self.ask(args)?;
        let id =
            |line: &str| line.strip_suffix('\n').filter(|id| is_commit_id(id)).map(str::to_owned);
        text.split_inclusive('\n')
            .map(id)
            .collect::<Option<_>>()
            .ok_or_else(|| unreadable(args, &text))
    }

    fn line(self, args: &[&str], is_valid: impl Fn(&str) -> bool) -> Result<String, Halt> {
        let text = self.ask(args)?;
        let line = text.strip_suffix('\n').filter(|line| !line.contains('\n') && is_valid(line));
        line.map(str::to_owned).ok_or_else(|| unreadable(args, &text))
    }

    fn ask(self, args: &[&str]) -> Result<String, Halt> {
        let name = format!("git {}", args[0]);
        let quiet = [
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GCM_INTERACTIVE", "never"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("LC_ALL", "C"),
        ];
        let git = Program::new("git")
            .called(&name)
            .args(["-c", "gc.auto=0", "-c", "maintenance.auto=false"])
            .args(args);
        let reply =
            quiet.into_iter().fold(git, |git, (name, value)| git.env(name, value)).ask(self.0)?;
        // `status` only warns about a folder that it could not read.
        if ["error:", "fatal:", "could not open directory"]
            .iter()
            .any(|sign| reply.stderr.contains(sign))
        {
            return Err(QueryError::new(name, Fault::Complained, reply.stderr).into());
        }
        Ok(String::from_utf8(reply.stdout)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
    }
}

pub(crate) fn needs_credentials(error: &QueryError) -> bool {
    let signs = [
        "could not read Username",
        "could not read Password",
        "Authentication failed",
        "Permission denied (",
        "error: 403",
    ];
    signs.iter().any(|sign| error.said.contains(sign))
}

/// git's way to say "there is none" is exit 1 without a word.
fn none_if_exit_1<T>(result: Result<T, Halt>) -> Result<Answer<T>, Halt> {
    match result {
        Err(Halt::Query(error)) if error.fault == Fault::Exit(1) && error.said.is_empty() => {
            Ok(Answer::Empty)
        }
        result => result.map(Answer::Found),
    }
}

fn unreadable(args: &[&str], reply: &str) -> Halt {
    let fault = Fault::Unreadable("it is cut off, or not in the form asked for".to_owned());
    QueryError::new(format!("git {}", args[0]), fault, reply).into()
}
