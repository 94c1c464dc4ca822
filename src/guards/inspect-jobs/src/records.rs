//! Reads the records that `collect.sh` prints. A stream that is cut off gives what it has.

use std::time::Duration;

use ci_guards_core::{Fault, QueryError, text};

use crate::job::{Check, File, FileKind, Job, MOST_PASSAGE_BYTES};
use crate::slurm::SlurmJob;

#[derive(Debug, Default)]
pub(crate) struct Collected {
    pub(crate) jobs: Vec<Job>,
    pub(crate) probe: Option<Check>,
    /// The names beside the jobs that could not be reached.
    pub(crate) errors: Vec<QueryError>,
    /// What was passed over, and may have been a log.
    pub(crate) skipped: Vec<String>,
    /// How many jobs are older than those that were read.
    pub(crate) unread: Option<usize>,
}

fn partial(path: &str, why: &str, said: &str) -> QueryError {
    QueryError::new(path, Fault::Withheld(why.to_owned()), said)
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
        if word == "content" {
            let file = self.job()?.files.last_mut()?;
            // One byte too many shows that the content is wrong, and bounds the work on it.
            file.content = bytes[..bytes.len().min(file.kind.most_bytes() as usize + 1)].to_vec();
            return Some(());
        }
        if word == "passages" {
            take_passages(self.job()?.files.last_mut()?, bytes);
            return Some(());
        }
        let value = String::from_utf8_lossy(bytes);
        let path = value.strip_prefix("./").unwrap_or(&value).to_owned();
        match word {
            "job" => self.jobs.push(Job { name: path, ..Job::default() }),
            "end" => self.job()?.is_whole = true,
            "error" => {
                let error = partial("the listing", path.trim_end_matches([':', ' ']), "");
                match self.job() {
                    Some(job) => job.errors.push(error),
                    None => self.errors.push(error),
                }
            }
            "skipped" => self.skipped.push(path),
            "unread" => self.unread = text::number(&value),
            "silence" => {
                let times = value.split_once(' ').and_then(|(last, now)| time(last).zip(time(now)));
                self.job()?.silence = times.map(|(last, now)| now.saturating_sub(last));
            }
            "file" => self.job()?.files.push(File { path, ..File::default() }),
            "slurm-job" => self.job()?.slurm.push(SlurmJob::new(&value)),
            "squeue" | "sacct" => self.job()?.slurm.last_mut()?.take(word, &value),
            "venv" => self.job()?.environments.push(Check { path, ..Check::default() }),
            "probe" => self.probe = Some(Check::default()),
            "output" => self.check()?.output = text::excerpt(value.trim(), 8000),
            "status" => self.check()?.status = text::number(&value),
            "foreign" => self.check()?.is_foreign = true,
            _ => take_for_file(self.job()?.files.last_mut()?, word, &value),
        }
        Some(())
    }

    /// The job whose records are being read.
    fn job(&mut self) -> Option<&mut Job> {
        self.jobs.last_mut().filter(|job| !job.is_whole)
    }

    fn check(&mut self) -> Option<&mut Check> {
        self.probe.as_mut().or(self.jobs.last_mut().and_then(|job| job.environments.last_mut()))
    }
}

/// What `date +%s.%N` prints. Not every `date` knows `%N`.
fn time(printed: &str) -> Option<Duration> {
    let (seconds, nanoseconds) = printed.split_once('.').unwrap_or((printed, ""));
    let nanoseconds = Duration::from_nanos(text::number(nanoseconds).unwrap_or(0));
    Duration::from_secs(text::number(seconds)?).checked_add(nanoseconds)
}

fn only_end(file: &File, why: &str, said: &str) -> Option<QueryError> {
    Some(partial(&file.path, &format!("only its end was read: {why}"), said))
}

/// The last line is grep's exit code, which is 1 if nothing matched.
fn take_passages(file: &mut File, bytes: &[u8]) {
    let is_cut = bytes.len() >= MOST_PASSAGE_BYTES;
    let surplus = (bytes.len() + 1).saturating_sub(MOST_PASSAGE_BYTES);
    let found = String::from_utf8_lossy(
        &bytes[if is_cut { text::tail_start(bytes, surplus) } else { 0 }..],
    );
    match found.strip_suffix("\n0\n").or((found == "\n1\n").then_some("")) {
        Some(passages) => {
            passages.clone_into(&mut file.passages);
            let why = "the rest has too many possible errors to search";
            file.unsearched = only_end(file, why, "").filter(|_| is_cut);
        }
        None => {
            let said = text::excerpt(found.trim(), 400);
            file.unsearched = only_end(file, "the search of the rest failed", &said);
        }
    }
}

/// A file counts as unread until its sizes confirm its content.
fn take_for_file(file: &mut File, word: &str, value: &str) {
    let size = value.split_whitespace().next().and_then(text::number::<u64>);
    match word {
        "kind" => {
            file.kind = match value {
                "log" => FileKind::Log,
                "text" => FileKind::Text,
                "json" => FileKind::Json,
                "pickle" => FileKind::Pickle,
                _ => FileKind::Other,
            };
            file.error = Some(partial(&file.path, "its content did not arrive", ""));
        }
        "size" => file.bytes = size,
        "modified" => file.modified = time(value),
        "size-after" => {
            let (most, length) = (file.kind.most_bytes(), file.content.len() as u64);
            let is_whole = file.bytes.zip(size).is_some_and(|(before, after)| {
                (before.min(after).min(most)..=before.max(after).min(most)).contains(&length)
            });
            let why = "what was read of it does not match its size";
            file.error = (!is_whole).then(|| partial(&file.path, why, ""));
            // The end of a log may begin in the middle of a secret.
            if matches!(file.kind, FileKind::Log | FileKind::Text)
                && file.bytes.max(size) > Some(most)
            {
                file.content.drain(..text::tail_start(&file.content, 1));
                file.unsearched = only_end(file, "the rest was not searched", "");
            }
        }
        "too-large" => file.unsearched = only_end(file, "it is larger than --search-mib", ""),
        "failed" => file.error = Some(partial(&file.path, "it cannot be read", value)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_counts_only_between_two_sizes_that_fit_it() {
        let table = [
            ("size\n3 a|content\nabc|size-after\n3 a", true),
            ("size\n  2 a|content\nabc|size-after\n9 a", true),
            ("size\n3 a|content\nab|size-after\n3 a", false),
            ("size\n3 a|content\nabcd|size-after\n3 a", false),
            ("size\n|content\n|size-after\n0 a", false),
            ("size\n3 a|content\nabc|size-after\n3 a|failed\nwc", false),
            ("size\n3 a|content\nabc", false),
        ];
        for (records, is_whole) in table {
            let output = format!("|job\n./a|file\n./a|kind\nlog|{records}").replace('|', "\nM ");
            let collected = Collected::parse(output.as_bytes(), "M");
            assert_eq!(collected.jobs[0].read_errors().count() == 0, is_whole, "{records}");
        }
    }
}
