//! A batch script and its `#SBATCH` lines.

use super::flags::{self, Flag};

const DIRECTIVE: &str = "#SBATCH";

#[derive(Debug, Clone)]
pub(crate) struct Script {
    pub(crate) content: Vec<u8>,
    pub(crate) flags: Vec<Flag>,
    /// It also has lines for PBS or LSF, which sbatch would translate.
    pub(crate) has_foreign_lines: bool,
}

impl Script {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, String> {
        // Only a script that is not saved as on Unix is rewritten: another may hold any bytes.
        let decoded =
            ci_guards_core::encoding::text(bytes).replace("\r\n", "\n").replace('\r', "\n");
        let first_break = bytes.iter().find(|byte| b"\r\n".contains(byte));
        let is_as_on_unix = bytes.starts_with(b"#!") && first_break != Some(&b'\r');
        let content = if is_as_on_unix { bytes } else { decoded.as_bytes() }.to_vec();
        if !content.starts_with(b"#!") {
            return Err("its first line must name its interpreter, as in #!/bin/bash".to_owned());
        }
        let mut words = Vec::new();
        for (number, rest) in directives(&decoded) {
            words.extend(split(rest).map_err(|problem| format!("line {number}: {problem}"))?);
        }
        if words.iter().any(|word| ["hetjob", "packjob"].contains(&&*word.to_lowercase())) {
            return Err(
                "hetjob: submit a heterogeneous job with sbatch, and use `dispatch-slurm follow`"
                    .to_owned(),
            );
        }
        let flags = flags::parse(&words).map_err(|problem| format!("{DIRECTIVE} {problem}"))?;
        let has_foreign_lines = !flags.iter().any(|flag| flag.name == "ignore-pbs")
            && decoded.lines().any(|line| line.starts_with("#PBS") || line.starts_with("#BSUB"));
        Ok(Self { content, flags, has_foreign_lines })
    }
}

/// The number and the rest of each directive. sbatch stops at the first line that is a command.
pub(crate) fn directives(script: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_no_command = |line: &str| line.trim().is_empty() || line.trim_start().starts_with('#');
    let head = (1..).zip(script.lines()).take_while(move |(_, line)| is_no_command(line));
    head.filter_map(|(number, line)| Some((number, line.strip_prefix(DIRECTIVE)?)))
}

/// sbatch knows quotes, backslashes and comments, and expands nothing.
fn split(line: &str) -> Result<Vec<String>, String> {
    let (mut words, mut word) = (Vec::new(), String::new());
    let (mut quote, mut is_escaped) = (None, false);
    for c in line.chars() {
        match c {
            ' ' if is_escaped => word.push(c),
            _ if quote.is_none() && c.is_ascii_whitespace() => {
                words.extend((!word.is_empty()).then(|| std::mem::take(&mut word)));
            }
            _ if is_escaped => word.push(c),
            '\\' => {}
            _ if quote == Some(c) => quote = None,
            '"' | '\'' if quote.is_none() => quote = Some(c),
            '#' if quote.is_none() => break,
            _ => word.push(c),
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    words.extend((!word.is_empty()).then_some(word));
    quote.map_or(Ok(words), |quote| Err(format!("a {quote} is not closed")))
}

/// The line that gives sbatch this flag.
pub(crate) fn directive(flag: &Flag) -> String {
    let quoted = |word: &String| format!(" \"{}\"", word.replace('\\', r"\\").replace('"', "\\\""));
    format!("{DIRECTIVE}{}\n", flag.words.iter().map(quoted).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(script: &[u8]) -> Result<Vec<String>, String> {
        Ok(Script::parse(script)?.flags.into_iter().flat_map(|flag| flag.words).collect())
    }

    /// Each row was tried on sbatch 22.05, or for the escaped space on 24.11.
    #[test]
    fn lines_are_read_as_sbatch_reads_them() {
        let table: [(&str, &[&str]); 7] = [
            ("#SBATCH -J \"a b\" # c\n#SBATCH -p spill", &["--job-name=a b", "--partition=spill"]),
            (r#"#SBATCH -J "a\"b#x""#, &["--job-name=a\"b#x"]),
            ("  #SBATCH -J indented\n\n# note\n##SBATCH -N2\n#SBATCH-p a", &["--partition=a"]),
            ("#SBATCH -J\n#SBATCH two", &["--job-name=two"]),
            ("#SBATCH -J '$HOME'#x\nset -e\n#SBATCH -N2", &["--job-name=$HOME"]),
            (r"#SBATCH -J a\ b", &["--job-name=a b"]),
            ("echo", &[]),
        ];
        for (lines, expected) in table {
            let script = Script::parse(format!("#!/bin/sh\n{lines}\n").as_bytes()).unwrap();
            let again = script.flags.iter().map(directive).collect::<String>();
            assert_eq!(
                words(format!("#!/bin/sh\n{again}").as_bytes()).unwrap(),
                expected,
                "{lines}"
            );
        }
        for line in ["-J \"open", "-J x stray", "foo", "hetjob"] {
            assert!(words(format!("#!/bin/sh\n#SBATCH {line}\n").as_bytes()).is_err(), "{line}");
        }
    }

    #[test]
    fn a_script_from_windows_becomes_a_plain_one() {
        let (plain, dos) = ("#!/bin/sh\n#SBATCH -N2\n", "#!/bin/sh\r\n#SBATCH -N2\r\n");
        let utf16: Vec<_> =
            format!("\u{feff}{dos}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [
            dos.as_bytes(),
            plain.replace('\n', "\r").as_bytes(),
            format!("\u{feff}{plain}").as_bytes(),
            &utf16,
        ] {
            assert_eq!(Script::parse(saved).unwrap().content, plain.as_bytes());
            assert_eq!(words(saved).unwrap(), ["--nodes=2"]);
        }
        assert_eq!(Script::parse(b"#!/bin/sh\n\xff\r\n").unwrap().content, b"#!/bin/sh\n\xff\r\n");
        assert!(words(b"#SBATCH -N2\n").unwrap_err().contains("interpreter"));
    }
}
