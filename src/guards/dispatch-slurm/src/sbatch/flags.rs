//! sbatch's flags, read as its `getopt_long` reads them.

/// A long name, and after a colon its letter.
const WITH_VALUE: &str = "account:A acctg-freq array:a batch bb bbf begin:b chdir:D cluster \
    cluster-constraint clusters:M comment constraint:C container container-id context core-spec:S \
    cores-per-socket cpu-freq cpus-per-gpu cpus-per-task:c deadline delay-boot dependency:d \
    distribution:m error:e exclude:x export export-file extra extra-node-info:B gid gpu-bind \
    gpu-freq gpus:G gpus-per-node gpus-per-socket gpus-per-task gres gres-flags hint input:i \
    job-name:J kill-on-invalid-dep licenses:L mail-type mail-user mcs-label mem mem-bind \
    mem-per-cpu mem-per-gpu mincpus network nodefile:F nodelist:w nodes:N ntasks:n ntasks-per-core \
    ntasks-per-gpu ntasks-per-node ntasks-per-socket open-mode output:o partition:p power prefer \
    priority profile qos:q reservation segment signal sockets-per-node switches tasks-per-node \
    thread-spec threads-per-core time:t time-min tmp tres-bind tres-per-task uid wait-all-nodes \
    wckey wrap";
/// These take a value only in the same word.
const MAY_HAVE_VALUE: &str =
    "exclusive get-user-env nice no-kill:k oom-kill-step propagate resv-ports";
const SWITCHES: &str = "contiguous help:h hold:H ignore-pbs no-requeue overcommit:O oversubscribe:s \
    parsable quiet:Q reboot requeue spread-job stepmgr test-only usage use-min-nodes verbose:v \
    version:V wait:W";

/// These would hide the job, multiply it, or undo what the guard sets.
const NOT_AS_ARGUMENT: &str = "array clusters comment error gid help hold job-name nodes open-mode \
    output parsable quiet requeue reservation test-only time uid usage version wait wrap";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Takes {
    Value,
    MaybeValue,
    Nothing,
}

/// One flag, by its whole long name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Flag {
    /// Empty for a flag that only a site's plugin, or a newer Slurm, knows.
    pub(crate) name: &'static str,
    pub(crate) value: Option<String>,
    /// What sbatch is given.
    pub(crate) words: Vec<String>,
}

impl Flag {
    pub(crate) fn new(name: &'static str, value: Option<&str>) -> Self {
        let word = value.map_or(format!("--{name}"), |value| format!("--{name}={value}"));
        Self { name, value: value.map(str::to_owned), words: vec![word] }
    }
}

/// The value that counts: that of the last flag of this name.
pub(crate) fn value<'f>(flags: &'f [Flag], name: &str) -> Option<&'f str> {
    flags.iter().rfind(|flag| flag.name == name)?.value.as_deref()
}

fn known() -> impl Iterator<Item = (&'static str, &'static str, Takes)> {
    let lists = [
        (WITH_VALUE, Takes::Value),
        (MAY_HAVE_VALUE, Takes::MaybeValue),
        (SWITCHES, Takes::Nothing),
    ];
    lists.into_iter().flat_map(|(list, takes)| {
        list.split_whitespace().map(move |entry| {
            let (name, letter) = entry.split_once(':').unwrap_or((entry, ""));
            (name, letter, takes)
        })
    })
}

pub(crate) fn parse(words: &[String]) -> Result<Vec<Flag>, String> {
    let (mut flags, mut words) = (Vec::new(), words.iter().peekable());
    while let Some(word) = words.next() {
        let found = match (word.strip_prefix("--"), word.strip_prefix('-')) {
            (Some(long), _) if !long.is_empty() => long_flag(long)?.into_iter().collect(),
            (None, Some(letters)) if !letters.is_empty() => short_flags(letters),
            _ => return Err(format!("`{word}` is not a flag")),
        };
        if found.is_empty() {
            let value = words.next_if(|next| !next.starts_with('-'));
            let words = [word].into_iter().chain(value).cloned().collect();
            flags.push(Flag { name: "", value: None, words });
        }
        for (name, takes, value) in found {
            let value = match (takes, value) {
                (Takes::Value, None) => {
                    Some(&**words.next().ok_or(format!("--{name} needs a value"))?)
                }
                (_, value) => value,
            };
            flags.push(Flag::new(if name == "cluster" { "clusters" } else { name }, value));
        }
    }
    Ok(flags)
}

/// The flags in one value of `--sbatch-arg`.
pub(crate) fn of_argument(word: &str) -> Result<Vec<Flag>, String> {
    let flags = parse(&[word.to_owned()]).map_err(|problem| {
        format!("{problem}; give a flag with its value in one word, as in --mem=64G")
    })?;
    match flags.iter().find(|flag| NOT_AS_ARGUMENT.split_whitespace().any(|name| name == flag.name))
    {
        Some(flag) => Err(format!(
            "dispatch-slurm sets --{} itself, or could not follow such a job",
            flag.name
        )),
        None => Ok(flags),
    }
}

/// The `--array` of a command as accounting has it, where that is beyond doubt. The quotes are
/// lost, so a word may be part of a value, of `--wrap` or of the script's arguments.
pub(crate) fn array_in(submit_line: &str) -> Option<String> {
    let words = Vec::from_iter(submit_line.split_whitespace().map(str::to_owned));
    let (_, words) = words.split_first().filter(|(program, _)| program.ends_with("sbatch"))?;
    let array_at = |at: usize| {
        let flag = parse(&words[at..=at]).or_else(|_| parse(&words[at..words.len().min(at + 2)]));
        let Ok(flag) = flag else { return None };
        let list = value(&flag, "array").filter(|list| list.starts_with(char::is_numeric))?;
        Some((at, list.to_owned()))
    };
    let [(at, list)] = &Vec::from_iter((0..words.len()).filter_map(array_at))[..] else {
        return None;
    };
    let Ok(before) = parse(&words[..*at]) else { return None };
    before.iter().all(|flag| !["", "wrap"].contains(&flag.name)).then(|| list.clone())
}

type Found<'w> = (&'static str, Takes, Option<&'w str>);

/// Any start of a name will do, if no other name has it.
fn long_flag(long: &str) -> Result<Option<Found<'_>>, String> {
    let (given, value) =
        long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
    let fitting: Vec<_> = known().filter(|(name, ..)| name.starts_with(given)).collect();
    match (fitting.iter().find(|(name, ..)| *name == given), &fitting[..]) {
        (Some(&(name, _, takes)), _) | (None, &[(name, _, takes)]) => {
            Ok(Some((name, takes, value)))
        }
        (None, []) => Ok(None),
        _ => Err(format!("--{given} is ambiguous: several flags start with it")),
    }
}

/// Switches may share a word, and the last letter's value may follow at once.
fn short_flags(letters: &str) -> Vec<Found<'_>> {
    let mut found = Vec::new();
    for (at, letter) in letters.char_indices() {
        let (letter, rest) = letters[at..].split_at(letter.len_utf8());
        let Some((name, _, takes)) = known().find(|(_, own, _)| *own == letter) else {
            return Vec::new();
        };
        found.push((
            name,
            takes,
            Some(rest).filter(|rest| takes != Takes::Nothing && !rest.is_empty()),
        ));
        if takes != Takes::Nothing {
            break;
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sbatchs_own_array_flag_counts() {
        let table = [
            ("/bin/sbatch --parsable --array 0-2 --wrap ls -a x", Some("0-2")),
            ("sbatch -J a -Ha1,5-9:2%2 job.sh", Some("1,5-9:2%2")),
            ("sbatch job.sh --array=0-9", None),
            ("sbatch --plugin job.sh -a 0-9", None),
            ("sbatch --wrap tool -a 0-9", None),
            ("sbatch -J -a0-9 job.sh", None),
            ("sbatch -a0-9 --comment two words -a3 job.sh", None),
            ("tool -a0-9", None),
            ("", None),
        ];
        for (line, expected) in table {
            assert_eq!(array_in(line).as_deref(), expected, "{line}");
        }
    }

    fn read(line: &str) -> Result<String, String> {
        let flags = parse(&line.split(' ').map(str::to_owned).collect::<Vec<_>>())?;
        Ok(flags.into_iter().flat_map(|flag| flag.words).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn every_spelling_becomes_the_long_one() {
        let table = [
            ("-vJx -N 2 --job y", "--verbose --job-name=x --nodes=2 --job-name=y"),
            ("--time 5 --time-m=3 --mem 1G", "--time=5 --time-min=3 --mem=1G"),
            ("--exclusive -k --nice=-5 -J -x", "--exclusive --no-kill --nice=-5 --job-name=-x"),
            ("--cluster=west", "--clusters=west"),
            ("--container-image a.sqsh -Z --x11", "--container-image a.sqsh -Z --x11"),
        ];
        for (line, expected) in table {
            assert_eq!(read(line).as_deref(), Ok(expected));
        }
        for line in ["--exclusive user", "--n=1", "--mem", "--", "-", "hetjob"] {
            assert!(read(line).is_err(), "{line}");
        }
    }

    #[test]
    fn no_spelling_of_our_flags_gets_through() {
        for word in ["--job-name=x", "--job=x", "--comm", "-Jx", "-vJx", "-a1-5", "-Mother", ":"] {
            assert!(of_argument(word).is_err(), "{word}");
        }
        for word in ["--mem=4G", "--time-min=5", "--wait-all-nodes=1", "-wn1", "-v", "--exclusive"]
        {
            assert!(of_argument(word).is_ok(), "{word}");
        }
    }
}
