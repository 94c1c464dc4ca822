//! Starts a task as the Azure Pipelines agent does, and reads its log by the agent's rules.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::{Run, Sandbox, Start, bin_dir, command, guards, read, repo};

pub const SECRET: &str = "s3cret-of-the-agent";

/// A guard's file name in a release, and in a task.
pub fn asset(guard: &str) -> String {
    format!("{guard}-{}-linux", std::env::consts::ARCH)
}

/// The name of a guard's task: `RunPhase` for `run-phase`.
pub fn task_name(guard: &str) -> String {
    guard.split('-').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

/// The file in `dist/` that has a guard's task for this machine.
pub fn extension_of(guard: &str) -> String {
    let part = if guard == "check-metrics" { "-extras" } else { "" };
    let suffix = if cfg!(target_arch = "aarch64") { "-aarch64" } else { "" };
    format!("ci-guards{part}-{}{suffix}.vsix", env!("CARGO_PKG_VERSION"))
}

/// The guards that a guard's task must hold, its own first.
pub fn held_by(guard: &str) -> Vec<String> {
    let carried = read(repo().join("src/guards/dispatch-slurm/carried.txt"));
    let carried = carried.lines().filter(|_| guard == "dispatch-slurm");
    [guard].into_iter().chain(carried).map(str::to_owned).collect()
}

/// A task as the agent has it on disk, apart from all other tasks.
pub struct Task {
    pub folder: PathBuf,
    pub sandbox: Sandbox,
}

impl Task {
    /// The task `name`, with the debug build of `guard` already unpacked.
    pub fn staged(name: &str, guard: &str) -> Self {
        let task = Self::without_binaries(name);
        let binary = task.folder.join(asset(guard));
        command("install").arg(bin_dir().join(guard)).arg(binary).run().expect_exit(0);
        task
    }

    /// The task `name` as it is downloaded, with a bash script in place of each guard.
    pub fn packed(name: &str, guards: &[(&str, &str)]) -> Self {
        let task = Self::without_binaries(name);
        let pack = "const [archive, ...files] = process.argv.slice(1); \
                    require('./binaries.js').pack(files).then((all) => fs.writeFileSync(archive, all))";
        let mut node = command("node");
        node.current_dir(&task.folder).args(["-e", pack]).arg(task.archive());
        node.args(guards.iter().map(|(guard, script)| task.sandbox.script(&asset(guard), script)));
        node.run().expect_exit(0);
        task
    }

    /// The task `name` as the agent extracts it from a packed extension.
    pub fn from_extension(extension: &Path, name: &str) -> Self {
        let sandbox = Sandbox::default();
        let mut unzip = command("unzip");
        unzip
            .arg(extension)
            .arg(format!("{name}/*"))
            .current_dir(sandbox.root())
            .run()
            .expect_exit(0);
        Self { folder: sandbox.path(name), sandbox }
    }

    fn without_binaries(name: &str) -> Self {
        let sandbox = Sandbox::default();
        let folder = sandbox.folder("task");
        let files = [&format!("{name}/task.json"), "handler.js", "binaries.js", "filters.js"];
        let mut copy = command("cp");
        copy.current_dir(repo().join("tasks")).args(files).arg(&folder).run().expect_exit(0);
        Self { folder, sandbox }
    }

    /// The file that holds the packed binaries.
    pub fn archive(&self) -> PathBuf {
        self.folder.join(asset("binaries") + ".br")
    }

    /// The task `name`, staged with the guard that the name stands for.
    pub fn named(name: &str) -> Self {
        let guard = guards().into_iter().find(|guard| task_name(guard) == name);
        Self::staged(name, &guard.unwrap_or_else(|| panic!("there is no task {name}")))
    }

    pub fn definition(&self) -> Value {
        serde_json::from_str(&read(self.folder.join("task.json"))).unwrap()
    }

    /// Makes `node` run the handler. Each declared input is set, trimmed, to its value or default.
    pub fn apply<'a>(&self, node: &'a mut Command, inputs: &[(&str, &str)]) -> &'a mut Command {
        let definition = self.definition();
        let declared = definition["inputs"].as_array().unwrap().iter();
        let mut values: BTreeMap<_, _> = declared
            .map(|i| (i["name"].as_str().unwrap(), i["defaultValue"].as_str().unwrap()))
            .collect();
        for (name, value) in inputs {
            assert!(values.insert(name, value.trim()).is_some(), "task.json has no input {name}");
        }
        node.arg(self.folder.join(definition["execution"]["Node20_1"]["target"].as_str().unwrap()))
            .envs(
                values
                    .iter()
                    .map(|(name, value)| (format!("INPUT_{}", name.to_uppercase()), value)),
            )
            .env("TF_BUILD", "True")
            .env("AGENT_TEMPDIRECTORY", self.sandbox.folder("temp"))
            .env("SECRET_DEPLOY_KEY", SECRET)
            .env("ENDPOINT_AUTH_PARAMETER_SYSTEMVSSCONNECTION_ACCESSTOKEN", SECRET)
    }
}

/// What the agent would take from a step's log.
#[derive(Debug, Default)]
pub struct Log {
    pub outputs: BTreeMap<String, String>,
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    pub summaries: Vec<String>,
    /// `file:line` of each issue that has them.
    pub places: Vec<String>,
    /// The title and the content of each published report.
    pub test_runs: Vec<(String, String)>,
    /// Folders for the front of PATH.
    pub paths: Vec<String>,
}

impl Log {
    /// Panics on a command that the agent would refuse or warn about, or that nothing of ours sends.
    pub fn of(run: &Run) -> Self {
        let mut log = Self::default();
        for line in
            run.log().split(['\r', '\n']).filter(|line| line.to_lowercase().contains("##vso"))
        {
            let parsed = line.strip_prefix("##vso[").and_then(|rest| rest.split_once(']'));
            let (head, data) = parsed.unwrap_or_else(|| panic!("a stray ##vso in {line:?}"));
            let (name, properties) = head.split_once(' ').unwrap_or((head, ""));
            let properties: BTreeMap<_, _> =
                properties.split(';').filter_map(|pair| pair.split_once('=')).collect();
            let data = unescape(data);
            if let (Some(file), Some(line)) =
                (properties.get("sourcepath"), properties.get("linenumber"))
            {
                log.places.push(format!("{}:{line}", unescape(file)));
            }
            match (name, properties.get("type").copied()) {
                ("task.logissue", Some("error")) => log.errors.push(data),
                ("task.logissue", Some("warning")) => log.warnings.push(data),
                ("results.publish", Some("JUnit")) => {
                    let (title, files) =
                        (unescape(properties["runTitle"]), unescape(properties["resultFiles"]));
                    log.test_runs.extend(files.split(',').map(|file| (title.clone(), read(file))));
                }
                ("task.prependpath", _) => log.paths.push(data),
                ("task.uploadsummary", _) => log.summaries.push(read(data)),
                ("task.setvariable", _) if properties.get("isOutput") == Some(&"true") => {
                    let earlier = log.outputs.insert(unescape(properties["variable"]), data);
                    assert_eq!(earlier, None, "an output is read-only once set: {line:?}");
                }
                _ => panic!("an unexpected command in {line:?}"),
            }
        }
        assert!(log.errors.len() <= 10 && log.warnings.len() <= 10, "the agent keeps 10 of each");
        log
    }
}

fn unescape(text: &str) -> String {
    let escapes = [("%3B", ";"), ("%0D", "\r"), ("%0A", "\n"), ("%5D", "]"), ("%AZP25", "%")];
    escapes.iter().fold(text.to_owned(), |text, (escape, plain)| text.replace(escape, plain))
}
