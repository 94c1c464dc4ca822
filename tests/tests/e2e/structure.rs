//! Rules about the source that no lint can express.

use std::collections::{BTreeMap, BTreeSet};

use ci_guards_tests::{Start, command, read, repo};

/// The crate's folder, and then the names of the modules.
type Module<'s> = Vec<&'s str>;

#[derive(Default)]
struct File<'s> {
    name: &'s str,
    /// Each path that the code names, with whether it stands in a `use`. Re-exports are left out.
    paths: Vec<(Vec<&'s str>, bool)>,
    /// What each `use` brings into scope.
    bindings: BTreeMap<&'s str, Vec<&'s str>>,
}

/// Words and signs, without comments, literals and the unit tests at the end.
fn tokens(source: &str) -> Vec<&str> {
    let mut rest = source.split("\nmod tests {").next().unwrap();
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        let past = |from: usize, end: &str| from + rest[from..].find(end).unwrap() + end.len();
        let length = match first {
            '/' if rest.starts_with("//") => past(2, "\n"),
            ':' if rest.starts_with("::") => 2,
            '\'' if rest.starts_with("'\\") => past(3, "'"),
            '\'' if rest.chars().nth(2) == Some('\'') => past(1, "'"),
            '"' => {
                let mut is_escaped = false;
                let is_end = |c| {
                    !std::mem::take(&mut is_escaped) && {
                        is_escaped = c == '\\';
                        c == '"'
                    }
                };
                rest[1..].find(is_end).unwrap() + 2
            }
            _ if ["r", "br"].contains(&&rest[..word])
                && rest[word..].trim_start_matches('#').starts_with('"') =>
            {
                let open = past(word, "\"");
                past(open, &format!("\"{}", &rest[word..open - 1]))
            }
            _ => word.max(first.len_utf8()),
        };
        tokens.extend((length == word || ":{},;.*".contains(first)).then(|| &rest[..length]));
        rest = &rest[length..];
    }
    tokens
}

/// Takes one path, or a tree of them in braces. Each comes with the name that a `use` would give it.
fn take_paths<'s>(rest: &mut &[&'s str], mut path: Vec<&'s str>) -> Vec<(&'s str, Vec<&'s str>)> {
    loop {
        let token = *rest.split_off_first().unwrap();
        if token == "{" {
            let mut paths = Vec::new();
            while rest[0] != "}" {
                paths.extend(take_paths(rest, path.clone()));
                *rest = rest.strip_prefix(&[","]).unwrap_or(rest);
            }
            *rest = &rest[1..];
            return paths;
        }
        path.extend((token != "self" || path.is_empty()).then_some(token));
        match **rest {
            ["::", ..] => *rest = &rest[1..],
            ["as", name, ..] => {
                *rest = &rest[2..];
                return vec![(name, path)];
            }
            _ => return vec![(path[path.len() - 1], path)],
        }
    }
}

fn parse<'s>(name: &'s str, source: &'s str) -> File<'s> {
    let (tokens, mut file) = (tokens(source), File { name, ..File::default() });
    let mut rest = &tokens[..];
    while !rest.is_empty() {
        match *rest {
            ["use", ..] | ["pub", "use", ..] | ["pub", "crate" | "super", "use", ..] => {
                let at = rest.iter().position(|token| *token == "use").unwrap();
                rest = &rest[at + 1..];
                for (name, path) in take_paths(&mut rest, Vec::new()) {
                    file.paths.extend((at == 0).then(|| (path.clone(), true)));
                    file.bindings.insert(name, path);
                }
            }
            [".", name, ..] | [name, ":", ..] if name != "." => rest = &rest[2..],
            ["{" | "}" | "," | ";" | "*" | ":" | "::" | ".", ..] => rest = &rest[1..],
            _ => {
                let length =
                    1 + 2 * rest[1..].chunks_exact(2).take_while(|pair| pair[0] == "::").count();
                file.paths.push((rest[..length].iter().copied().step_by(2).collect(), false));
                rest = &rest[length..];
            }
        }
    }
    file
}

/// The module that defines what `path` names in the module `at`, through any re-exports.
fn resolve<'s>(
    files: &BTreeMap<Module<'s>, File<'s>>,
    mut at: Module<'s>,
    path: &[&'s str],
    is_use: bool,
) -> Option<Module<'s>> {
    let (mut path, mut followed) = (path.to_vec(), BTreeSet::new());
    while !path.is_empty() {
        let name = path.remove(0);
        let child = [&at[..], &[name]].concat();
        match name {
            "self" => {}
            "crate" => at.truncate(1),
            "super" => at.truncate((at.len() - 1).max(1)),
            _ if files.contains_key(&child) => at = child,
            _ => match files.get(&at)?.bindings.get(name) {
                Some(bound) if name != "*" && followed.insert(child) => {
                    path = [&bound[..], &path].concat()
                }
                _ => return Some(at),
            },
        }
    }
    // A module with others below it may be named only on the way to them.
    let is_parent = files.keys().any(|other| other.len() > at.len() && other.starts_with(&at));
    (is_use && !is_parent).then_some(at)
}

fn circles<'s>(sources: &[(&'s str, &'s str)]) -> Vec<String> {
    let mut files = BTreeMap::new();
    for (name, source) in sources {
        let (package, below) = name.strip_suffix(".rs").unwrap().rsplit_once("/src/").unwrap();
        let modules = below.split('/').filter(|part| !["mod", "lib", "main"].contains(part));
        let module: Module = [package].into_iter().chain(modules).collect();
        // A binary beside a lib is a crate of its own.
        if below != "main" || !files.contains_key(&module) {
            files.insert(module, parse(name, source));
        }
    }
    let mut imports = BTreeSet::new();
    for (module, file) in &files {
        let targets = file
            .paths
            .iter()
            .filter_map(|(path, is_use)| resolve(&files, module.clone(), path, *is_use));
        imports.extend(targets.map(|target| (file.name, files[&target].name)));
    }
    let mutual = imports.iter().filter(|(a, b)| a < b && imports.contains(&(b, a)));
    mutual.map(|(a, b)| format!("{a} and {b}")).collect()
}

#[test]
fn no_two_files_import_each_other() {
    let arguments = "src -path */src/*.rs -not -name tests.rs -not -path */tests/*".split(' ');
    let found = command("find").current_dir(repo()).args(arguments).run();
    let names = found.expect_exit(0).expect_text("src/xtask/src/main.rs").stdout.lines();
    let sources = Vec::from_iter(names.map(|name| (name, read(repo().join(name)))));
    let circles =
        circles(&Vec::from_iter(sources.iter().map(|(name, text)| (*name, text.as_str()))));
    assert!(circles.is_empty(), "these import each other:\n{}", circles.join("\n"));
}

#[test]
fn a_circle_is_found_however_it_is_written() {
    let table = [
        ("use crate::a::A;", true),
        ("use super::super::{a::{self, A as Z}};", true),
        ("fn f() -> Vec<crate::a::A> {}", true),
        ("use crate::A;", true),
        ("use crate::a::*;", true),
        ("pub struct B;", false),
        (
            "// crate::a::A\nconst C: [&str; 2] = [\"\\\" crate::a::A\", r#\"\" crate::a::A\"#];",
            false,
        ),
        ("#[cfg(test)]\nmod tests { use crate::a::A; }", false),
    ];
    for (source, is_circle) in table {
        let found = circles(&[
            ("x/src/lib.rs", "mod a; mod b; pub use a::A;"),
            ("x/src/a.rs", "use crate::b; pub struct A(b::B);"),
            ("x/src/b/mod.rs", "mod c; pub(crate) use c::B;"),
            ("x/src/b/c.rs", source),
        ]);
        assert_eq!(
            found,
            is_circle.then_some("x/src/a.rs and x/src/b/c.rs").as_slice(),
            "{source}"
        );
    }
}
