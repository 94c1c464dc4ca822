//! Writes the files that follow from the guards' specs, or checks that they are current.

mod action;
mod completions;
mod component;
mod reference;
mod schema;
mod task;
mod tree;
mod wording;
mod workspace;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};

use tree::Files;
use workspace::Workspace;

#[derive(Parser)]
struct Args {
    /// The workspace, if it is not the one around the working folder
    #[arg(long, global = true, value_name = "DIR", default_value = ".")]
    root: PathBuf,
    #[command(subcommand)]
    task: Task,
}

#[derive(Subcommand)]
enum Task {
    /// Write the actions, the tasks, the components and the flag reference
    Generate {
        /// Change nothing, and fail if a file is not current
        #[arg(long)]
        check: bool,
    },
    /// Write the completions for bash, zsh and fish below a folder such as ~/.local/share
    Completions { share: PathBuf },
    /// Draw the coloured text on stdin as an SVG file
    Picture { file: PathBuf },
}

fn main() -> Result<()> {
    let Args { root, task } = Args::parse();
    match task {
        Task::Generate { check } => update(check, &root),
        Task::Completions { share } => {
            let guards = Workspace::read(&root)?.guards;
            let mut scripts = guards.iter().flat_map(completions::for_guard);
            scripts.try_for_each(|(path, script)| tree::create(&share.join(path), &script))
        }
        Task::Picture { file } => {
            let text = std::io::read_to_string(std::io::stdin())?;
            Ok(std::fs::write(file, anstyle_svg::Term::new().render_svg(&text))?)
        }
    }
}

fn update(check: bool, root: &Path) -> Result<()> {
    let workspace = Workspace::read(root)?;
    let files = generate(&workspace)?;
    if !check {
        return tree::write(&workspace.root, &files);
    }
    let drifted: Vec<_> =
        tree::drift(&workspace.root, &files)?.iter().map(|p| p.display().to_string()).collect();
    ensure!(drifted.is_empty(), "not current: {}. Run `cargo xtask generate`.", drifted.join(", "));
    Ok(())
}

fn generate(workspace: &Workspace) -> Result<Files> {
    let mut files = Files::new();
    let mut add = |path: String, content| {
        ensure!(files.insert(PathBuf::from(&path), content).is_none(), "two guards claim {path}");
        Ok(())
    };
    for guard in &workspace.guards {
        let folders = guard.aliases.iter().cloned().chain([format!("actions/{}", guard.name)]);
        for folder in folders {
            add(format!("{folder}/action.yml"), action::for_guard(guard, &folder))?;
        }
        add(format!("tasks/{}/task.json", task::name(guard)), task::definition(guard, workspace)?)?;
        if component::suits(guard) {
            add(format!("templates/{}.yml", guard.name), component::for_guard(guard, workspace)?)?;
        }
        add(format!("docs/reference/{}.md", guard.name), reference::page(guard, workspace))?;
    }
    add("docs/reference/ci-guards.schema.json".to_owned(), schema::settings(&workspace.guards)?)?;
    add("action.yml".to_owned(), action::root(&workspace.guards))?;
    add("templates/install.yml".to_owned(), component::on_path(workspace))?;
    add("tasks/vss-extension.json".to_owned(), task::manifest(workspace)?)?;
    add("tasks/overview.md".to_owned(), task::overview(workspace))?;
    Ok(files)
}
