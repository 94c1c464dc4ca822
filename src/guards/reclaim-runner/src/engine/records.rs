//! The parts of an engine's replies that the guard reads. A container's environment is not among them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use ci_guards_process::containers::Record;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Container {
    pub(crate) id: String,
    #[serde(deserialize_with = "name")]
    pub(crate) name: String,
    #[serde(deserialize_with = "time")]
    pub(crate) created: SystemTime,
    /// The id of its image.
    pub(crate) image: String,
    pub(crate) config: Config,
    #[serde(deserialize_with = "nullable")]
    pub(crate) mounts: Vec<Mount>,
    #[serde(default, rename = "State", deserialize_with = "started")]
    pub(crate) started: Option<SystemTime>,
    /// Whether it has a restart policy.
    #[serde(default, rename = "HostConfig", deserialize_with = "restarts")]
    pub(crate) restarts: bool,
}

impl Container {
    /// The label with the folder of its Compose project.
    pub(crate) const COMPOSE_FOLDER: &str = "com.docker.compose.project.working_dir";

    /// When it was created or last started.
    pub(crate) fn began(&self) -> SystemTime {
        self.started.map_or(self.created, |started| started.max(self.created))
    }

    /// What ties it to a client.
    pub(crate) fn record(&self) -> Record {
        Record {
            id: self.id.clone(),
            name: self.name.clone(),
            created: self.created,
            began: self.began(),
            image: self.config.image.clone(),
            command: self.config.cmd.clone(),
            is_attached: self.config.attach_stdout,
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Config {
    pub(crate) image: String,
    #[serde(deserialize_with = "nullable")]
    pub(crate) labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "nullable")]
    pub(crate) cmd: Vec<String>,
    pub(crate) attach_stdout: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Mount {
    /// The path on the engine's host.
    pub(crate) source: PathBuf,
    pub(crate) destination: PathBuf,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Image {
    pub(crate) id: String,
    #[serde(default, deserialize_with = "nullable")]
    pub(crate) repo_tags: Vec<String>,
    #[serde(default, deserialize_with = "nullable")]
    pub(crate) repo_digests: Vec<String>,
    /// The id of the step of a build that came before it.
    #[serde(default)]
    pub(crate) parent: String,
    #[serde(default, rename = "RootFS", deserialize_with = "nullable")]
    root: Root,
    /// A reproducible build can leave it out.
    created: Option<String>,
    #[serde(default)]
    pub(crate) size: u64,
    metadata: Option<Metadata>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Metadata {
    last_tag_time: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Root {
    #[serde(deserialize_with = "nullable")]
    layers: Vec<String>,
}

impl Image {
    /// Its tags and digests.
    pub(crate) fn references(&self) -> impl Iterator<Item = &String> {
        self.repo_tags.iter().chain(&self.repo_digests)
    }

    /// Its references, also as users write them. Podman always puts the registry first.
    pub(crate) fn names(&self) -> Vec<String> {
        let short = self.references().filter_map(|name| {
            let homes = ["docker.io/library/", "docker.io/", "localhost/"];
            homes.iter().find_map(|home| name.strip_prefix(home))
        });
        self.references().cloned().chain(short.map(str::to_owned)).collect()
    }

    pub(crate) fn layers(&self) -> &[String] {
        &self.root.layers
    }

    pub(crate) fn shares_layers(&self, other: &Self) -> bool {
        self.layers().first().is_some_and(|first| other.layers().first() == Some(first))
    }

    pub(crate) fn is_built_on(&self, base: &Self) -> bool {
        !base.layers().is_empty() && self.layers().starts_with(base.layers())
    }

    /// Podman's records have no `Metadata`.
    pub(crate) fn is_dockers(&self) -> bool {
        self.metadata.is_some()
    }

    /// When it came to this host, if the engine records that, and else when it was built.
    /// One with neither date counts as the oldest.
    pub(crate) fn arrived(&self) -> SystemTime {
        let tagged = self.metadata.as_ref().and_then(|metadata| metadata.last_tag_time.as_deref());
        // Docker writes the year 1 for "never".
        let dates = [self.created.as_deref(), tagged].into_iter().flatten();
        let dates = dates.flat_map(str::parse::<jiff::Timestamp>).map(SystemTime::from);
        dates.fold(SystemTime::UNIX_EPOCH, SystemTime::max)
    }
}

/// The reply to `info`. Docker and Podman each fill their own fields.
#[derive(Debug, Deserialize)]
pub(super) struct Info {
    #[serde(rename = "DockerRootDir")]
    docker_root: Option<PathBuf>,
    #[serde(rename = "Containers")]
    containers: Option<usize>,
    #[serde(rename = "Images")]
    images: Option<usize>,
    store: Option<Store>,
    #[serde(default, rename = "DriverStatus")]
    driver: Value,
    #[serde(default, rename = "Containerd")]
    containerd: Value,
    #[serde(default, rename = "ClientInfo")]
    client: Value,
    #[serde(rename = "Name")]
    hostname: Option<String>,
    #[serde(default)]
    host: Value,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Store {
    graph_root: PathBuf,
    container_store: Option<Count>,
    image_store: Option<Count>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
struct Count {
    number: usize,
}

impl Info {
    pub(super) fn containers(&self) -> Option<usize> {
        self.containers.or_else(|| Some(self.store.as_ref()?.container_store?.number))
    }

    pub(super) fn images(&self) -> Option<usize> {
        self.images.or_else(|| Some(self.store.as_ref()?.image_store?.number))
    }

    /// Whether the images are in the system's containerd. One that Docker starts itself has another
    /// socket, and keeps them in Docker's data folder.
    pub(super) fn uses_containerd_store(&self) -> bool {
        let socket = self.containerd["Address"].as_str();
        self.driver.to_string().contains("io.containerd.snapshotter")
            && socket.is_none_or(|socket| socket.ends_with("/run/containerd/containerd.sock"))
    }

    /// The engine's host name, if a context has chosen the engine.
    pub(super) fn host_of_context(&self) -> Option<&str> {
        self.client["Context"]
            .as_str()
            .filter(|name| *name != "default")
            .and(self.hostname.as_deref())
    }

    pub(super) fn is_podmans(&self) -> bool {
        self.store.is_some()
    }

    /// The engine's host name, if Podman has reached it over a connection.
    pub(super) fn host_of_connection(&self) -> Option<&str> {
        (self.host["serviceIsRemote"] == true).then(|| self.host["hostname"].as_str().unwrap_or(""))
    }

    /// `None` from a client that got no answer, which can still exit 0.
    pub(super) fn storage(&self) -> Option<PathBuf> {
        (self.docker_root.clone())
            .or(self.store.as_ref().map(|store| store.graph_root.clone()))
            .filter(|root| root.is_absolute())
    }
}

fn name<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    Ok(String::deserialize(input)?.trim_start_matches('/').to_owned())
}

fn time<'de, D: Deserializer<'de>>(input: D) -> Result<SystemTime, D::Error> {
    String::deserialize(input)?.parse::<jiff::Timestamp>().map(Into::into).map_err(Error::custom)
}

fn started<'de, D: Deserializer<'de>>(input: D) -> Result<Option<SystemTime>, D::Error> {
    let state = Value::deserialize(input)?;
    state.get("StartedAt").map(time).transpose().map_err(Error::custom)
}

fn restarts<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    let settings = Value::deserialize(input)?;
    Ok(settings["RestartPolicy"]["Name"].as_str().is_some_and(|name| !["", "no"].contains(&name)))
}

fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn only_the_systems_containerd_keeps_images_elsewhere() {
        let snapshotter = json!([["driver-type", "io.containerd.snapshotter.v1"]]);
        for (driver, socket, expected) in [
            (&snapshotter, json!("/run/containerd/containerd.sock"), true),
            (&snapshotter, Value::Null, true),
            (&snapshotter, json!("/var/run/docker/containerd/containerd.sock"), false),
            (&Value::Null, json!("/run/containerd/containerd.sock"), false),
        ] {
            let reply = json!({"DriverStatus": driver, "Containerd": {"Address": socket}});
            assert_eq!(from_value::<Info>(reply).unwrap().uses_containerd_store(), expected);
        }
    }

    #[test]
    fn a_context_names_its_host_and_an_image_has_its_short_names() {
        for (context, expected) in [("default", None), ("lab", Some("gpu-2"))] {
            let reply = json!({"Name": "gpu-2", "ClientInfo": {"Context": context}});
            assert_eq!(from_value::<Info>(reply).unwrap().host_of_context(), expected);
        }
        let image = json!({
            "Id": "a", "Created": "2025-01-01T00:00:00Z", "RepoTags": null,
            "RepoDigests": ["docker.io/library/bb@sha256:1"],
        });
        let names = from_value::<Image>(image).unwrap().names();
        assert_eq!(names, ["docker.io/library/bb@sha256:1", "bb@sha256:1"]);
    }

    #[test]
    fn an_image_needs_no_date() {
        let tagged = json!({"LastTagTime": "1970-01-01T00:00:05Z"});
        for (image, seconds) in [
            (json!({"Id": "a", "Metadata": tagged}), 5),
            (json!({"Id": "a", "Created": "", "Metadata": {}}), 0),
            (json!({"Id": "a", "Created": null}), 0),
        ] {
            let expected = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(seconds);
            assert_eq!(from_value::<Image>(image).unwrap().arrived(), expected);
        }
    }

    #[test]
    fn podmans_replies_are_read_too() {
        let info = |reply| from_value::<Info>(reply).unwrap().storage();
        assert_eq!(info(json!({"store": {"graphRoot": "/s"}})), Some("/s".into()));
        assert_eq!(info(json!({"DockerRootDir": "", "ServerErrors": ["no daemon"]})), None);
        let container: Container = from_value(json!({
            "Id": "a", "Name": "b", "Created": "1970-01-01T01:00:02.5+01:00", "Image": "c",
            "Config": {"Labels": null}, "Mounts": null,
        }))
        .unwrap();
        assert_eq!(
            container.created,
            SystemTime::UNIX_EPOCH + std::time::Duration::from_millis(2500)
        );
    }
}
