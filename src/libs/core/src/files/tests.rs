use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};

use tempfile::TempDir;

use super::*;
use crate::{Answer, Fault};

fn folder() -> TempDir {
    let root = tempfile::tempdir().unwrap();
    let script = "mkdir dir; echo text >file; ln -s file link; ln -s gone dead; ln -s loop loop
                  mkfifo fifo; head -c 1048577 /dev/zero >large";
    let mut shell = std::process::Command::new("bash");
    assert!(shell.args(["-ec", script]).current_dir(&root).status().unwrap().success());
    root
}

#[test]
fn only_no_such_name_is_empty() {
    let root = folder();
    let read = |name| read_text(&root.path().join(name), 1);
    for name in ["file", "link"] {
        assert_eq!(read(name), Ok(Answer::Found("text\n".to_owned())));
    }
    for name in ["gone", "gone/a/b", "dir/gone", "file/a"] {
        assert_eq!(read(name), Ok(Answer::Empty), "{name}");
    }
    let errors = [
        ("dead", "is a link to gone"),
        ("dead/a/b", "is a link to gone"),
        ("loop", "symbolic links"),
        ("fifo", "not a regular file"),
        ("dir", "not a regular file"),
        ("large", "larger than 1 MiB"),
    ];
    for (name, cause) in errors {
        let error = read(name).unwrap_err();
        assert!(error.asked.ends_with(name) && error.said.contains(cause), "{error:?}");
    }
}

#[test]
fn a_folder_without_entries_is_found_and_a_file_is_no_folder() {
    let root = folder();
    let count = |name| list(&root.path().join(name)).map(|found| found.map(|all| all.len()));
    assert_eq!([count("dir"), count("gone")], [Ok(Answer::Found(0)), Ok(Answer::Empty)]);
    assert!(["file", "dead", "dead/", "loop"].into_iter().all(|name| count(name).is_err()));
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let root = folder();
    let (file, names) = (root.path().join("file"), || fs::read_dir(root.path()).unwrap().count());
    let before = names();
    for path in [file.clone(), root.path().join("new")] {
        let cut_off = |file: &mut File| file.write_all(b"half").and(Err(io::Error::other("full")));
        assert_eq!(write_with(&path, cut_off).unwrap_err().fault, Fault::Unwritable);
    }
    assert_eq!((fs::read(&file).unwrap(), names()), (b"text\n".to_vec(), before));
    assert!(
        ["fifo", "dead", "loop"].iter().all(|name| write(&root.path().join(name), "").is_err())
    );
}

#[test]
fn a_write_goes_through_a_link_and_keeps_the_mode() {
    let root = folder();
    let (file, link) = (root.path().join("file"), root.path().join("link"));
    fs::set_permissions(&file, PermissionsExt::from_mode(0o750)).unwrap();
    write(&link, "new").unwrap();
    assert_eq!(write_new(&file, "newer"), Ok(false));
    assert!(link.is_symlink() && fs::read(&file).unwrap() == b"new");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o750);
}

#[test]
fn a_program_is_missing_only_if_every_place_was_looked_at() {
    let root = folder();
    let tool = root.path().join("dir/tool");
    symlink("/bin/sh", &tool).unwrap();
    let find = |name: &str, folders: &[&str]| {
        let path = std::env::join_paths(folders.iter().map(|name| root.path().join(name)));
        search::search(name.as_ref(), &path.unwrap())
    };
    assert_eq!(find("tool", &["loop", "gone", "dir"]), Ok(Answer::Found(tool)));
    assert_eq!(find("file", &["gone", "dir", ""]), Ok(Answer::Empty));
    assert!(find("other", &["dead", "dir"]).is_err());
}
