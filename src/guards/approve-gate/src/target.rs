//! Which organisation, project and build are meant, and with which token.

use std::time::Duration;

use ci_guards_ci::{Platform, Setting, azure};
use ci_guards_core::{Halt, QueryError, text};
use ci_guards_git::Git;
use ci_guards_http::{Token, Url};
use ci_guards_step::{Call, Step};

use crate::args::Args;

#[derive(Debug)]
pub(crate) struct Target {
    pub(crate) org: Url,
    pub(crate) project: String,
    pub(crate) build: Option<u64>,
    pub(crate) token: Token,
    /// The variable that the token came from.
    pub(crate) token_name: &'static str,
}

/// What one source says.
#[derive(Debug, Default, PartialEq)]
struct Address {
    org: Option<Url>,
    project: Option<String>,
    build: Option<u64>,
}

impl Target {
    pub(crate) fn find(args: &Args, step: &Step) -> Result<Self, Halt> {
        let of_build = match args.build.as_ref().or(args.pasted.as_ref()) {
            None => Address::default(),
            Some(text) => Address::of_build(text).map_err(Halt::Usage)?,
        };
        let of_org = args
            .org
            .as_deref()
            .map(Address::of_org)
            .transpose()
            .map_err(Halt::Usage)?
            .unwrap_or_default();
        let differ = |a: &Url, b: &Url| !same_org(a, b);
        if of_build.org.as_ref().zip(of_org.org.as_ref()).is_some_and(|(a, b)| differ(a, b)) {
            return Err(Halt::Usage(
                "--org and the build's URL name different organisations".into(),
            ));
        }
        let agent_org = Platform::Azure
            .server()
            .map(|url| url.parse::<Url>())
            .transpose()
            .map_err(Halt::Usage)?;

        let mut org = of_build.org.or(of_org.org).or(agent_org.clone());
        let mut project = of_build.project.or(args.project.clone()).or(of_org.project);
        // A project's name means nothing in another organisation.
        let fits = |own: &Option<Url>, org: &Option<Url>| {
            own.as_ref().zip(org.as_ref()).is_none_or(|(a, b)| same_org(a, b))
        };
        project = project.or(azure::project().filter(|_| fits(&agent_org, &org)));
        if org.is_none() || project.is_none() {
            let remote = Address::of_checkout(step)?;
            project = project.or(remote.project.filter(|_| fits(&remote.org, &org)));
            org = org.or(remote.org);
        }
        let (Some(org), Some(project)) = (org, project) else {
            return Err(Halt::Usage("give --org and --project, or a build's URL: neither the agent's variables nor a git remote name them".into()));
        };
        let (token, token_name) = token(&org, agent_org.as_ref()).map_err(Halt::Usage)?;
        Ok(Self { org, project, build: of_build.build.or(of_org.build), token, token_name })
    }
}

/// The organisation's name, in either of the service's two forms of address.
fn hosted_name(org: &Url) -> Option<String> {
    match org.host() {
        "dev.azure.com" => org.segments().first().map(|name| name.to_lowercase()),
        host => host.strip_suffix(".visualstudio.com").map(str::to_owned),
    }
}

fn same_org(a: &Url, b: &Url) -> bool {
    let path = |url: &Url| url.segments().join("/").to_lowercase();
    hosted_name(a).is_some_and(|name| Some(name) == hosted_name(b))
        || a.has_origin_of(b) && path(a) == path(b)
}

fn token(org: &Url, agent_org: Option<&Url>) -> Result<(Token, &'static str), String> {
    let given = azure::token()?;
    let Setting { name: variable, value: ref secret } = given.secret;
    let token = if ci_guards_ci::unexpanded(secret).is_some() {
        Err("it is an unexpanded `$(…)`: no pipeline variable has that name".to_owned())
    } else if given.is_personal {
        Token::password(org, secret)
    } else if agent_org.is_some_and(|own| !own.has_origin_of(org) && !same_org(own, org)) {
        Err(format!(
            "the job's token is not sent to {}. Set {}",
            org.host(),
            azure::personal_token_variable()
        ))
    } else {
        Token::bearer(org, secret)
    };
    token.map(|token| (token, variable)).map_err(|problem| format!("{variable}: {problem}"))
}

impl Address {
    fn of_build(text: &str) -> Result<Self, String> {
        if let Some(id) = text::number(text.trim_start_matches('#')) {
            return Ok(Self { build: Some(id), ..Self::default() });
        }
        match text.parse().map(|url| Self::of_page(&url)) {
            Ok(Some(address)) if address.build.is_some() => Ok(address),
            _ => Err(
                "a build is named by the number after `buildId=` in its URL, or by that whole URL"
                    .to_owned(),
            ),
        }
    }

    fn of_org(text: &str) -> Result<Self, String> {
        let is_name = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let url =
            if is_name { format!("https://dev.azure.com/{text}").parse() } else { text.parse() };
        let url: Url = url.map_err(|problem| format!("--org: {problem}"))?;
        Ok(Self::of_page(&url).unwrap_or(Self { org: Some(url), ..Self::default() }))
    }

    /// `ORG/PROJECT/_build/…`, or `ORG/PROJECT/_git/REPOSITORY`.
    fn of_page(url: &Url) -> Option<Self> {
        let segments = url.segments();
        let (before, after) =
            segments.split_at(segments.iter().position(|part| part.starts_with('_'))?);
        let org_length = match url.host() {
            "dev.azure.com" => 1,
            host if host.ends_with(".visualstudio.com") => {
                usize::from(before.first().is_some_and(|part| part == "DefaultCollection"))
            }
            _ => before.len().saturating_sub(1),
        };
        // A remote leaves out a project that has its repository's name.
        let project = before.get(org_length).or(after.get(1).filter(|_| after[0] == "_git"))?;
        Some(Self {
            org: Some(before.get(..org_length)?.iter().fold(url.root(), Url::segment)),
            project: Some(project.clone()),
            build: url.parameter("buildId").and_then(|id| text::number(&id)),
        })
    }

    fn of_remote(remote: &str) -> Option<Self> {
        let over_ssh = ["ssh.dev.azure.com", "vs-ssh.visualstudio.com"]
            .iter()
            .find_map(|host| remote.split_once(host));
        let url = match over_ssh.and_then(|(_, path)| path.split_once("v3/")?.1.rsplit_once('/')) {
            Some((project, repository)) => {
                format!("https://dev.azure.com/{project}/_git/{repository}")
            }
            None => remote.to_owned(),
        };
        #[expect(clippy::disallowed_methods, reason = "a remote of another form is not Azure's")]
        let url = url.parse().ok()?;
        Self::of_page(&url).filter(|_| url.segments().iter().any(|part| part == "_git"))
    }

    /// Outside a checkout nothing is known, and the caller asks for the flags.
    fn of_checkout(step: &Step) -> Result<Self, Halt> {
        let urls = Git::new(Call::within(step, Duration::from_secs(5))).remote_urls();
        let urls = urls.map_err(|halt| match halt {
            // A reply that was cut off is quoted, and a remote's URL may hold a token.
            Halt::Query(error) if error.said.contains("://") => {
                QueryError::new(error.asked, error.fault, "").into()
            }
            halt => halt,
        })?;
        Ok(urls.items().iter().find_map(|url| Self::of_remote(url)).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(address: Address) -> (String, String) {
        (address.org.unwrap().to_string(), address.project.unwrap())
    }

    #[test]
    fn reads_each_form_of_remote() {
        let table = [
            ("https://me@dev.azure.com/o/My%20P/_git/r", "https://dev.azure.com/o", "My P"),
            ("https://dev.azure.com/o/_git/same", "https://dev.azure.com/o", "same"),
            ("git@ssh.dev.azure.com:v3/o/My%20P/r", "https://dev.azure.com/o", "My P"),
            ("o@vs-ssh.visualstudio.com:v3/o/p/r", "https://dev.azure.com/o", "p"),
            ("https://o.visualstudio.com/p/_git/r", "https://o.visualstudio.com", "p"),
            (
                "https://o.visualstudio.com/DefaultCollection/p/_git/r",
                "https://o.visualstudio.com/DefaultCollection",
                "p",
            ),
            ("https://tfs:8443/tfs/Main/p/_git/r", "https://tfs:8443/tfs/Main", "p"),
        ];
        for (remote, org, project) in table {
            assert_eq!(
                parts(Address::of_remote(remote).unwrap()),
                (org.to_owned(), project.to_owned())
            );
        }
        for remote in ["git@github.com:o/r", "https://github.com/o/_r", "/srv/_git/r"] {
            assert_eq!(Address::of_remote(remote), None);
        }
    }

    #[test]
    fn both_addresses_of_an_organisation_are_one() {
        let url = |text: &str| text.parse::<Url>().unwrap();
        assert!(same_org(&url("https://dev.azure.com/Org/"), &url("https://org.visualstudio.com")));
        assert!(!same_org(&url("https://dev.azure.com/a"), &url("https://dev.azure.com/b")));
        assert!(!same_org(&url("https://a.test"), &url("https://b.test")));
    }
}
