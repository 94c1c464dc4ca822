//! Runs the commands in a page's `console` blocks, and compares their output with the page.

use std::process::Command;

use ci_guards_tests::{Start, bin_dir, command, read, repo};

/// With this variable set, output that differs replaces the page's.
const RECORD: &str = "CI_GUARDS_RECORD_MANUAL";
const OPENING: &str = "```console\n";

/// What differs between two runs of one scene, as a script for `sed -E`.
const MASKS: &str = r"
    s/\b([0-9.]+(ms|s|m|h))+\b/TIME/g
    s/\b[0-9.]+ [KMGT]iB\b/SIZE/g
    # In run-phase's table, memory and swap follow the time. The host may not report them.
    s/^(  .*  TIME)  +(SIZE|-).*/\1/
    s/\[ +/[/g
    s/ +/ /g
    s/ $//
    # A slow run gets heartbeats, and lasts until the GPUs' memory is sampled.
    /^still /d
    /^run-phase: tests: [0-9]+ of [0-9]+ done/d
    /^ PHASE GPU PEAK MEMORY, ALL JOBS$/d
    /^ [a-z]+ [0-9]+: .* SIZE of SIZE$/d
";

/// Where a page's commands run.
pub(super) struct Scene<'s> {
    bash: Box<dyn Fn() -> Command + 's>,
    functions: String,
    renamed: Vec<(String, &'s str)>,
    masks: String,
    is_ordered: bool,
}

impl<'s> Scene<'s> {
    pub(super) fn new(bash: impl Fn() -> Command + 's) -> Self {
        let (functions, masks) = (String::new(), MASKS.to_owned());
        Self { bash: Box::new(bash), functions, renamed: Vec::new(), masks, is_ordered: true }
    }

    /// Puts the flags that lead to a stand-in after the guard's first argument.
    pub(super) fn with_flags(mut self, guard: &str, flags: &[&str]) -> Self {
        let flags = shlex::try_join(flags.iter().copied()).unwrap();
        self.functions += &format!(r#"{guard}() {{ command {guard} "$1" {flags} "${{@:2}}"; }};"#);
        self
    }

    /// The page has `shown` in place of a temporary path or a stand-in's address.
    pub(super) fn showing(mut self, real: impl ToString, shown: &'s str) -> Self {
        self.renamed.push((real.to_string(), shown));
        self
    }

    /// Adds a `sed -E` command for something that varies only in this scene.
    pub(super) fn masking(mut self, mask: &str) -> Self {
        self.masks += &format!("{mask}\n");
        self
    }

    /// For work that runs side by side, and ends in any order.
    pub(super) fn in_any_order(self) -> Self {
        Self { is_ordered: false, ..self }
    }

    /// Runs every command of the page, in order.
    pub(super) fn play(&self, page: &str) {
        let path = repo().join("docs").join(page);
        let text = read(&path);
        let mut parts = text.split(OPENING);
        let mut replayed = parts.next().unwrap().to_owned();
        assert!(replayed != text, "{page} has no console block");
        for part in parts {
            let (block, prose) = part.split_once("```").unwrap();
            replayed += OPENING;
            for (line, shown) in exchanges(block) {
                replayed += &format!("$ {line}\n{}", self.checked(page, &line, shown));
            }
            replayed += &format!("```{prose}");
        }
        if replayed != text {
            std::fs::write(path, replayed).unwrap();
        }
    }

    /// Returns the output that the page should have.
    fn checked(&self, page: &str, line: &str, shown: String) -> String {
        let printed = self.output_of(line);
        if self.masked(&printed) == self.masked(&shown) {
            return shown;
        }
        assert!(
            std::env::var_os(RECORD).is_some(),
            "{page}: $ {line}\n-- the page shows\n{shown}-- it printed\n{printed}-- {RECORD}=1 updates the page"
        );
        printed
    }

    pub(super) fn output_of(&self, line: &str) -> String {
        let script = format!("exec 2>&1; PATH=$0:$PATH; {}\n{line}", self.functions);
        let printed = (self.bash)().args(["-uc", &script]).arg(bin_dir()).run().stdout;
        let printed =
            self.renamed.iter().fold(printed, |text, (real, shown)| text.replace(real, shown));
        printed.lines().map(|line| format!("{}\n", line.trim_end())).collect()
    }

    pub(super) fn masked(&self, output: &str) -> Vec<String> {
        let run = command("bash").args(["-c", r#"sed -E "$0" <<<"$1""#, &self.masks, output]).run();
        let mut lines: Vec<_> = run.expect_exit(0).stdout.lines().map(str::to_owned).collect();
        if !self.is_ordered {
            lines.sort();
        }
        lines
    }
}

/// Each command of a `console` block, with the output below it. A backslash continues a command.
pub(super) fn exchanges(block: &str) -> Vec<(String, String)> {
    let mut found: Vec<(String, String)> = Vec::new();
    for line in block.lines() {
        match (line.strip_prefix("$ "), found.last_mut()) {
            (Some(command), _) => found.push((command.to_owned(), String::new())),
            (None, Some((command, _))) if command.ends_with('\\') => {
                *command += &format!("\n{line}")
            }
            (None, Some((_, output))) => *output += &format!("{line}\n"),
            (None, None) => panic!("this output has no command: {block}"),
        }
    }
    found
}

#[test]
fn masks_hide_times_and_sizes_but_not_counts_or_words() {
    let scene = Scene::new(|| command("bash"));
    let row = scene.masked("  tests  ok  2  0  1  1.3s  32 MiB of 23.5 GiB  none  █");
    assert_eq!(row, scene.masked("  tests  ok  2  0  1  1m5s   1.1 GiB  0 KiB of 4.0 GiB  ▃█"));
    assert_ne!(row, scene.masked("  tests  ok  3  0  1  1.3s  32 MiB of 23.5 GiB  none  █"));
    assert_ne!(row, scene.masked("  tests  no  2  0  1  1.3s  32 MiB of 23.5 GiB  none  █"));
}
