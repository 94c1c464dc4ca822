//! An engine's images at one moment, and which of them may go.

use std::time::SystemTime;

use crate::clean::choose::{Rules, Stored};
use crate::engine::{Engine, Image};
use crate::findings::Findings;

pub(super) struct Images {
    pub(super) all: Vec<Image>,
    /// The names and ids of those that a container, the repair or this job needs.
    needed: Vec<String>,
}

impl Images {
    /// `None` after a failure, which is recorded.
    pub(super) fn list(
        engine: &Engine,
        helper: Option<&String>,
        rules: &Rules,
        findings: &mut Findings,
    ) -> Option<Self> {
        let client = engine.client;
        let mut all = findings.ask("which images there are", |call| client.images(call))?;
        // The steps of a build go with the image that it made.
        let parents: Vec<_> = all.iter().map(|image| image.parent.clone()).collect();
        all.retain(|image| image.references().next().is_some() || !parents.contains(&image.id));
        let mut needed: Vec<_> = engine.containers.iter().map(|one| one.image.clone()).collect();
        needed.extend(helper.into_iter().flat_map(|name| [name.clone(), format!("{name}:latest")]));
        if let Some(start) = rules.prune_before.filter(|_| all.iter().any(Image::is_dockers)) {
            let touched = |call: ci_guards_step::Call<'_>| client.images_touched(start, call);
            needed.extend(findings.ask("which images are new", touched)?);
        }
        Some(Self { all, needed })
    }

    /// Whether it may go, and no image that stays has all of its layers.
    pub(super) fn may_delete(&self, image: &Image, rules: &Rules) -> bool {
        self.is_free(image, rules) && self.holders(image).all(|other| self.is_free(other, rules))
    }

    /// The other images that are built on it, so that deleting it alone frees nothing.
    pub(super) fn holders<'a>(&'a self, image: &'a Image) -> impl Iterator<Item = &'a Image> {
        self.all.iter().filter(|other| other.id != image.id && other.is_built_on(image))
    }

    /// A base is as new as the newest image that is built on it.
    pub(super) fn age(&self, image: &Image) -> SystemTime {
        self.holders(image).map(Image::arrived).fold(image.arrived(), SystemTime::max)
    }

    fn is_free(&self, image: &Image, rules: &Rules) -> bool {
        let names = image.names();
        let is_in_use = names.iter().chain([&image.id]).any(|name| self.needed.contains(name));
        let repositories = names.iter().filter_map(|name| {
            Some(name.split_once('@').or_else(|| name.rsplit_once(':'))?.0.to_owned())
        });
        let names: Vec<_> = names.iter().cloned().chain(repositories).collect();
        rules.may_prune(&Stored { names: &names, changed: image.arrived(), is_in_use })
    }
}
