//! This job's GPUs: the host's, less what its variables hide. Every guard counts by these rules.

use ci_guards_core::{QueryError, Sorting};

use crate::model::{Gpu, Usable, Vendor};
use crate::visibility::{self, Variables};

/// What each vendor's driver said.
pub(crate) type Answers = Vec<(Vendor, Result<Vec<Gpu>, QueryError>)>;

/// The GPUs that a job could use, and those about which nothing is known.
#[derive(Debug, Clone, Default)]
pub struct JobGpus {
    /// An entry for each vendor that has a GPU on the host. The one that the job prefers is first.
    pub vendors: Vec<Usable>,
    /// The drivers that gave no answer. `None` stands for a vendor that we cannot read.
    pub unanswered: Vec<(Option<Vendor>, QueryError)>,
}

impl JobGpus {
    pub(crate) fn new(answers: Answers, other: Option<QueryError>, variable: Variables) -> Self {
        let (mut job, mut hosts) = (Self::default(), Vec::new());
        for (vendor, answer) in answers {
            match answer {
                Ok(cards) if cards.is_empty() => {}
                Ok(cards) => hosts.push((vendor, cards)),
                Err(error) => job.unanswered.push((Some(vendor), error)),
            }
        }
        job.unanswered.extend(other.map(|error| (None, error)));
        // A processor's graphics unit never stands in for another vendor's GPU.
        if hosts.len() + job.unanswered.len() > 1 {
            hosts.retain(|(_, cards)| cards.iter().any(|card| !card.integrated));
        }
        for (vendor, cards) in &hosts {
            let mut usable = visibility::usable(*vendor, cards, variable);
            // Both vendors read CUDA's variable, and a UUID in it is meant for one of them.
            let mut others = hosts.iter().filter(|(of, _)| of != vendor).flat_map(|(_, all)| all);
            usable.unmatched.take_if(|uuid| others.any(|card| visibility::names(uuid, card)));
            job.vendors.push(usable);
        }
        if visibility::prefers_amd(variable) {
            job.vendors.order_by_key(|usable| usable.vendor != Some(Vendor::Amd));
        }
        job
    }

    /// The first vendor with `wanted` usable GPUs, or else the one with the most. Too few is an
    /// error if a driver that gave no answer might have more.
    pub fn best(&self, wanted: usize) -> Result<Usable, QueryError> {
        if let Some(enough) = self.vendors.iter().find(|usable| usable.count >= wanted) {
            return Ok(enough.clone());
        }
        match self.unanswered.first() {
            Some((_, error)) => Err(error.clone()),
            None => {
                let most = self.vendors.iter().max_by_key(|usable| usable.count);
                Ok(most.cloned().unwrap_or_default())
            }
        }
    }

    /// Why this vendor's driver gave no answer, if it gave none.
    pub fn failure(&self, vendor: Vendor) -> Option<&QueryError> {
        self.unanswered.iter().find(|(of, _)| *of == Some(vendor)).map(|(_, error)| error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(variables: &[(&str, &str)]) -> JobGpus {
        let card = |uuid: &str| Ok(vec![Gpu { uuid: uuid.to_owned(), ..Gpu::default() }]);
        let variable = |name: &str| {
            variables.iter().find(|(n, _)| name.starts_with(n)).map(|(_, v)| v.to_string())
        };
        let answers = vec![(Vendor::Nvidia, card("GPU-aa-1")), (Vendor::Amd, card("GPU-00bb"))];
        JobGpus::new(answers, None, &variable)
    }

    #[test]
    fn with_both_vendors_a_uuid_is_missing_only_if_neither_has_it() {
        let missing = |list| {
            let vendors = job(&[("CUDA_V", list)]).vendors;
            vendors.into_iter().find_map(|usable| usable.unmatched)
        };
        assert_eq!([missing("GPU-aa-1"), missing("GPU-00BB")], [None, None]);
        assert_eq!(missing("GPU-aa-1,GPU-cc").unwrap(), "GPU-cc");
    }

    #[test]
    fn the_variables_choose_the_vendor() {
        let vendor = |variables| job(variables).best(1).unwrap().vendor.unwrap();
        assert_eq!(vendor(&[]), Vendor::Nvidia);
        assert_eq!(vendor(&[("ROCR", "0")]), Vendor::Amd);
        assert_eq!(vendor(&[("CUDA_V", "GPU-00bb")]), Vendor::Amd);
    }
}
