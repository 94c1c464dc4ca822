//! The errors for an event that a CI system does not describe in full.

use ci_guards_ci::Variable;
use ci_guards_core::{Fault, QueryError};

pub(super) fn required(variable: Variable) -> Result<String, QueryError> {
    variable.text().ok_or_else(|| not_set(variable))
}

pub(super) fn not_set(variable: Variable) -> QueryError {
    unreadable(format!("{variable} is not set"))
}

pub(super) fn unreadable(problem: impl AsRef<str>) -> QueryError {
    QueryError::new("the event", Fault::Inaccessible, problem)
}
