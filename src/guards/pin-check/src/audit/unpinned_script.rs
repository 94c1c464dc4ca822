//! `unpinned-script`: a script that is downloaded from a branch, or another moving address, and run.

use super::programs::mentions;
use super::work::file_name;
use crate::finding::{Finding, Rule};
use crate::pins::is_hex;
use crate::shell::{Command, Simple, Site, is_shell};

const CHECKS: [&str; 7] =
    ["sha256sum", "sha512sum", "shasum", "gpg", "cosign", "minisign", "attestation"];

pub(super) fn check(site: &Site) -> Option<Finding> {
    let program = site.command.program()?;
    let is_module = program.starts_with("python") && site.command.has_word("wget");
    if !["curl", "wget"].contains(&program) && !is_module {
        return None;
    }
    let words: Vec<_> = site.command.words.iter().map(|word| site.spelling(word)).collect();
    let url =
        words.iter().find(|word| word.starts_with("https://") || word.starts_with("http://"))?;
    let later = site.later();
    let is_run = site.piped_into().first().and_then(Command::simple).is_some_and(runs_stdin)
        || site
            .enclosing()
            .into_iter()
            .skip(1)
            .find_map(Command::simple)
            .is_some_and(|user| runs_argument(user, site))
        || saved_as(&words, url, site).is_some_and(|file| {
            later.iter().any(|one| one.any_simple(&mut |simple| runs_file(simple, &file, site)))
        });
    let is_checked = later.iter().any(|one| mentions(site.text_of(&one.span), &CHECKS));
    let finding = site.finding(Rule::UnpinnedScript,
        format!("`{url}` can change at any time, and this runs it"),
        "download it from a commit SHA, check it with `sha256sum -c`, or keep a copy in the repository",
    );
    (is_run && can_move(url) && !is_checked).then(|| finding.about(url, url))
}

fn can_move(url: &str) -> bool {
    let parts: Vec<_> = url.split(['?', '#']).next().unwrap_or(url).split('/').skip(2).collect();
    let has_version = |part: &&str| {
        part.as_bytes().windows(3).any(|three| matches!(three, [b'0'..=b'9', b'.', b'0'..=b'9']))
    };
    let is_branch = match parts[..] {
        _ if parts
            .iter()
            .any(|part| ["main", "master", "HEAD", "latest", "heads"].contains(part)) =>
        {
            true
        }
        ["raw.githubusercontent.com", _, _, name, ..] => {
            name != "refs"
                && !name
                    .trim_start_matches('v')
                    .starts_with(|c: char| c.is_ascii_digit() || c == '$')
        }
        _ => false,
    };
    let is_local = parts[0].starts_with("localhost") || parts[0].starts_with("127.");
    !is_local
        && !parts.iter().any(|part| is_hex(part, 40))
        && (is_branch || !url.contains('$') && !parts.iter().any(has_version))
}

fn interprets(command: &Simple) -> bool {
    command.program().is_some_and(|name| {
        is_shell(name)
            || name.starts_with("python")
            || ["source", ".", "eval", "perl", "ruby", "node"].contains(&name)
    })
}

fn runs_stdin(command: &Simple) -> bool {
    interprets(command)
        && command
            .arguments()
            .next()
            .is_none_or(|first| ["-", "-s", "-e", "-x", "--"].contains(&first))
}

/// As in `bash -c "$(curl …)"` and `source <(curl …)`.
fn runs_argument(command: &Simple, site: &Site) -> bool {
    let mut operands = command
        .unwrapped()
        .iter()
        .skip(1)
        .filter(|word| !word.literal().is_some_and(|flag| flag.starts_with('-')));
    interprets(command)
        && operands
            .next()
            .is_some_and(|word| word.parts.len() == 1 && word.span.contains(&site.span.start))
}

fn saved_as(words: &[String], url: &str, site: &Site) -> Option<String> {
    let names_file = |flag: &str| match site.command.program() {
        Some("wget") => flag == "--output-document" || flag.starts_with('-') && flag.ends_with('O'),
        _ => {
            flag == "--output"
                || flag.starts_with('-') && !flag.starts_with("--") && flag.ends_with('o')
        }
    };
    let named = words.windows(2).find(|pair| names_file(&pair[0])).map(|pair| pair[1].clone());
    let path = site.command.output.as_ref().map(|file| site.spelling(file)).or(named);
    Some(file_name(path.as_deref().unwrap_or(url)).to_owned()).filter(|name| !name.contains('$'))
}

fn runs_file(command: &Simple, name: &str, site: &Site) -> bool {
    let mut words = command
        .unwrapped()
        .iter()
        .map(|word| site.spelling(word))
        .filter(|word| !word.starts_with('-'));
    words.nth(usize::from(interprets(command))).is_some_and(|path| file_name(&path) == name)
}
