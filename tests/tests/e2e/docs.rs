//! The manual's links lead somewhere, and its snippets use inputs that exist.

use std::path::PathBuf;

use ci_guards_tests::{read, repo};

fn pages() -> Vec<PathBuf> {
    let folders = ["", "docs", "docs/reference"]
        .map(|folder| std::fs::read_dir(repo().join(folder)).unwrap());
    let files = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

#[test]
fn links_within_the_repository_resolve() {
    for page in pages() {
        for link in read(&page).split("](").skip(1).filter(|link| !link.starts_with("http")) {
            let target = link.split([')', '#']).next().unwrap();
            assert!(page.with_file_name(target).exists(), "{}: {target}", page.display());
        }
    }
}

#[test]
fn snippets_use_real_inputs() {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut checked = 0;
    for page in pages() {
        let text = read(&page);
        let lines: Vec<_> = text.lines().collect();
        // The file that declares the inputs of the step last seen, and how it writes one.
        let mut declared = None;
        for (number, line) in lines.iter().enumerate() {
            let step = line.trim_start_matches([' ', '-']);
            let name = |marker: &str| Some(step.strip_prefix(marker)?.split_once('@')?.0);
            if let Some(folder) = name("uses: org/ci-guards") {
                declared =
                    Some((read(repo().join(format!(".{folder}/action.yml"))), "\n  NAME:\n"));
            } else if let Some(task) = name("task: ") {
                declared = Some((
                    read(repo().join(format!("tasks/{task}/task.json"))),
                    r#""name": "NAME""#,
                ));
            } else if ["with:", "inputs:"].contains(&line.trim())
                && let Some((file, form)) = declared.take()
            {
                let block =
                    lines[number + 1..].iter().take_while(|next| indent(next) > indent(line));
                for input in block.filter(|next| indent(next) == indent(line) + 2) {
                    let input = input.trim().split(':').next().unwrap();
                    assert!(
                        file.contains(&form.replace("NAME", input)),
                        "{}: {input}",
                        page.display()
                    );
                    checked += 1;
                }
            }
        }
    }
    assert!(checked >= 4, "found only {checked} inputs in the snippets");
}
