//! One row of the table.

use crate::Reason;

/// The lists hold patterns in the language of [`crate::phrases`].
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Family {
    /// Empty for errors that are the program's own and belong to no family.
    pub(crate) name: &'static str,
    pub(crate) reason: Option<Reason>,
    pub(crate) what: &'static str,
    pub(crate) advice: &'static str,
    /// It is the host's fault only if the server is not the job's own.
    pub(crate) is_remote: bool,
    /// Messages with which a scheduler or runner ends the job, whatever it was doing.
    pub(crate) verdicts: &'static [&'static str],
    /// Errors that stand by themselves.
    pub(crate) errors: &'static [&'static str],
    /// Errors that may only repeat the one just before them.
    pub(crate) follow_ups: &'static [&'static str],
    /// What other ranks and launchers print after any failure. It counts only if nothing else does.
    pub(crate) echoes: &'static [&'static str],
}

impl Family {
    /// Whether the host or the GPU is at fault.
    pub(crate) fn blames_host(&self) -> bool {
        matches!(self.reason, Some(Reason::Infrastructure | Reason::GpuOom))
    }

    /// Whether it is a request that failed on its way.
    pub(crate) fn is_request(&self) -> bool {
        self.is_remote || self.name == "dns"
    }
}

pub(super) const OWN: Family = Family {
    name: "",
    reason: None,
    what: "",
    advice: "",
    is_remote: false,
    verdicts: &[],
    errors: &[],
    follow_ups: &[],
    echoes: &[],
};
pub(super) const HOST: Family = Family { reason: Some(Reason::Infrastructure), ..OWN };
pub(super) const REMOTE: Family = Family { is_remote: true, ..HOST };
pub(super) const GPU_OOM: Family =
    Family { reason: Some(Reason::GpuOom), what: "a GPU ran out of memory", ..OWN };
