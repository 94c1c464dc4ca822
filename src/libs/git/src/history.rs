//! Commits and branches.

use ci_guards_core::text::is_commit_id;
use ci_guards_core::{Answer, Halt, NonEmpty};

use crate::client::{Git, empty_if_exit_1, unreadable};

const DEFAULT_BRANCHES: [&str; 6] = [
    "refs/remotes/origin/HEAD",
    "refs/remotes/origin/main",
    "refs/remotes/origin/master",
    "refs/heads/main",
    "refs/heads/master",
    "refs/heads/trunk",
];

/// How two commits are related, as far as this checkout can tell.
#[derive(Debug)]
pub struct Ancestry {
    /// Whether history is missing, so that the merge bases may be wrong.
    pub is_shallow: bool,
    /// The parents of the commit that is checked out.
    pub parents_of_head: Vec<String>,
    /// The ids of the base and the head.
    pub tips: [String; 2],
    /// Their best common ancestors.
    pub merge_bases: Answer<NonEmpty<String>>,
}

impl Ancestry {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut lines = text.strip_suffix('\n')?.split('\n');
        let is_shallow = lines.next().filter(|line| is_boolean(line))? == "true";
        let (mut commits, mut bases) = (Vec::new(), Vec::new());
        for line in lines {
            let (list, id) =
                line.strip_prefix('^').map_or((&mut commits, line), |id| (&mut bases, id));
            list.push(is_commit_id(id).then(|| id.to_owned())?);
        }
        let tips = [commits.pop()?, commits.pop()?];
        let merge_bases = Answer::from_complete(bases);
        Some(Self { is_shallow, parents_of_head: commits, tips, merge_bases })
    }
}

fn is_boolean(line: &str) -> bool {
    ["true", "false"].contains(&line)
}

impl Git<'_> {
    /// One call for what otherwise takes three. It fails if either commit is missing.
    pub fn ancestry(self, base: &str, head: &str) -> Result<Ancestry, Halt> {
        let args = ["rev-parse", "--is-shallow-repository", "HEAD^@", &format!("{base}...{head}")];
        let text = self.text(&args)?;
        Ancestry::parse(&text).ok_or_else(|| unreadable(&args, &text))
    }

    /// Whether the checkout lacks older commits.
    pub fn is_shallow(self) -> Result<bool, Halt> {
        Ok(self.line(&["rev-parse", "--is-shallow-repository"], is_boolean)? == "true")
    }

    /// The branch that is checked out. A detached head is an error.
    pub fn current_branch(self) -> Result<String, Halt> {
        let is_name = |line: &str| !line.is_empty() && !line.contains(' ');
        self.line(&["symbolic-ref", "--short", "HEAD"], is_name)
    }

    /// The id of the commit that `revision` names.
    pub fn commit(self, revision: &str) -> Result<Answer<String>, Halt> {
        let args = ["rev-parse", "--verify", "--quiet", &format!("{revision}^{{commit}}")];
        empty_if_exit_1(self.line(&args, is_commit_id))
    }

    /// The full name of `origin/HEAD`, or else of a `main`, `master` or `trunk`.
    pub fn default_branch(self) -> Result<Answer<String>, Halt> {
        let args = [&["for-each-ref", "--format=%(refname)"], &DEFAULT_BRANCHES[..]].concat();
        let names = self.lines(&args, |name| name.starts_with("refs/").then(|| name.to_owned()))?;
        let found = DEFAULT_BRANCHES.map(str::to_owned).into_iter().find(|one| names.contains(one));
        Ok(found.map_or(Answer::Empty, Answer::Found))
    }

    /// Read from the commit itself, so that a shallow clone does not hide them.
    pub fn parents_of_head(self) -> Result<Vec<String>, Halt> {
        let commit = self.text(&["cat-file", "commit", "HEAD"])?;
        let header = commit.lines().take_while(|line| !line.is_empty());
        let parents = header.filter_map(|line| line.strip_prefix("parent "));
        Ok(parents.filter(|id| is_commit_id(id)).map(str::to_owned).collect())
    }

    /// The message of the commit with this id.
    pub fn message(self, id: &str) -> Result<String, Halt> {
        let args = ["cat-file", "commit", id];
        let commit = self.text(&args)?;
        let parts = commit.split_once("\n\n").filter(|(header, _)| header.starts_with("tree "));
        parts.map(|(_, message)| message.to_owned()).ok_or_else(|| unreadable(&args, &commit))
    }

    /// There are several after criss-cross merges.
    pub fn merge_bases(self, a: &str, b: &str) -> Result<Answer<NonEmpty<String>>, Halt> {
        let args = ["merge-base", "--all", a, b];
        match empty_if_exit_1(self.ids(&args))? {
            Answer::Found(ids) if ids.is_empty() => Err(unreadable(&args, "")),
            Answer::Found(ids) => Ok(Answer::from_complete(ids)),
            Answer::Empty => Ok(Answer::Empty),
        }
    }

    /// Whether the checkout has every commit from `tips` down to `bases`. If not, a better merge
    /// base may be among the missing ones.
    pub fn has_history(self, tips: [&str; 2], bases: &[String]) -> Result<bool, Halt> {
        let mut args = vec!["rev-list", "--count", "--max-parents=0", tips[0], tips[1], "--not"];
        args.extend(bases.iter().map(String::as_str).chain(["--"]));
        Ok(self.line(&args, |line| line.parse::<u64>().is_ok())? == "0")
    }
}
