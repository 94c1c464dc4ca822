//! `unpinned-docker-run`: `docker run` or `docker pull` of an outside image without a digest.

use super::programs::{is_listed, mentions};
use crate::finding::{Finding, Rule};
use crate::pins::split_tag;
use crate::shell::{ENGINES, Site};

/// Every other long flag takes a value.
const SWITCHES: &str = "--rm --detach --interactive --tty --privileged --init --read-only --quiet \
    --all-tags --publish-all --no-healthcheck --oom-kill-disable --sig-proxy --replace";
/// A name without a slash is taken for a local build, unless it is one of Docker Hub's own.
const OFFICIAL: &str = "ubuntu debian alpine busybox fedora centos rockylinux almalinux amazonlinux \
    python node golang rust gcc postgres mysql redis nginx";

pub(super) fn check(site: &Site) -> Option<Finding> {
    site.command.program().filter(|name| ENGINES.contains(name))?;
    let words = site.command.unwrapped().iter().skip(1).map(|word| (site.spelling(word), word));
    let mut words = words.skip_while(|(text, _)| ["container", "image"].contains(&&**text));
    let (verb, _) =
        words.next().filter(|(verb, _)| ["run", "pull", "create"].contains(&&**verb))?;
    // A variable may hold flags, or the image itself.
    let mut follows_unknown = false;
    let (image, word) = loop {
        let (text, word) = words.next()?;
        if let Some(flags) = text.strip_prefix('-') {
            let is_switch =
                is_listed(&text, SWITCHES) || flags.chars().all(|flag| "ditqP".contains(flag));
            let has_value = text.contains(['=', ' ']) || text.len() > 2 && !text.starts_with("--");
            follows_unknown = false;
            if !is_switch && !has_value {
                words.next();
            }
        } else if text.is_empty() || text == "$" {
            follows_unknown = true;
        } else {
            break (text, word);
        }
    };
    let (name, tag) = split_tag(&image);
    let is_plain = image.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c))
        && name.starts_with(|c: char| c.is_ascii_alphanumeric());
    let is_outside = name.contains('/') && !name.starts_with("localhost")
        || verb == "pull"
        || is_listed(name, OFFICIAL);
    let is_image = is_plain && (!follows_unknown || tag.is_some());
    let finding = Finding::new(
        Rule::UnpinnedDockerRun,
        site.spot(word.span.clone()),
        format!("`{image}` is not pinned to a digest"),
        "add `@sha256:…`, which `docker buildx imagetools inspect IMAGE` prints",
    );
    (is_image && is_outside && !is_built_here(&image, site)).then(|| finding.about(name, &image))
}

fn is_built_here(image: &str, site: &Site) -> bool {
    let makes = |text: &str| {
        text.match_indices(image).any(|(at, _)| {
            let before = text[..at].trim_end_matches([' ', '"', '\'', '=']);
            let line = before.rsplit('\n').next().unwrap_or(before);
            let is_target =
                mentions(line, &["tag", "commit"]) && line.split_whitespace().count() > 2;
            is_target
                || ["--tag", "tags:"].iter().any(|flag| before.ends_with(flag))
                || before.ends_with(" -t") && !mentions(line, &["run"])
        })
    };
    site.remembered(&format!("a build of {image}"), || {
        makes(&site.script.text) || makes(&site.pipeline.text)
    })
}
