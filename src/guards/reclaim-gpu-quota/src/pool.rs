//! The quotas of cores, and which machines count against each.

use ci_guards_core::{Fault, QueryError};

use crate::args::Priority;
use crate::arm::{Size, Usage};
use crate::names::folded;

/// A quota of cores.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Pool {
    Family(String),
    Region,
    Spot,
}

impl Pool {
    /// The pools that such a machine counts against, the narrowest first.
    pub(crate) fn all_of(size: &Size, priority: Priority) -> Vec<Self> {
        match priority {
            Priority::Regular => vec![Self::Family(size.family.clone()), Self::Region],
            Priority::Spot => vec![Self::Spot],
        }
    }

    pub(crate) fn usage<'u>(&self, usages: &'u [Usage]) -> Result<&'u Usage, QueryError> {
        let name = match self {
            Self::Family(family) => family,
            Self::Region => "cores",
            Self::Spot => "lowprioritycores",
        };
        usages.iter().find(|usage| folded(&usage.name.value) == name).ok_or_else(|| {
            QueryError::new("the list of quotas", Fault::Withheld(format!("it lacks `{name}`")), "")
        })
    }

    pub(crate) fn is_drawn_on_by(&self, size: &Size, priority: Option<Priority>) -> bool {
        priority.is_some_and(|priority| Self::all_of(size, priority).contains(self))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_draws_on_its_family_and_its_region_or_else_on_spot() {
        let size = Size { family: "t4".to_owned(), cores: 4, gpus: 1 };
        let pools =
            [Pool::Family("t4".into()), Pool::Family("a10".into()), Pool::Region, Pool::Spot];
        let drawn = |priority| pools.each_ref().map(|pool| pool.is_drawn_on_by(&size, priority));
        assert_eq!(drawn(Some(Priority::Regular)), [true, false, true, false]);
        assert_eq!(drawn(Some(Priority::Spot)), [false, false, false, true]);
        assert_eq!(drawn(None), [false; 4]);
    }
}
