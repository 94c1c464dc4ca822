//! `gate-tier init`: a settings file to start from, and the pipeline that goes with it.

mod pipeline;

use std::path::Path;
use std::time::Duration;

use ci_guards_ci::Platform;
use ci_guards_config::FILE_NAME;
use ci_guards_core::{Halt, State, files};
use ci_guards_git::Git;
use ci_guards_step::{Call, Report, Step};

use crate::patterns::Pattern;
use crate::settings::{DOCS, Settings};

pub(crate) fn run(config: Option<&Path>, step: &Step) -> Result<Report, String> {
    let git = Git::new(Call::within(step, Duration::from_secs(60)));
    let (top, tracked) = match git.top().and_then(|top| Ok((top, git.tracked()?))) {
        Ok(found) => found,
        Err(Halt::Query(error)) => {
            return Err(format!("run this in a git checkout: {error}: {}", error.said));
        }
        Err(halt) => return Ok(Report::halted(&halt, "nothing was written")),
    };
    let tracked = tracked.sorted();
    let has =
        |text: &str| Ok::<_, String>(text.parse::<Pattern>()?.among(&tracked).next().is_some());
    let mut docs = Vec::new();
    for pattern in DOCS {
        docs.extend(has(pattern)?.then_some(pattern));
    }

    let path = config.map_or_else(|| top.join(FILE_NAME), Path::to_owned);
    let content = include_str!("settings.yml").replace("IGNORE", &format!("{docs:?}"));
    let mut report = if files::write_new(&path, content).map_err(|error| error.in_full())? {
        Report::new(State::Ok, "written", format!("wrote {}", path.display()))
    } else {
        let message = format!("{} already exists, and was not changed", path.display());
        Report::new(State::Ok, "already-there", message)
    };

    let settings = Settings::load(Some(&path))?;
    settings.warnings.iter().for_each(|warning| step.warn(warning));
    let on_azure = step.platform() == Platform::Azure
        || has("{**/azure-pipelines*,.azure-pipelines/**,.azuredevops/**}")?;
    let on_gitlab = step.platform() == Platform::GitLab || has(".gitlab-ci.yml")?;
    let on_buildkite = step.platform() == Platform::Buildkite || has(".buildkite")?;
    if on_gitlab {
        report = report.snippet("for .gitlab-ci.yml", &pipeline::gitlab(&settings)).snippet(
            "for .gitlab/jobs.yml",
            &pipeline::jobs(include_str!("gitlab-jobs.yml"), &settings),
        );
    }
    if on_buildkite {
        report =
            report.snippet("for .buildkite/pipeline.yml", include_str!("buildkite.yml")).snippet(
                "for .buildkite/jobs.yml",
                &pipeline::jobs(include_str!("buildkite-jobs.yml"), &settings),
            );
    }
    if !on_azure && !has(".github/workflows")? && (on_gitlab || on_buildkite) {
        return Ok(report.advise("put the guards on the runners' PATH, fill in your test commands, and require the pipeline to pass"));
    }
    if !on_azure || has(".github/workflows")? {
        report = report.snippet("for .github/workflows/ci.yml", &pipeline::github(&settings));
    }
    if on_azure {
        report = report.snippet("for azure-pipelines.yml", &pipeline::azure(&settings));
    }
    Ok(report.advise("fill in the commit SHAs to pin and your test commands, and make `verdict` the one required check. \
         For a tier with `shards: N`, this prints a matrix and its `run-phase --merge` job"))
}
