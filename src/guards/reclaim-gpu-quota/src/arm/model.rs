//! Resource Manager's replies, cut down to what decides.

use std::collections::{BTreeMap, HashMap};
use std::time::SystemTime;

use ci_guards_core::text;
use serde::Deserialize;
use serde_json::Value;

use crate::args::Priority;
use crate::names::folded;
use crate::time;

pub(crate) type Tags = Option<BTreeMap<String, Option<String>>>;

/// A field of which only the presence matters.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub(crate) struct Present {}

/// A VM or a scale set.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Resource {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) location: String,
    pub(crate) tags: Tags,
    pub(crate) managed_by: Option<String>,
    sku: Option<SetSku>,
    #[serde(default)]
    pub(crate) properties: Properties,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
struct SetSku {
    name: Option<String>,
    capacity: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Properties {
    vm_id: Option<String>,
    unique_id: Option<String>,
    time_created: Option<String>,
    pub(crate) provisioning_state: Option<String>,
    hardware_profile: Option<Hardware>,
    priority: Option<String>,
    pub(crate) orchestration_mode: Option<String>,
    virtual_machine_profile: Option<Box<Properties>>,
    pub(crate) virtual_machine_scale_set: Option<Present>,
    pub(crate) sku_profile: Option<Present>,
    pub(crate) priority_mix_policy: Option<Present>,
    capacity_reservation: Option<Reserved>,
    host: Option<Present>,
    host_group: Option<Present>,
    storage_profile: Option<Storage>,
    network_profile: Option<Network>,
    instance_view: Option<Box<Value>>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Hardware {
    vm_size: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reserved {
    capacity_reservation_group: Option<Present>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Storage {
    os_disk: Option<Attached>,
    data_disks: Option<Vec<Attached>>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Network {
    network_interfaces: Option<Vec<Attached>>,
}

/// A disk or a network interface.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attached {
    #[serde(alias = "id")]
    name: Option<String>,
    delete_option: Option<String>,
    properties: Option<Box<Attached>>,
}

pub(super) fn is_set(id: &str) -> bool {
    id.rsplit('/').nth(1).is_some_and(|kind| kind.eq_ignore_ascii_case("virtualMachineScaleSets"))
}

fn power_state(instance_view: &Value) -> Option<&str> {
    let statuses = instance_view["statuses"].as_array()?;
    statuses.iter().find_map(|status| status["code"].as_str()?.strip_prefix("PowerState/"))
}

fn is_deallocated(instance_view: &Value) -> bool {
    matches!(power_state(instance_view), Some("deallocated" | "deallocating"))
}

impl Resource {
    pub(crate) fn is_set(&self) -> bool {
        is_set(&self.id)
    }

    /// Its subscription and group, if its id is that of a VM or a whole scale set and nothing else.
    pub(crate) fn home(&self) -> Option<(&str, &str)> {
        let ["", subscriptions, subscription, groups, group, providers, provider, kind, name] =
            self.id.split('/').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let words = [
            (subscriptions, "subscriptions"),
            (groups, "resourceGroups"),
            (providers, "providers"),
            (provider, "Microsoft.Compute"),
            (name, &self.name),
        ];
        let is_kind = self.is_set() || kind.eq_ignore_ascii_case("virtualMachines");
        (is_kind
            && !name.is_empty()
            && words.iter().all(|(is, must)| is.eq_ignore_ascii_case(must)))
        .then_some((subscription, group))
    }

    pub(crate) fn group(&self) -> &str {
        self.id.split('/').nth(4).unwrap_or("")
    }

    /// The same name with another of these is a new machine.
    pub(crate) fn identity(&self) -> Option<&str> {
        self.properties.vm_id.as_deref().or(self.properties.unique_id.as_deref())
    }

    pub(crate) fn size(&self) -> &str {
        let of_machine = || self.properties.hardware_profile.as_ref()?.vm_size.as_deref();
        if self.is_set() {
            self.sku.as_ref().and_then(|sku| sku.name.as_deref())
        } else {
            of_machine()
        }
        .unwrap_or("")
    }

    /// The VMs that it stands for. Those of a flexible set are listed themselves.
    pub(crate) fn count(&self) -> u64 {
        match self.properties.orchestration_mode.as_deref() {
            _ if !self.is_set() => 1,
            Some("Flexible") => 0,
            _ => self.sku.as_ref().and_then(|sku| sku.capacity).map_or(0, u64::from),
        }
    }

    fn profile(&self) -> &Properties {
        self.properties.virtual_machine_profile.as_deref().unwrap_or(&self.properties)
    }

    /// `None` for a value that is not known.
    pub(crate) fn priority(&self) -> Option<Priority> {
        match self.profile().priority.as_deref() {
            None | Some("Regular") => Some(Priority::Regular),
            Some("Spot" | "Low") => Some(Priority::Spot),
            Some(_) => None,
        }
    }

    /// A reservation or a dedicated host holds its quota.
    pub(crate) fn is_hosted(&self) -> bool {
        let is_reserved = self
            .profile()
            .capacity_reservation
            .as_ref()
            .is_some_and(|r| r.capacity_reservation_group.is_some());
        is_reserved || self.properties.host.is_some() || self.properties.host_group.is_some()
    }

    pub(crate) fn created(&self) -> Option<SystemTime> {
        #[expect(clippy::disallowed_methods, reason = "a resource of unknown age is protected")]
        time::parse(self.properties.time_created.as_deref()?).ok()
    }

    pub(crate) fn is_deleting(&self) -> bool {
        self.properties.provisioning_state.as_deref() == Some("Deleting")
    }

    /// Known only for a VM that was read by its id.
    pub(crate) fn power_state(&self) -> Option<&str> {
        power_state(self.properties.instance_view.as_deref()?)
    }

    pub(crate) fn is_deallocated(&self) -> bool {
        self.properties.instance_view.as_deref().is_some_and(is_deallocated)
    }

    /// Its disks and network interfaces that go with it, or else those that stay.
    pub(crate) fn attached(&self, goes: bool) -> Vec<&str> {
        let disks = self
            .properties
            .storage_profile
            .iter()
            .flat_map(|s| s.os_disk.iter().chain(s.data_disks.iter().flatten()));
        let cards = self
            .properties
            .network_profile
            .iter()
            .flat_map(|network| network.network_interfaces.iter().flatten());
        let all = disks.chain(cards).filter(|item| {
            (item.properties.as_deref().unwrap_or(item).delete_option.as_deref() == Some("Delete"))
                == goes
        });
        all.filter_map(|item| item.name.as_deref()?.rsplit('/').next()).collect()
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct Instance {
    properties: InstanceProperties,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct InstanceProperties {
    protection_policy: Option<BTreeMap<String, Value>>,
    instance_view: Option<Value>,
}

impl Instance {
    pub(crate) fn is_deallocated(&self) -> bool {
        self.properties.instance_view.as_ref().is_some_and(is_deallocated)
    }

    pub(crate) fn is_protected(&self) -> bool {
        self.properties
            .protection_policy
            .iter()
            .flat_map(BTreeMap::values)
            .any(|value| *value == true)
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Group {
    pub(crate) name: String,
    pub(crate) managed_by: Option<String>,
    pub(crate) tags: Tags,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Usage {
    pub(crate) name: UsageName,
    pub(crate) current_value: u64,
    pub(crate) limit: i64,
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct UsageName {
    pub(crate) value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Sku {
    resource_type: Option<String>,
    name: Option<String>,
    family: Option<String>,
    #[serde(default, deserialize_with = "counts")]
    capabilities: [u64; 2],
}

/// `vCPUs` and `GPUs`. The other sixty capabilities of a size are not kept.
fn counts<'de, D: serde::Deserializer<'de>>(from: D) -> Result<[u64; 2], D::Error> {
    #[derive(Deserialize)]
    struct Capability<'a> {
        #[serde(borrow, default)]
        name: std::borrow::Cow<'a, str>,
        #[serde(borrow, default)]
        value: std::borrow::Cow<'a, str>,
    }
    let all = Option::<Vec<Capability>>::deserialize(from)?.unwrap_or_default();
    let count = |name: &str| {
        all.iter().find(|one| one.name == name).and_then(|one| text::number::<u32>(&one.value))
    };
    Ok(["vCPUs", "GPUs"].map(|name| count(name).map_or(0, u64::from)))
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Size {
    /// Folded. It cannot be derived from the size's name.
    pub(crate) family: String,
    pub(crate) cores: u64,
    pub(crate) gpus: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Catalogue(HashMap<String, Size>);

impl Catalogue {
    pub(super) fn of(skus: Vec<Sku>) -> Self {
        let sizes = skus.into_iter().filter_map(|sku| {
            let [cores, gpus] = sku.capabilities;
            let size = Size { family: folded(sku.family.as_deref().unwrap_or("")), cores, gpus };
            (sku.resource_type? == "virtualMachines").then_some((folded(&sku.name?), size))
        });
        Self(sizes.collect())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Size> {
        self.0.get(&folded(name))
    }
}
