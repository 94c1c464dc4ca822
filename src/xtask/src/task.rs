//! Azure's task definitions, and the extension's manifest and overview page.

use anyhow::{Context, Result};
use ci_guards_ci::azure::camel_case;
use ci_guards_step::interface::{Interface, Kind, Parameter};
use serde_json::{Value, json};

use crate::wording::{NOTICE, input_help};
use crate::workspace::Workspace;

/// `reclaim-slurm-jobs` as `ReclaimSlurmJobs`. The handler turns it back.
pub fn name(guard: &Interface) -> String {
    camel_case(&format!("-{}", guard.name))
}

pub fn definition(guard: &Interface, workspace: &Workspace) -> Result<String> {
    let numbers = workspace.version.split('.').map(str::parse).collect::<Result<Vec<u32>, _>>();
    let numbers = numbers.context("an Azure task's version is three plain numbers")?;
    let handler = json!({ "target": "handler.js" });
    let outputs =
        guard.outputs.iter().map(|o| json!({ "name": camel_case(&o.name), "description": o.help }));
    pretty(&json!({
        "id": guard.task_id,
        "name": name(guard),
        "friendlyName": guard.title,
        "description": guard.about,
        "helpUrl": format!("{}/blob/main/docs/{}.md", workspace.repository, guard.name),
        "author": "ci-guards",
        "category": "Utility",
        "runsOn": ["Agent", "DeploymentGroup"],
        "version": { "Major": numbers[0], "Minor": numbers[1], "Patch": numbers[2] },
        "minimumAgentVersion": "2.206.1",
        "instanceNameFormat": guard.title,
        "inputs": guard.inputs().map(input).collect::<Vec<_>>(),
        "outputVariables": outputs.collect::<Vec<_>>(),
        "execution": { "Node16": handler, "Node20_1": handler, "Node24": handler },
    }))
}

fn input((input, default): (&Parameter, &str)) -> Value {
    // Never `filePath`: the agent turns an empty one into the sources folder.
    let kind = match input.kind {
        _ if input.name == "service-connection" => "connectedService:AzureRM",
        Kind::Switch if !default.is_empty() => "boolean",
        Kind::List | Kind::TrailingCommand => "multiLine",
        _ => "string",
    };
    json!({
        "name": camel_case(&input.name),
        "label": input.name,
        "type": kind,
        "defaultValue": default,
        "required": false,
        "helpMarkDown": input_help(input),
    })
}

pub fn manifest(workspace: &Workspace) -> Result<String> {
    let contribution = |guard: &Interface| {
        json!({
            "id": guard.name,
            "type": "ms.vss-distributed-task.task",
            "targets": ["ms.vss-distributed-task.tasks"],
            "properties": { "name": name(guard) },
        })
    };
    let guards = || workspace.guards.iter();
    pretty(&json!({
        "manifestVersion": 1,
        "id": "ci-guards",
        "name": "ci-guards",
        "publisher": workspace.slug().split('/').next(),
        "version": workspace.version,
        "description": "CI steps for GPU and HPC projects that never read a failed query as an empty one.",
        "categories": ["Azure Pipelines"],
        "targets": [{ "id": "Microsoft.VisualStudio.Services" }],
        "repository": { "type": "git", "uri": workspace.repository },
        "icons": { "default": "icon.png" },
        "content": { "details": { "path": "overview.md" }, "license": { "path": "LICENSE-MIT" } },
        "files": guards().map(|guard| json!({ "path": name(guard) })).collect::<Vec<_>>(),
        "contributions": guards().map(contribution).collect::<Vec<_>>(),
    }))
}

/// The extension's page. The Marketplace rejects SVG, and cannot follow a link into the repository
/// unless it is absolute.
pub fn overview(workspace: &Workspace) -> String {
    let (manual, major) = (format!("{}/blob/main", workspace.repository), workspace.major());
    let row = |guard: &Interface| {
        let guide = format!("{manual}/docs/{}.md", guard.name);
        format!("| [`{}@{major}`]({guide}) | {} |", name(guard), guard.about)
    };
    let tasks: Vec<_> = workspace.guards.iter().map(row).collect();
    format!(include_str!("overview.md"), NOTICE, tasks.join("\n"), manual = manual, major = major)
}

pub fn pretty(value: &Value) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}
