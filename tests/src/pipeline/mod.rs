//! Runs an Azure pipeline's stages, jobs and steps in order, with the real task handler. It plays
//! the service and the agent as their documentation describes them, as far as the examples need.

mod expression;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::azure::{Log, Task};
use crate::{Run, Sandbox, Start, command, read};
use expression::evaluate;

pub struct Pipeline {
    definition: Value,
    checkout: PathBuf,
    pub agent: Sandbox,
    /// The agent's own environment.
    pub environment: BTreeMap<&'static str, OsString>,
    /// Set at queue time, and so over those in the file.
    pub variables: BTreeMap<&'static str, String>,
    /// Inputs to add: a task, an input and its value.
    pub inputs: Vec<(&'static str, &'static str, String)>,
    /// A stage whose approval times out.
    pub unapproved: Option<&'static str>,
}

/// The steps that ran, each under its `name`, `displayName` or what it runs.
#[derive(Default)]
pub struct Build(Vec<(String, Run, Log)>);

impl Build {
    pub fn steps(&self) -> Vec<(&str, i32)> {
        self.0.iter().map(|(name, run, _)| (name.as_str(), run.code)).collect()
    }

    #[track_caller]
    pub fn expect_steps(&self, expected: &[(&str, i32)]) -> &Self {
        let logs: String =
            self.0.iter().map(|(name, run, _)| format!("\n# {name}\n{run}")).collect();
        assert!(self.steps() == expected, "{:?}{logs}", self.steps());
        self
    }

    /// The last step of that name.
    pub fn log(&self, step: &str) -> &Log {
        &self.0.iter().rfind(|(name, ..)| name == step).unwrap().2
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn entries(mapping: &Value) -> impl Iterator<Item = (&String, String)> {
    mapping.as_object().into_iter().flatten().map(|(name, value)| (name, text(value)))
}

fn should_run(node: &Value, context: &Value) -> bool {
    evaluate(node["condition"].as_str().unwrap_or("succeeded()"), context) == true
}

impl Pipeline {
    pub fn new(checkout: &Path, file: &str) -> Self {
        let agent = Sandbox::default();
        Self {
            definition: serde_saphyr::from_str(&read(checkout.join(file))).unwrap(),
            checkout: checkout.to_owned(),
            environment: [("PATH", agent.path_variable())].into(),
            variables: BTreeMap::from([
                ("Agent.TempDirectory", agent.folder("temp").display().to_string()),
                ("Build.ArtifactStagingDirectory", agent.folder("staged").display().to_string()),
                ("Build.BuildId", "7".to_owned()),
                ("System.JobId", "job-1".to_owned()),
                ("System.JobAttempt", "1".to_owned()),
            ]),
            agent,
            inputs: Vec::new(),
            unapproved: None,
        }
    }

    pub fn run(&self) -> Build {
        let only = json!([{ "stage": "only", "jobs": self.definition["jobs"] }]);
        let (mut build, mut stages, mut jobs) = (Build::default(), json!({}), json!({}));
        for stage in self.definition.get("stages").unwrap_or(&only).as_array().unwrap() {
            let name = stage["stage"].as_str().unwrap();
            let [job] = &stage["jobs"].as_array().unwrap()[..] else { panic!("one job a stage") };
            let job_name = job["job"].as_str().unwrap();
            let needs: Vec<_> = match &stage["dependsOn"] {
                Value::Array(names) => names.iter().map(text).collect(),
                name => name.as_str().map(str::to_owned).into_iter().collect(),
            };
            let of = |all: &Value| -> Map<_, _> {
                needs.iter().map(|need| (need.clone(), all.get(need).unwrap().clone())).collect()
            };
            let mut results = needs.iter().map(|need| text(&stages[need]["result"]));
            let status = results.find(|result| result != "Succeeded").unwrap_or("Succeeded".into());

            let (result, outputs) = if self.unapproved != Some(name)
                && should_run(stage, &json!({ "status": status, "dependencies": of(&stages) }))
            {
                let context = json!({ "status": "Succeeded", "stageDependencies": of(&jobs) });
                self.job(job, &context, &mut build)
            } else {
                ("Skipped", Map::new())
            };
            let of_stage: Map<_, _> = outputs
                .iter()
                .map(|(key, value)| (format!("{job_name}.{key}"), value.clone()))
                .collect();
            stages[name] = json!({ "result": result, "outputs": of_stage });
            jobs[name] = json!({ job_name: { "result": result, "outputs": outputs } });
        }
        build
    }

    fn job(&self, job: &Value, context: &Value, build: &mut Build) -> (&str, Map<String, Value>) {
        let mut variables = BTreeMap::new();
        for (name, value) in
            entries(&self.definition["variables"]).chain(entries(&job["variables"]))
        {
            let late = value.strip_prefix("$[").and_then(|rest| rest.strip_suffix(']'));
            let late = late.map(|expression| evaluate(expression, context));
            variables.insert(
                name.clone(),
                late.map_or(value, |late| late.as_str().unwrap_or("").into()),
            );
        }
        variables
            .extend(self.variables.iter().map(|(name, value)| (name.to_string(), value.clone())));

        let (mut status, mut outputs) = ("Succeeded", Map::new());
        let mut path = self.environment["PATH"].clone();
        for step in job["steps"].as_array().unwrap() {
            if step.get("checkout").is_some()
                || !should_run(step, &json!({ "status": status, "variables": variables }))
            {
                continue;
            }
            let (run, log) = self.step(step, &variables, &path);
            for (output, value) in step["name"].as_str().iter().flat_map(|name| {
                log.outputs.iter().map(move |(output, value)| (format!("{name}.{output}"), value))
            }) {
                variables.insert(output.clone(), value.clone());
                outputs.insert(output, json!(value));
            }
            for folder in &log.paths {
                path = [folder.into(), ":".into(), path].into_iter().collect();
            }
            status = if run.code == 0 { status } else { "Failed" };
            let label = ["name", "displayName", "task", "script", "artifact"];
            let label = text(label.iter().find_map(|key| step.get(key)).unwrap());
            build.0.push((label.split(" --").next().unwrap().to_owned(), run, log));
        }
        (status, outputs)
    }

    fn step(
        &self,
        step: &Value,
        variables: &BTreeMap<String, String>,
        path: &OsString,
    ) -> (Run, Log) {
        // Twice, because a variable may name another. An unknown one stays as it is.
        let expand = |raw: String| {
            let twice = variables.iter().chain(variables);
            twice.fold(raw, |raw, (name, value)| raw.replace(&format!("$({name})"), value))
        };
        let task = step["task"].as_str().map(|task| Task::named(task.strip_suffix("@1").unwrap()));
        let mut process = command(if task.is_some() { "node" } else { "bash" });
        process.envs(&self.environment).env("PATH", path).env("TF_BUILD", "True");
        for (name, value) in variables {
            process.env(name.to_uppercase().replace('.', "_"), expand(value.clone()));
        }
        process.envs(entries(&step["env"]).map(|(name, value)| (name, expand(value))));
        let folder = step.get("workingDirectory").map(|folder| expand(text(folder)));
        process.current_dir(folder.map_or(self.checkout.clone(), PathBuf::from));

        if let Some(task) = &task {
            let own: Vec<_> =
                entries(&step["inputs"]).map(|(name, value)| (name, expand(value))).collect();
            let added = self.inputs.iter().filter(|(task, ..)| step["task"] == *task);
            let inputs = own.iter().map(|(name, value)| (name.as_str(), value.as_str()));
            let inputs = inputs.chain(added.map(|(_, name, value)| (*name, value.as_str())));
            task.apply(&mut process, &inputs.collect::<Vec<_>>());
            process.env("AGENT_TEMPDIRECTORY", &variables["Agent.TempDirectory"]);
        } else if let Some(published) = step.get("publish") {
            process.args(["-c", r#"cp -R "$0" "$1""#, &expand(text(published))]);
            process.arg(self.agent.path("artifact"));
        } else {
            process.args(["-c", &expand(text(step.get("script").unwrap_or(&step["bash"])))]);
        }
        let run = process.run();
        let log = Log::of(&run);
        (run, log)
    }
}
