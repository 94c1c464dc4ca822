//! Finds the files that an event changed, fetching as much history as that takes.

use ci_guards_ci::{Base, Event, on_origin};
use ci_guards_core::text::is_commit_id;
use ci_guards_core::{Answer, Fault, Halt, NonEmpty, QueryError, parallel};
use ci_guards_git::{Ancestry, Git, Paths, needs_credentials};

const DEEPENINGS: [&str; 4] = ["--deepen=32", "--deepen=256", "--deepen=2048", "--unshallow"];

pub(crate) struct Diff {
    pub(crate) paths: Paths,
    /// What it was compared with, for people.
    pub(crate) against: String,
}

/// `None` for an event that always counts as a change.
pub(crate) fn diff(event: &Event, git: Git) -> Result<Option<Diff>, Halt> {
    match event.base {
        Base::NotCompared => return Ok(None),
        Base::Unknown(why) => return Err(no_diff(why)),
        _ => git.step().waiting_for("git"),
    }
    if event.head.is_some() {
        return committed(event, git).map(Some);
    }
    let (uncommitted, diff) = parallel::both(|| git.uncommitted(), || committed(event, git));
    let mut diff = diff?;
    diff.paths.add(&uncommitted?);
    Ok(Some(diff))
}

fn committed(event: &Event, git: Git) -> Result<Diff, Halt> {
    let (named, head) = (named_base(event, git)?, event.head.as_deref().unwrap_or("HEAD"));
    let (head, bases) = match at_hand(event, [&named, head], git)? {
        Some(found) => found,
        None => {
            let base = test_merge_base(event, head, || git.parents_of_head())?;
            bases_after_fetching([base.as_ref().unwrap_or(&named), head], event.is_local, git)?
        }
    };
    if matches!(&event.base, Base::Before(before) if !bases.contains(before)) {
        return Err(no_diff("the commit before this push is not its ancestor"));
    }
    // A commit that is compared with itself would skip every tier.
    let may_be_empty = event.is_local || matches!(event.base, Base::Target(_) | Base::Before(_));
    if !may_be_empty && bases.contains(&head) {
        return Err(no_diff("the base already has this commit"));
    }
    // With several merge bases, a file counts if it differs from any.
    let mut paths = Paths::default();
    for base in bases.iter() {
        paths.add(&git.changed(base, &head)?);
    }
    let name = named.trim_start_matches("refs/remotes/").trim_start_matches("refs/heads/");
    Ok(Diff { paths, against: if is_commit_id(name) { &name[..12] } else { name }.to_owned() })
}

/// The head's id and the merge bases, in the usual case that the checkout has all it takes.
fn at_hand(
    event: &Event,
    [base, head]: [&str; 2],
    git: Git,
) -> Result<Option<(String, NonEmpty<String>)>, Halt> {
    match git.ancestry(base, head) {
        Ok(Ancestry {
            is_shallow: false,
            parents_of_head,
            tips: [base, head],
            merge_bases: Answer::Found(bases),
            ..
        }) => {
            let newer = test_merge_base(event, &head, || Ok(parents_of_head))?;
            Ok(newer.is_none_or(|newer| newer == base).then_some((head, bases)))
        }
        // A commit may only need fetching. The slow path meets any other error again, and reports it.
        Ok(_) | Err(Halt::Query(_)) => Ok(None),
        Err(signal) => Err(signal),
    }
}

/// The first parent of the checkout, if that is the test merge of this pull request.
fn test_merge_base(
    event: &Event,
    head: &str,
    parents: impl FnOnce() -> Result<Vec<String>, Halt>,
) -> Result<Option<String>, Halt> {
    if !matches!(event.base, Base::Target(_)) {
        return Ok(None);
    }
    Ok(match &parents()?[..] {
        [first, second] if second == head => Some(first.clone()),
        _ => None,
    })
}

fn named_base(event: &Event, git: Git) -> Result<String, Halt> {
    match &event.base {
        Base::Target(base) | Base::Revision(base) | Base::Before(base) => Ok(base.clone()),
        // Against an old tip, undoing what the branch has gained since would be no change.
        Base::Branch(branch) if !branch.contains([':', '*']) => {
            let wanted = format!("+refs/heads/{branch}:{}", on_origin(branch));
            git.fetch(git.is_shallow()?.then_some("--depth=1"), &[wanted])?;
            Ok(on_origin(branch))
        }
        Base::Branch(branch) => Err(no_diff(&format!("{branch} is no branch's name"))),
        _ => match git.default_branch()? {
            Answer::Found(branch) => Ok(branch),
            Answer::Empty => Err(no_diff("there is no origin/HEAD, main or master; give --base")),
        },
    }
}

fn bases_after_fetching(
    tips: [&str; 2],
    is_local: bool,
    git: Git,
) -> Result<(String, NonEmpty<String>), Halt> {
    let mut is_shallow = git.is_shallow()?;
    let [base, head] = tips.map(|tip| present(tip, is_shallow, is_local, git));
    let (base, head) = (base?, head?);
    // A commit that was made here is not on the remote, but its history is the base's.
    let wanted = if is_local { vec![base.clone()] } else { vec![base.clone(), head.clone()] };
    let mut deepenings = DEEPENINGS.into_iter();
    loop {
        match git.merge_bases(&base, &head)? {
            Answer::Found(bases) if !is_shallow || git.has_history([&base, &head], &bases)? => {
                return Ok((head, bases));
            }
            _ if !is_shallow => return Err(no_diff("the two commits have no common ancestor")),
            _ => {}
        }
        let depth =
            deepenings.next().ok_or_else(|| no_diff("the remote has too little history"))?;
        git.step().say(&format!("the checkout is shallow; fetching with {depth}"));
        git.fetch(Some(depth), &wanted)?;
        is_shallow = git.is_shallow()?;
    }
}

pub(crate) fn message(revision: &str, event: &Event, git: Git) -> Result<String, Halt> {
    git.message(&present(revision, git.is_shallow()?, event.is_local, git)?)
}

/// The commit's id. One that a CI checkout lacks is fetched, and never checked out.
fn present(revision: &str, is_shallow: bool, is_local: bool, git: Git) -> Result<String, Halt> {
    if let Answer::Found(id) = git.commit(revision)? {
        return Ok(id);
    }
    let branch = revision
        .trim_start_matches("refs/remotes/")
        .trim_start_matches("origin/")
        .trim_start_matches("refs/heads/");
    let (wanted, fetched) = match is_commit_id(revision) {
        true => (revision.to_owned(), revision.to_owned()),
        false => (
            format!("+refs/heads/{branch}:refs/remotes/origin/{branch}"),
            format!("refs/remotes/origin/{branch}"),
        ),
    };
    if !is_local && !branch.contains([':', '*']) {
        git.fetch(is_shallow.then_some("--depth=1"), &[wanted])?;
    }
    match git.commit(&fetched)? {
        Answer::Found(id) => Ok(id),
        Answer::Empty => Err(no_diff(&format!("git has no commit {revision}"))),
    }
}

fn no_diff(why: &str) -> Halt {
    QueryError::new("the diff", Fault::Unavailable(why.to_owned()), "").into()
}

/// The advice for a diff that is unavailable.
pub(crate) fn remedy(error: &QueryError) -> Option<&'static str> {
    needs_credentials(error).then_some(
        "the fetch needs credentials that the checkout did not keep: set `persist-credentials: true` on GitHub or \
         `persistCredentials: true` on Azure, or check out with a fetch depth of 0",
    )
}
