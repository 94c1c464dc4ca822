//! Which containers are proven to be a client's. It does no I/O.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::client::Client;

/// What an engine says of a container.
#[derive(Debug, Clone)]
pub struct Record {
    /// Its full id.
    pub id: String,
    /// Its name, without Docker's slash.
    pub name: String,
    /// When it was made.
    pub created: SystemTime,
    /// When it was made or last started.
    pub began: SystemTime,
    /// Its image, as it was named.
    pub image: String,
    /// Its command.
    pub command: Vec<String>,
    /// Whether it was made for a client that waits for it. Podman does not tell.
    pub is_attached: bool,
}

/// The ids of the `containers` that `ours` started. `all` are the clients that this host runs now.
pub fn started_by(ours: &[Client], all: &[Client], containers: &[Record]) -> BTreeSet<String> {
    let is_ours = |one: &Client| ours.iter().any(|own| own.process.is_same(&one.process));
    let mut proven = BTreeSet::new();
    for client in ours {
        let is_running = all.iter().any(|one| one.process.is_same(&client.process));
        let (found, most): (Vec<_>, _) = if client.ids().next().is_some() {
            // Its container's output, which passes through it, could name another.
            let is_requested = |one: &&Record| {
                client.ids().any(|id| *id == one.id)
                    && if client.creates {
                        could_be_made_by(one, client)
                    } else {
                        one.began >= client.began
                    }
            };
            let is_single = client.creates && client.ids().count() > 1;
            let found: Vec<_> = containers.iter().filter(is_requested).collect();
            (found, if is_single { 1 } else { usize::MAX })
        } else if is_running && (client.requested.is_none() || client.process.name != "docker") {
            // A client that still waits has a container. If only one fits, that is the one.
            let found: Vec<_> = containers.iter().filter(|one| fits(one, client)).collect();
            let mut rivals = all.iter().filter(|one| !is_ours(one));
            let is_disputed = rivals.any(|rival| found.iter().any(|one| fits(one, rival)));
            let twins = all.iter().filter(|one| is_ours(one) && one.words == client.words);
            (found, if is_disputed { 0 } else { twins.count() })
        } else {
            continue;
        };
        if found.len() <= most {
            proven.extend(found.into_iter().map(|one| one.id.clone()));
        }
    }
    proven
}

fn could_be_made_by(container: &Record, client: &Client) -> bool {
    container.created >= client.began && client.words.iter().any(|word| is_image(container, word))
}

/// Whether the client's command line describes the container.
fn fits(container: &Record, client: &Client) -> bool {
    let Some(at) = client.words.iter().position(|word| is_image(container, word)) else {
        return false;
    };
    let mut flags = client.words[..at].iter();
    let mut name = None;
    while let Some(flag) = flags.next() {
        let next = || (flag == "--name").then(|| flags.clone().next())?.map(String::as_str);
        name = flag.strip_prefix("--name=").or_else(next).or(name);
    }
    // Without a command of its own, it runs the image's.
    let has_command = client.words.last().is_some_and(|last| is_image(container, last))
        || !container.command.is_empty() && client.words.ends_with(&container.command);
    client.creates
        && container.created >= client.began
        && (container.is_attached || client.process.name != "docker")
        && has_command
        && name.is_none_or(|name| name == container.name)
}

/// Podman adds the registry and the tag.
fn is_image(container: &Record, word: &str) -> bool {
    let image = container.image.as_str();
    [image, image.trim_end_matches(":latest")].iter().any(|image| {
        image.strip_suffix(word).is_some_and(|home| home.is_empty() || home.ends_with('/'))
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::proc::Process;

    fn at(seconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
    }

    fn client(pid: u32, line: &str, requested: Option<&str>) -> Client {
        let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
        let client = Client::parse(&Process::hidden(pid, &words[0]), at(10), &words[1..]).unwrap();
        let requested = requested.map(|ids| ids.split_whitespace().map(str::to_owned).collect());
        Client { requested, ..client }
    }

    #[test]
    fn a_container_is_a_clients_only_if_no_other_can_be() {
        let containers = [("a", 11, "x"), ("b", 11, "x"), ("c", 11, "y"), ("old", 9, "y")].map(
            |(id, time, command)| Record {
                id: id.to_owned(),
                name: id.to_owned(),
                created: at(time),
                began: at(time),
                image: "localhost/bb:latest".to_owned(),
                command: vec![command.to_owned()],
                is_attached: true,
            },
        );
        for (line, requested, rival, expected) in [
            ("docker run bb x", Some("a"), "docker run bb x", "a"),
            ("docker -H there --tls container run bb x", Some("a old"), "", "a"),
            ("docker run bb x", Some("a b"), "", ""),
            ("docker run bb y", Some(""), "", ""),
            ("docker start -a c", Some("c"), "", "c"),
            ("docker start -a old", Some("old"), "", ""),
            ("docker start -a c", None, "", ""),
            ("docker run bb x", None, "", ""),
            ("docker run --name b bb x", None, "docker run --name=a bb x", "b"),
            ("docker run --name old bb y", None, "", ""),
            ("docker run --rm bb y", None, "docker run bb x", "c"),
            ("docker run --rm bb y", None, "docker run bb y", ""),
            ("podman run bb y", Some(""), "", "c"),
            ("podman run b y", None, "", ""),
        ] {
            let mut all = vec![client(1, line, requested)];
            all.extend((!rival.is_empty()).then(|| client(2, rival, None)));
            let found = Vec::from_iter(started_by(&all[..1], &all, &containers));
            assert_eq!(found.join(" "), expected, "{line} beside {rival}");
        }
        let twins = [1, 2].map(|pid| client(pid, "docker run bb x", None));
        assert_eq!(started_by(&twins, &twins, &containers).len(), 2);
        assert_eq!(started_by(&twins, &[], &containers).len(), 0);
    }
}
