//! Decides whether a failed create is one that a deletion could fix. Nothing here asks Azure.

use std::sync::LazyLock;

use ci_guards_core::text;
use regex::bytes::Regex;

use crate::args::{Priority, Scope};
use crate::arm::Size;
use crate::errors::{Leaf, pattern};
use crate::names::folded;
use crate::pool::Pool;

const QUOTA_CODES: [&str; 2] = ["OperationNotAllowed", "QuotaExceeded"];
const OTHER_QUOTAS: [&str; 5] = [
    "QuotaExceeded",
    "ResourceQuotaExceeded",
    "ResourceCountExceedsLimitDueToTemplate",
    "PublicIPCountLimitReached",
    "SubscriptionIsOverQuotaForSku",
];

static LINK: LazyLock<Regex> = LazyLock::new(|| pattern(r"https?://[!-~]+"));
static LINKED_SUBSCRIPTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)sub(?:scription)?Id%22(?::|%3A)%22([\w-]+)"));
static CORES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^.{0,300}?exceeding approved ([\w ]{1,80}?) quota\..{0,120}?Location: ([\w ]+), Current Limit: (\d+), ",
        r"Current Usage: \d+, Additional Required: (\d+),"
    ))
});

/// A core-quota error, as it describes itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Claim {
    pool: String,
    pub(crate) limit: u64,
    pub(crate) wanted: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct NoTrigger {
    pub(crate) reason: &'static str,
    pub(crate) why: String,
}

fn no(reason: &'static str, why: impl Into<String>) -> NoTrigger {
    NoTrigger { reason, why: why.into() }
}

/// Every error must be a core-quota error of this region and subscription.
pub(crate) fn claims(leaves: &[Leaf], scope: &Scope) -> Result<Vec<Claim>, NoTrigger> {
    if leaves.is_empty() {
        return Err(no("command-failed", "its output has no Azure error"));
    }
    // That VM exists, whatever else went wrong.
    let mut ordered: Vec<_> = leaves.iter().collect();
    ordered.sort_by_key(|leaf| leaf.code != "OSProvisioningTimedOut");
    ordered.into_iter().map(|leaf| claim(leaf, scope)).collect()
}

fn claim(Leaf { code, message }: &Leaf, scope: &Scope) -> Result<Claim, NoTrigger> {
    let words = LINK.replace_all(message.as_bytes(), &b""[..]);
    let is_quota_code = QUOTA_CODES.contains(&code.as_str());
    let Some(found) = CORES.captures(&words).filter(|_| is_quota_code) else {
        return Err(match code.as_str() {
            "OSProvisioningTimedOut" => no(
                "provisioning-timeout",
                "the VM exists, and its operating system did not report ready in time",
            ),
            _ if code.ends_with("AllocationFailed")
                || code.starts_with("Overconstrained")
                || code == "SkuNotAvailable" =>
            {
                no(
                    "capacity",
                    format!("Azure has no capacity for it ({code}), which no deletion changes"),
                )
            }
            _ if OTHER_QUOTAS.contains(&code.as_str())
                || is_quota_code && String::from_utf8_lossy(&words).contains("quota") =>
            {
                no("other-quota", format!("it hit a quota other than a core quota ({code})"))
            }
            _ => no(
                "command-failed",
                format!(
                    "it has an error that is not about quota: {code} {}",
                    text::excerpt(message, 200)
                ),
            ),
        });
    };
    let [pool, region, limit, wanted] =
        found.extract().1.map(|part| String::from_utf8_lossy(part).into_owned());
    let linked = LINKED_SUBSCRIPTION
        .captures(message.as_bytes())
        .map(|found| String::from_utf8_lossy(&found[1]).into_owned());
    match (text::number::<u64>(&limit), text::number::<u64>(&wanted)) {
        _ if !pool.ends_with("Cores") => {
            Err(no("other-quota", format!("it hit the quota `{pool}`, which is not a core quota")))
        }
        _ if folded(&region) != scope.location => {
            Err(no("other-quota", format!("it hit a quota in {region}, not in {}", scope.location)))
        }
        _ if linked.is_some_and(|id| !id.eq_ignore_ascii_case(&scope.subscription)) => {
            Err(no("other-quota", "it hit the quota of another subscription"))
        }
        (Some(limit), Some(wanted)) if wanted <= limit && limit > 0 => {
            Ok(Claim { pool, limit, wanted })
        }
        _ => Err(no(
            "request-exceeds-limit",
            format!("it asks for {wanted} cores, and the whole limit is {limit}"),
        )),
    }
}

impl Claim {
    /// The pool that it names, if deleting VMs of this size would free that.
    pub(crate) fn pool(&self, size: &Size, priority: Priority) -> Result<Pool, NoTrigger> {
        let pool = match (folded(&self.pool).strip_suffix("cores"), priority) {
            (Some("totalregional"), Priority::Regular) => Pool::Region,
            (Some("lowpriority"), Priority::Spot) => Pool::Spot,
            (Some(family), Priority::Regular) if family == size.family => {
                Pool::Family(size.family.clone())
            }
            _ => {
                return Err(no(
                    "other-quota",
                    format!(
                        "it hit the quota `{}`, which this size and priority do not count against",
                        self.pool
                    ),
                ));
            }
        };
        match self.wanted.checked_rem(size.cores) {
            _ if size.gpus == 0 => {
                Err(no("not-a-gpu-size", "the catalogue lists no GPU for this size"))
            }
            Some(0) if self.wanted > 0 => Ok(pool),
            _ => Err(no(
                "other-quota",
                format!(
                    "it asks for {} cores, and a VM of this size has {}",
                    self.wanted, size.cores
                ),
            )),
        }
    }
}
