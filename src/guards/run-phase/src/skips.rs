//! Which reasons for a skip fail a phase.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ci_guards_core::{State, Verdict, text};
use ci_guards_diagnose::Reason;
use ci_guards_gpu::Vendor;
use regex::Regex;

use crate::evidence::Tally;
use crate::patterns::SkipRegex;

static NO_NVIDIA_GPU: LazyLock<Regex> = LazyLock::new(|| no_gpu_at_all(Vendor::Nvidia));
static NO_AMD_GPU: LazyLock<Regex> = LazyLock::new(|| no_gpu_at_all(Vendor::Amd));

#[derive(Default)]
pub(crate) struct SkipRules {
    pub(crate) forbidden: Vec<SkipRegex>,
    pub(crate) allowed: Vec<SkipRegex>,
    pub(crate) demands_gpus: bool,
}

impl SkipRules {
    /// Whether these skips would fail no phase with these rules, whoever made its GPUs.
    pub(crate) fn accept_on_any_gpu(&self, tally: &Tally) -> bool {
        let mut vendors = [Vendor::Nvidia, Vendor::Amd].into_iter();
        vendors.all(|vendor| self.objection([tally], self.demands_gpus.then_some(vendor)).is_none())
    }

    /// Why the skips of these processes fail the phase. `vendor` made the GPUs that it demands.
    pub(crate) fn objection<'a>(
        &self,
        tallies: impl IntoIterator<Item = &'a Tally>,
        vendor: Option<Vendor>,
    ) -> Option<Verdict> {
        let mut reasons = skips_by_reason(tallies);
        reasons.retain(|reason, _| !self.allowed.iter().any(|regex| regex.matches(reason)));
        let matching = |is_match: &dyn Fn(&str) -> bool| {
            let found = || reasons.iter().filter(|(reason, _)| is_match(reason));
            let (commonest, _) = found().max_by_key(|(_, count)| **count)?;
            let count = found().fold(0_u64, |sum, (_, count)| sum.saturating_add(*count));
            Some((text::count(count as usize, "test"), *commonest))
        };
        let forbidden = |message| Verdict::new(State::Failed, "forbidden-skip", message);

        let no_gpu = vendor.filter(|_| !reasons.is_empty()).map(|vendor| match vendor {
            Vendor::Nvidia => &*NO_NVIDIA_GPU,
            Vendor::Amd => &*NO_AMD_GPU,
        });
        if let Some((tests, reason)) = no_gpu.and_then(|it| matching(&|text| it.is_match(text))) {
            return Some(
                forbidden(format!("the phase has a GPU, but {tests} skipped for lack of one: {reason}"))
                    .advise("install a GPU build of the framework, and check that the tests can see the GPU")
                    .advise("if these skips are intended, pass --allow-skip-reason"),
            );
        }
        let is_forbidden = |reason: &str| self.forbidden.iter().any(|regex| regex.matches(reason));
        if let Some((tests, reason)) = matching(&is_forbidden) {
            let reason = if reason.is_empty() { "(no reason)" } else { reason };
            return Some(
                forbidden(format!(
                    "{tests} skipped for a reason that --forbid-skip matches: {reason}"
                ))
                .advise("give the tests what they lack, or pass --allow-skip-reason"),
            );
        }
        let (tests, _) = matching(&|reason| reason.is_empty() && !self.forbidden.is_empty())?;
        let message = format!("{tests} skipped with no reason shown, so --forbid-skip cannot tell");
        Some(Verdict::new(State::QueryFailed, Reason::NoEvidence.name(), message).advise(
            "have the runner show its reasons, as with pytest's -ra or --junit, or pass --allow-skip-reason '^$'",
        ))
    }
}

/// A skip whose reason is not known has the empty one.
fn skips_by_reason<'a>(tallies: impl IntoIterator<Item = &'a Tally>) -> BTreeMap<&'a str, u64> {
    let mut all = BTreeMap::<_, u64>::new();
    for tally in tallies {
        let known = tally.skip_reasons.iter().map(|(reason, count)| (reason.as_str(), *count));
        let unknown = known
            .clone()
            .fold(tally.counts.not_run(), |left, (_, count)| left.saturating_sub(count));
        for (reason, count) in known.chain([("", unknown)]).filter(|(_, count)| *count > 0) {
            let sum = all.entry(reason).or_default();
            *sum = sum.saturating_add(count);
        }
    }
    all
}

/// Matches a reason that asks for any GPU of `vendor`. A number, a model, a version or a feature
/// beside the GPU's name makes it a narrower need, which a working GPU may well not meet.
fn no_gpu_at_all(vendor: Vendor) -> Regex {
    let (own, other) = match vendor {
        Vendor::Nvidia => ("cuda|nvidia", "rocm|hip|amd"),
        Vendor::Amd => ("rocm|hip|amd", "cuda|nvidia"),
    };
    let name = format!("(?:{own}|gpus?|gpu\\(s\\)|accelerators?)");
    let any = format!("(?:{name}|{other}|xpu|mps|tpu|npu)(?: ?/ ?| or (?:an? )?|, )");
    let or_any = format!("(?: ?/ ?| or (?:an? )?)(?:{name}|{other}|xpu|mps|tpu|npu)");
    let article = "(?:(?:an?|any|the|one|1|at least|single|working|usable|available|visible|real|physical) )*";
    let noun = format!(
        "(?:[ -](?:{name}|capable|enabled|compatible|devices?|cards?|hardware|support|drivers?|runtime|backend|build|machine))*"
    );
    let gpu = format!("{article}(?:{any})*{name}(?:{or_any})*{noun}");
    let start = r"(?:^|[:;,.(\[] ?| - |\b(?:because|since|as|if|when|but|skip\w*) )";
    let is = "(?: (?:is|are|was|were))?";
    let there = "(?:available|found|detected|present|visible|enabled|installed|supported)";
    let end = r"(?:$|[.!,;:)\]](?: |$)| [(-]| (?:so|but|on (?:this|the|your)|in (?:this|the)|for (?:this |these |the )?test|to run|skip\w*)\b)";
    let end_of_need = r"(?:\.?$|[.!;] | - |, (?:skip|but|which)| (?:to|for|but)\b)";
    let forms = [
        format!(r"\b(?:requires?|requiring|needs?) {gpu}{end_of_need}"),
        format!(r"{start}{gpu}{is} (?:required|needed){end_of_need}"),
        format!(r"{start}{gpu}(?:{is} (?:not {there}|unavailable|missing)| isn't {there}){end}"),
        format!(
            r"\b(?:no|without|missing|(?:not|n't|cannot|unable to|failed to) (?:find|detect)) {gpu}(?:{is} {there})?{end}"
        ),
        format!(r"\bnot (?:compiled|built) with {gpu}{end}"),
        format!(r"\b{name} ?>= ?1\b"),
        // PyTorch calls its device `cuda` under ROCm too.
        r"\bnot torch\.cuda\.is_available\(\)$|cuda\.is_available\(\) (?:is|==|returned) false"
            .to_owned(),
        r"cuda\.device_count\(\) ?(?:== ?0|< ?1)$".to_owned(),
        format!(r"\b(?:{own})_?error_?no_?device"),
    ];
    #[expect(clippy::expect_used, reason = "the pattern is fixed, and a test builds it")]
    Regex::new(&format!("(?i){}", forms.join("|"))).expect("it is valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lack_of_any_gpu_of_this_vendor_counts() {
        let on_nvidia = "CUDA is not available|Skipped: CUDA not available.|CUDA unavailable|requires CUDA
            |No CUDA GPUs are available|test requires a CUDA device|Torch not compiled with CUDA enabled
            |CUDA is required for this test|no CUDA-capable device is detected|cudaErrorNoDevice
            |Found no NVIDIA driver on your system. Please check|CUDA not available, skipping test
            |CUDA is not available (torch 2.4.0+cpu)|Skipping because CUDA isn't available|no cuda
            |FlashAttention needs an NVIDIA GPU to run|Test requires CUDA support";
        let on_amd =
            "ROCm is not available|No HIP GPUs are available|requires an AMD GPU|no AMD GPU found";
        let on_both = "needs a GPU|GPU required|no GPU|No GPU found|no GPUs available|requires GPU
            |Need at least 1 GPU|Requires: [GPUs>=1, Standalone]|requires CUDA or ROCm|could not find a GPU
            |condition: not torch.cuda.is_available()|GPU not available on this machine|CUDA/ROCm not available
            |test requires accelerator|need at least one GPU to run this test|No GPU detected; skipping";
        let on_neither = "needs 8 GPUs|needs two GPUs|Requires: [GPUs>=2]|Requires: [GPUs>=16]|2 GPUs required
            |requires CUDA 12.4|requires CUDA >= 12|requires multiple GPUs|multi-GPU not available|slow
            |no GPU with 80 GB|requires GPU (sm90+)|Hopper GPU required|requires a GPU with bf16|flaky on GPU
            |not supported on CUDA|Only runs on cuda|CUDA graphs not available|not enough GPU memory
            |requires CUDA and triton|second GPU not available|XPU not available|Intel GPU not available
            |CUDA not available for float8|need at least 2 CUDA devices|no GPU implementation|requires CUDA-aware MPI
            |condition: torch.cuda.device_count() < 2|CUDA not available or fewer than 2 GPUs";
        let regexes = [Vendor::Nvidia, Vendor::Amd].map(|vendor| match vendor {
            Vendor::Nvidia => &*NO_NVIDIA_GPU,
            Vendor::Amd => &*NO_AMD_GPU,
        });
        let table = [
            (on_nvidia, [true, false]),
            (on_amd, [false, true]),
            (on_both, [true, true]),
            (on_neither, [false, false]),
        ];
        let wrong = table.iter().flat_map(|(reasons, expected)| {
            let seen = |reason| regexes.each_ref().map(|regex| regex.is_match(reason));
            reasons.split('|').map(str::trim).filter(move |reason| seen(*reason) != *expected)
        });
        assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn a_skip_is_allowed_forbidden_or_unknown() {
        let mut tally = Tally::default();
        tally.explain_skips("no GPU", 2);
        tally.explain_skips("no network", 1);
        let table: [(&[&str], &[&str], _, _, _); 8] = [
            (&[], &[], None, 4, ""),
            (&[], &[], Some(Vendor::Amd), 3, "2 tests skipped for lack of one: no GPU"),
            (&[], &["GPU"], Some(Vendor::Amd), 4, ""),
            (&["^no "], &["GPU"], None, 3, "1 test skipped for a reason"),
            (&["disk"], &[], None, 3, ""),
            (&["disk"], &[], None, 4, "1 test skipped with no reason shown"),
            (&["disk"], &["^$"], None, 4, ""),
            (&[".*"], &["^no "], None, 4, "matches: (no reason)"),
        ];
        for (forbidden, allowed, vendor, skipped, words) in table {
            let parse = |texts: &[&str]| texts.iter().map(|text| text.parse().unwrap()).collect();
            let rules = SkipRules {
                forbidden: parse(forbidden),
                allowed: parse(allowed),
                demands_gpus: true,
            };
            tally.counts.skipped = skipped;
            let said = rules.objection([&tally], vendor).map(|it| it.message).unwrap_or_default();
            assert!(said.contains(words) && said.is_empty() == words.is_empty(), "{words}: {said}");
        }
    }
}
