//! The entry point for `scripts/fuzz`.

use crate::args::VerdictArgs;
use crate::pattern_list::PatternList;
use crate::patterns::Pattern;

/// The first line is a pattern or a plan, and the rest are paths or results.
pub fn inputs(text: &str) {
    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    if let Ok(pattern) = first.parse::<Pattern>() {
        let mut paths: Vec<_> = rest.lines().collect();
        paths.sort_unstable();
        // The search in sorted paths must lose none.
        let plainly = paths.iter().copied().filter(|path| pattern.matches(path));
        assert!(pattern.among(&paths).eq(plainly));
        pattern.submodule_among(&paths);
    }
    let _ = text.parse::<PatternList>().map(|list| list.of_branches().has_branch(first));
    let _ = crate::verdict::run(
        &VerdictArgs { plan: first.to_owned().into(), needs: rest.to_owned().into() },
        &ci_guards_step::Step::for_test(),
    );
}
