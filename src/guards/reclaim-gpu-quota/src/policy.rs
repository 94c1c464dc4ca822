//! What may be deleted, and in which order. Nothing here asks Azure or reads a clock.

use std::time::{Duration, SystemTime};

use ci_guards_core::QueryError;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::args::Scope;
use crate::arm::{Group, Locks, Resource, Tags};
use crate::earlier_jobs::EarlierJobs;
use crate::names::folded;

const MIN_AGE: Duration = Duration::from_secs(3600);
const OF_THIS_RUN: &str = "is younger than this CI run";
const KEEP_TAGS: [&str; 3] = ["buildID", "KEEP_VMSS", "DO-NOT-DELETE"];

pub(crate) struct Policy<'a> {
    scope: &'a Scope,
    names: GlobSet,
    groups: GlobSet,
    only_groups: GlobSet,
    /// An error here matters only once a resource is judged: a create that succeeds needs no age.
    run_began: Result<SystemTime, QueryError>,
}

fn globs(patterns: &[String]) -> Result<GlobSet, String> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        // As one pattern this would match nothing, and so protect nothing.
        if pattern.contains(char::is_whitespace) || pattern.contains(',') && !pattern.contains('{')
        {
            return Err(format!(
                "`{pattern}` is not a single pattern: repeat the flag for each, or put one per line in an input"
            ));
        }
        set.add(
            GlobBuilder::new(&pattern.to_lowercase()).build().map_err(|error| error.to_string())?,
        );
    }
    set.build().map_err(|error| error.to_string())
}

impl<'a> Policy<'a> {
    pub(crate) fn new(
        scope: &'a Scope,
        run_began: Result<SystemTime, QueryError>,
    ) -> Result<Self, String> {
        if let Some(tag) =
            scope.protect_tag.iter().find(|tag| tag.starts_with('=') || tag.ends_with('='))
        {
            return Err(format!(
                "--protect-tag {tag} has an empty key or value: is a variable unset?"
            ));
        }
        let (names, groups, only_groups) =
            (globs(&scope.protect_name)?, globs(&scope.protect_group)?, globs(&scope.only_group)?);
        Ok(Self { scope, names, groups, only_groups, run_began })
    }

    /// Why the resource must stay. A scale set that passes still needs its instances checked.
    pub(crate) fn protection(
        &self,
        resource: &Resource,
        group: Option<&Group>,
        locks: &Locks,
        earlier_jobs: &EarlierJobs,
        now: SystemTime,
    ) -> Result<Option<String>, QueryError> {
        let run_began = self.run_began.clone()?;
        let (scope, properties) = (self.scope, &resource.properties);
        let group_name = resource.group().to_lowercase();
        let tags = [Some(&resource.tags), group.map(|group| &group.tags)];
        if let Some(why) = tags.into_iter().flatten().find_map(|tags| self.protecting_tag(tags)) {
            return Ok(Some(why));
        }
        let created = resource.created();
        let is_managed = |by: &Option<String>| by.as_ref().is_some_and(|by| !by.is_empty());
        let mode = properties.orchestration_mode.as_deref();
        let rules = [
            (
                !resource
                    .home()
                    .is_some_and(|(id, _)| id.eq_ignore_ascii_case(&scope.subscription)),
                "is not a VM or scale set of this subscription",
            ),
            (folded(&resource.location) != scope.location, "is in another region"),
            (folded(resource.size()) != folded(&scope.size), "has another size"),
            (resource.priority() != Some(scope.priority), "has another priority"),
            (self.names.is_match(resource.name.to_lowercase()), "matches --protect-name"),
            (self.groups.is_match(&group_name), "matches --protect-group"),
            (
                !scope.only_group.is_empty() && !self.only_groups.is_match(&group_name),
                "is outside --only-group",
            ),
            (group.is_none(), "is in a group that cannot be read"),
            (group_name.starts_with("mc_"), "belongs to AKS"),
            (group.is_some_and(|group| is_managed(&group.managed_by)), "is in a managed group"),
            (
                properties.virtual_machine_scale_set.is_some() || is_managed(&resource.managed_by),
                "is a member of a scale set, or managed",
            ),
            (resource.is_set() && mode == Some("Flexible"), "is a flexible scale set"),
            (
                properties.sku_profile.is_some() || properties.priority_mix_policy.is_some(),
                "mixes sizes or priorities",
            ),
            (
                resource.is_set() && mode != Some("Uniform")
                    || resource.identity().is_none()
                    || created.is_none(),
                "cannot be classified",
            ),
            (resource.count() == 0 || resource.is_hosted(), "holds no quota of its own"),
            (
                properties.provisioning_state.as_deref() != Some("Succeeded"),
                "is being changed, or has failed",
            ),
            (locks.cover(&resource.id), "is locked"),
            (age(resource, now) < scope.min_age.unwrap_or(MIN_AGE), "is younger than --min-age"),
            (created >= Some(run_began), OF_THIS_RUN),
        ];
        if let Some((_, why)) = rules.into_iter().find(|(applies, _)| *applies) {
            return Ok(Some(why.to_owned()));
        }
        Ok(earlier_jobs.may_own(created, age(resource, now))?.then(|| OF_THIS_RUN.to_owned()))
    }

    /// Tag names are case-insensitive, and values are case-sensitive.
    fn protecting_tag(&self, tags: &Tags) -> Option<String> {
        tags.iter().flatten().find_map(|(key, value)| {
            let lower = key.to_lowercase();
            let is_it = |rule: &str| match rule.split_once('=') {
                Some((name, wanted)) => {
                    name.to_lowercase() == lower && value.as_deref() == Some(wanted)
                }
                None => rule.to_lowercase() == lower,
            };
            if lower.starts_with("__azuredevopselasticpool") {
                Some("is an agent pool".to_owned())
            } else if lower.starts_with("aks-managed-") || lower.starts_with("karpenter.") {
                Some("belongs to AKS".to_owned())
            } else {
                KEEP_TAGS
                    .into_iter()
                    .chain(self.scope.protect_tag.iter().map(String::as_str))
                    .any(is_it)
                    .then(|| format!("has the tag {key}, on itself or its group"))
            }
        })
    }
}

/// Zero if it is not known.
pub(crate) fn age(resource: &Resource, now: SystemTime) -> Duration {
    // Azure's clock may be ahead of this one.
    match now.duration_since(resource.created().unwrap_or(now)) {
        Ok(age) => Duration::from_secs(age.as_secs()),
        Err(_) => Duration::ZERO,
    }
}

/// The first of `cores`, which are oldest first, after which the budget can still cover the shortfall.
pub(crate) fn next_to_delete(cores: &[u64], shortfall: u64, budget: usize) -> Option<usize> {
    let mut largest: Vec<_> = cores.iter().copied().enumerate().collect();
    largest.sort_by_key(|(_, cores)| std::cmp::Reverse(*cores));
    let others = budget.checked_sub(1)?;
    (0..cores.len()).find(|first| {
        let rest = largest.iter().filter(|(index, _)| index != first).take(others);
        cores[*first] + rest.map(|(_, cores)| cores).sum::<u64>() >= shortfall
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_goes_first_unless_that_wastes_the_budget() {
        let table = [
            (6, 3, Some(0)),
            (18, 3, Some(0)),
            (36, 3, Some(0)),
            (37, 3, None),
            (24, 1, Some(2)),
            (6, 0, None),
        ];
        for (shortfall, budget, expected) in table {
            assert_eq!(
                next_to_delete(&[6, 6, 24], shortfall, budget),
                expected,
                "{shortfall} {budget}"
            );
        }
        assert_eq!(next_to_delete(&[], 1, 3), None);
    }
}
