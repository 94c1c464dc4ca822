//! What run-phase writes never replaces a file that has another use.

use ci_guards_tests::{Sandbox, Start, bin_dir, command, read};

use super::{GUARD, in_folder, phase};

const PHASES: &str = "version: 1
phases:
  one: {no-tests: true, log: all.log, command: echo one}
  two: {no-tests: true, log: link/all.log, command: echo two}
";

#[test]
fn a_file_of_another_kind_or_role_is_left_as_it_is() {
    let table: [(&[&str], _, _); 8] = [
        (&["--record=a.py"], 2, "which is no record"),
        (&["--record=times.json"], 2, "which is no record"),
        (&["--timings=a.py"], 0, "it holds no timings"),
        (&["--log=./a.py"], 2, "which is also an item"),
        (&["--log={}"], 1, "which is also an item"),
        (&["--timings=times.json", "--log=link/times.json"], 2, "also --timings"),
        (&["--timings=times.json", "--record=./times.json"], 2, "also --timings"),
        (&["--lease=new", "--record=link/new"], 2, "also --lease"),
    ];
    let files = [("a.py", "pass"), ("times.json", r#"{"version": 1, "seconds": {}}"#)];
    for (flags, code, words) in table {
        let sandbox = Sandbox::default();
        files.iter().for_each(|(name, text)| drop(sandbox.write(name, text)));
        std::os::unix::fs::symlink(".", sandbox.path("link")).unwrap();
        let flags = [&["--no-tests", "--each=*.py"], flags].concat();
        phase(&sandbox, &flags, "echo {}").run().expect_exit(code).expect_text(words);
        assert_eq!(files.map(|(name, _)| read(sandbox.path(name))), files.map(|(_, text)| text));
    }
}

#[test]
fn a_log_replaces_neither_the_settings_nor_earlier_output() {
    let sandbox = Sandbox::default();
    let settings = sandbox.write(".ci-guards.yml", PHASES);
    std::os::unix::fs::symlink(".", sandbox.path("link")).unwrap();
    in_folder(&sandbox).args(["--all", "--log=.ci-guards.yml"]).run().expect_exit(2);
    assert_eq!(read(settings), PHASES);

    sandbox.write("all.log", "last week\n");
    in_folder(&sandbox).arg("--all").run().expect_exit(0);
    assert_eq!(read(sandbox.path("all.log")), "one\ntwo\n");

    let script = r#""$0" --no-tests --log=/dev/stderr -- true 2>>all.log"#;
    let mut shell = command("bash");
    shell.args(["-c", script]).arg(bin_dir().join(GUARD)).current_dir(sandbox.root());
    shell.run().expect_exit(0);
    assert!(read(sandbox.path("all.log")).starts_with("one\ntwo\n"));
}

#[test]
fn damaged_timings_never_replace_an_earlier_copy() {
    let sandbox = Sandbox::default();
    let damaged = ["{\"vers", "<<<<<<< ours\n{\"version\": 1, \"seconds\": {}}"];
    for text in damaged {
        sandbox.write("t", text);
        let flags = ["--no-tests", "--each-from=echo a", "--timings=t"];
        phase(&sandbox, &flags, ": {}").run().expect_exit(0);
    }
    assert_eq!(["t.unreadable", "t.unreadable~"].map(|name| read(sandbox.path(name))), damaged);
}
