//! The Azure pipelines fit Microsoft's schema, which check-jsonschema carries.

use std::path::Path;

use ci_guards_tests::git::Remote;
use ci_guards_tests::{Run, Sandbox, Start, command, guard, read, repo};
use serde_json::{Map, Value, json};

/// The published schema knows Microsoft's tasks. An organisation's own adds those it installed, like this.
fn schema_with_our_tasks() -> Value {
    let find = "import check_jsonschema as c; print(c.__path__[0])";
    let package = command(repo().join(".tools/python-checks/bin/python"))
        .args(["-c", find])
        .run()
        .expect_exit(0)
        .stdout
        .clone();
    let published = Path::new(package.trim()).join("builtin_schemas/vendor/azure-pipelines.json");
    let mut schema: Value = serde_json::from_str(&read(published)).unwrap();
    let (mut names, mut forms) = (Vec::new(), Vec::new());
    for folder in
        std::fs::read_dir(repo().join("tasks")).unwrap().map(|entry| entry.unwrap().path())
    {
        if folder.is_dir() {
            let task: Value = serde_json::from_str(&read(folder.join("task.json"))).unwrap();
            let name = json!({ "const": format!("{}@{}", task["name"].as_str().unwrap(), task["version"]["Major"]) });
            let inputs = task["inputs"].as_array().unwrap().iter();
            let inputs: Map<_, _> =
                inputs.map(|input| (input["name"].as_str().unwrap().into(), json!({}))).collect();
            let inputs = json!({ "properties": inputs, "additionalProperties": false });
            forms.push(
                json!({ "properties": { "task": name, "inputs": inputs }, "required": ["task"] }),
            );
            names.push(name);
        }
    }
    let task = &mut schema["definitions"]["task"];
    task["anyOf"].as_array_mut().unwrap().splice(..0, forms);
    task["properties"]["task"]["anyOf"].as_array_mut().unwrap().splice(..0, names);
    schema
}

#[test]
fn the_examples_and_inits_pipeline_fit_and_a_slip_does_not() {
    let sandbox = Sandbox::default();
    let schema = sandbox.write("schema.json", schema_with_our_tasks().to_string());
    let check = |files: &[&Path]| -> Run {
        let mut check = command("check-jsonschema");
        check.args([
            "--data-transform=azure-pipelines",
            "--regex-variant=nonunicode",
            "--schemafile",
        ]);
        check.arg(&schema).args(files).run()
    };
    let remote = Remote::new("version: 1\n");
    let init = guard("gate-tier")
        .args(["init", "--json", "--ci=azure"])
        .current_dir(remote.folder())
        .run()
        .json();
    let details = init["details"].as_str().unwrap();
    let printed = &details[details.find("# No `paths:`").unwrap()..];
    let printed = sandbox.write("init.yml", &printed[..printed.find("$(results)").unwrap() + 10]);
    let examples = [
        "gpu-azure/azure-pipelines.yml",
        "gpu-azure/without-extension.yml",
        "vm-azure/azure-pipelines.yml",
    ];
    let [gpu, scripts, vm] = examples.map(|file| repo().join("examples").join(file));
    check(&[&gpu, &scripts, &vm, &printed]).expect_exit(0);

    let slips = [("onlyGroup:", "only-group:"), ("condition: always()", "if: always()")];
    let slips = slips.map(|(right, wrong)| {
        sandbox.write(&format!("{}.yml", &wrong[..2]), read(&vm).replace(right, wrong))
    });
    check(&[&slips[0], &slips[1]]).expect_exit(1).expect_text("on.yml::").expect_text("if.yml::");
}
