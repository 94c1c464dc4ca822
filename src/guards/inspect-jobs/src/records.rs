//! Reads the records that `collect.sh` prints. A stream that is cut off gives what it has.

use std::borrow::Cow;

use ci_guards_step::text;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Other,
    Log,
    Json,
    Pickle,
}

#[derive(Debug)]
pub(crate) struct File {
    /// From the folder that was named.
    pub(crate) path: String,
    pub(crate) kind: Kind,
    pub(crate) bytes: Option<u64>,
    /// The end of a log, or the start of a result.
    pub(crate) content: Vec<u8>,
}

/// A run of Python: in a virtual environment, or the probe.
#[derive(Debug, Default)]
pub(crate) struct Check {
    pub(crate) path: String,
    pub(crate) is_foreign: bool,
    pub(crate) output: String,
    pub(crate) status: Option<i32>,
}

#[derive(Debug, Default)]
pub(crate) struct Job {
    pub(crate) name: String,
    pub(crate) files: Vec<File>,
    pub(crate) environments: Vec<Check>,
    pub(crate) slurm: Option<String>,
    /// What could not be read.
    pub(crate) errors: Vec<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Collected {
    pub(crate) jobs: Vec<Job>,
    pub(crate) probe: Option<Check>,
}

impl Collected {
    pub(crate) fn parse(output: &[u8], mark: &str) -> Self {
        let separator = format!("\n{mark} ");
        let starts: Vec<_> =
            memchr::memmem::find_iter(output, &separator).chain([output.len()]).collect();
        let mut collected = Self::default();
        for record in starts.windows(2).map(|pair| &output[pair[0] + separator.len()..pair[1]]) {
            if let Some(end) = memchr::memchr(b'\n', record) {
                collected.take(&String::from_utf8_lossy(&record[..end]), &record[end + 1..]);
            }
        }
        collected
    }

    fn take(&mut self, word: &str, bytes: &[u8]) -> Option<()> {
        let value = || String::from_utf8_lossy(bytes).into_owned();
        let path = || value().strip_prefix("./").map_or_else(value, str::to_owned);
        match word {
            "job" => self.jobs.push(Job { name: path(), ..Job::default() }),
            "probe" => self.probe = Some(Check::default()),
            "output" => self.check()?.output = text::excerpt(value().trim(), 8000),
            "status" => self.check()?.status = text::number(&value()),
            "foreign" => self.check()?.is_foreign = true,
            "venv" => {
                self.jobs.last_mut()?.environments.push(Check { path: path(), ..Check::default() })
            }
            "slurm" => {
                self.jobs.last_mut()?.slurm = value().split_whitespace().next().map(str::to_owned)
            }
            "error" => self.jobs.last_mut()?.errors.push(path()),
            "file" => self.jobs.last_mut()?.files.push(File {
                path: path(),
                kind: Kind::Other,
                bytes: None,
                content: Vec::new(),
            }),
            "content" => self.jobs.last_mut()?.files.last_mut()?.content = bytes.to_vec(),
            _ => {
                let file = self.jobs.last_mut()?.files.last_mut()?;
                file.kind = [("log", Kind::Log), ("json", Kind::Json), ("pickle", Kind::Pickle)]
                    .iter()
                    .find(|(name, _)| *name == word)?
                    .1;
                file.bytes = text::number(&value());
            }
        }
        Some(())
    }

    fn check(&mut self) -> Option<&mut Check> {
        self.probe.as_mut().or(self.jobs.last_mut().and_then(|job| job.environments.last_mut()))
    }
}

impl File {
    /// A log may start with any bytes, so only a BOM makes it UTF-16.
    pub(crate) fn text(&self) -> Cow<'_, str> {
        match self.content[..] {
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0xef, 0xbb, 0xbf, ..] => {
                text::decode(&self.content)
            }
            _ => String::from_utf8_lossy(&self.content),
        }
    }
}

impl Check {
    pub(crate) fn has_failed(&self) -> bool {
        self.status.is_some_and(|status| status != 0)
    }

    pub(crate) fn words(&self) -> String {
        match self.status {
            _ if self.is_foreign => "not run: its folder is another user's".to_owned(),
            Some(0) => self.output.clone(),
            Some(124 | 137 | 143) => format!("{}\nstopped at --probe-timeout", self.output),
            Some(status) => format!("{}\nexit {status}", self.output),
            None => format!("{}\nits end did not arrive", self.output),
        }
    }
}
