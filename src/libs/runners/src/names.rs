//! A test has one name: the one that its runner accepts on the command line.

/// pytest's report has `a.b.C` and `t` for `a/b.py::C::t`. Without the `file`, a part that starts
/// with a capital letter is taken for a class.
pub(crate) fn pytest(class: &str, name: &str, file: Option<&str>) -> String {
    let by_file = file.and_then(|file| {
        let classes = class.strip_prefix(&file.strip_suffix(".py")?.replace('/', "."))?;
        (classes.is_empty() || classes.starts_with('.')).then_some((file, classes))
    });
    if let Some((file, classes)) = by_file {
        return [file, &classes.replace('.', "::"), "::", name].concat();
    }
    let mut module = class;
    while let Some(dot) = module.bytes().rposition(|byte| byte == b'.')
        && module[dot + 1..].starts_with(char::is_uppercase)
    {
        module = &module[..dot];
    }
    [&module.replace('.', "/"), ".py", &class[module.len()..].replace('.', "::"), "::", name]
        .concat()
}

/// meson shows `project:test` as `project:suite / test`, or lately as `suite - project:test`.
pub(crate) fn meson(shown: &str) -> String {
    match (shown.split_once(" / "), shown.split_once(" - ")) {
        (Some((suites, test)), _) => format!("{}:{test}", suites.split(':').next().unwrap_or("")),
        (None, Some((_, test))) if test.contains(':') => test.to_owned(),
        _ => shown.to_owned(),
    }
}

/// The same for two sources' names of one test, although a report loses the slashes in pytest's.
pub(crate) fn key(name: &str) -> String {
    let (path, parameters) = name.split_at(name.find('[').unwrap_or(name.len()));
    path.replace(".py::", ".").replace("::", ".").replace('/', ".") + parameters
}

/// Without the folders, which pytest's log gives from the working directory and not from its root.
pub(crate) fn without_folders(name: &str) -> &str {
    let file = name.split_once("::").map_or(name, |(file, _)| file);
    &name[file.rfind('/').map_or(0, |at| at + 1)..]
}
