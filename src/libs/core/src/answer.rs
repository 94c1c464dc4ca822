//! What a query that succeeded can say.

use std::ops::Deref;

/// The reply to a query that answered in full. It has no `Default`, so a failure has nothing to
/// fall back on.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub enum Answer<T> {
    /// The query found something.
    Found(T),
    /// The query succeeded, and found nothing.
    Empty,
}

/// A list with at least one item.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NonEmpty<T>(Vec<T>);

impl<T> Answer<T> {
    /// What was found. `None` is a confirmed "nothing there", since a failure never gets this far.
    pub fn found(self) -> Option<T> {
        match self {
            Self::Found(found) => Some(found),
            Self::Empty => None,
        }
    }

    /// Whether there was something.
    pub fn is_found(&self) -> bool {
        matches!(self, Self::Found(_))
    }

    /// Converts what was found.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Answer<U> {
        self.found().map_or(Answer::Empty, |found| Answer::Found(convert(found)))
    }
}

impl<T> Answer<NonEmpty<T>> {
    /// Classifies a list that is known to be complete.
    pub fn from_complete(items: Vec<T>) -> Self {
        if items.is_empty() { Self::Empty } else { Self::Found(NonEmpty(items)) }
    }

    /// Keeps the matching items. With none left, the answer is `Empty`.
    pub fn filter(self, keep: impl FnMut(&T) -> bool) -> Self {
        match self {
            Self::Found(items) => Self::from_complete(items.0.into_iter().filter(keep).collect()),
            Self::Empty => Self::Empty,
        }
    }

    /// The items, of which `Empty` has none.
    pub fn items(&self) -> &[T] {
        match self {
            Self::Found(items) => items,
            Self::Empty => &[],
        }
    }
}

impl<T> Deref for NonEmpty<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn found_is_never_an_empty_list() {
        assert_eq!(Answer::from_complete(Vec::<u8>::new()), Answer::Empty);
        assert_eq!(Answer::from_complete(vec![1, 2]).filter(|n| *n > 2), Answer::Empty);
        assert_eq!(Answer::from_complete(vec![1, 2]).filter(|n| *n > 1).items(), [2]);
    }
}
