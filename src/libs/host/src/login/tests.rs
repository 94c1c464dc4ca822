//! Both hosts must behave alike. A local bash, behind a chatty profile, stands for the far end.

use std::os::unix::fs::{PermissionsExt, symlink};

use ci_guards_step::Step;

use super::*;
use crate::Here;

const AMPLE: Duration = Duration::from_secs(30);

fn login() -> Login {
    Login::by(Way::Local("printf chatty; exec bash -s"), "far", "sh")
}

fn on_both(test: impl Fn(&dyn Host, &Path, Call)) {
    for host in [&Here as &dyn Host, &login()] {
        let folder = tempfile::Builder::new().prefix("it's $a\\b ").tempdir().unwrap();
        test(host, folder.path(), Call::within(&Step::for_test(), AMPLE));
    }
}

fn sh(script: &str) -> Program {
    Program::new("sh").args(["-c", script])
}

fn fault<T: std::fmt::Debug>(result: Result<T, Halt>) -> Fault {
    match result {
        Err(Halt::Query(error)) => error.fault,
        other => panic!("{other:?}"),
    }
}

#[test]
fn any_bytes_are_written_and_read_back_in_parts() {
    let content: Vec<u8> = (0..300_000_u32).map(|number| (number % 251) as u8).collect();
    on_both(|host, root, call| {
        let file = root.join("-file");
        host.write(&file, &content, 0o700, call).unwrap();
        assert_eq!(
            files::metadata(&file).unwrap().found().unwrap().permissions().mode() & 0o777,
            0o700
        );
        assert_eq!(host.read_whole(&file, 1, call), Ok(Answer::Found(content.clone())));
        for (offset, bytes) in [(250, vec![250, 0, 1]), (299_999, vec![54]), (400_000, vec![])] {
            let part = Part { bytes, size: 300_000 };
            assert_eq!(host.read(&file, offset, 3, call), Ok(Answer::Found(part)));
        }
        assert_eq!(fault(host.read_whole(&file, 0, call)), Fault::Inaccessible);
        host.write(&file, b"", 0o600, call).unwrap();
        assert_eq!(host.read_whole(&file, 1, call), Ok(Answer::Found(vec![])));
        assert_eq!(
            fault(host.write(&root.join("no/file"), &content, 0o600, call)),
            Fault::Unwritable
        );
        assert_eq!(host.list(root, call), Ok(Answer::Found(vec!["-file".to_owned()])));
    });
}

#[test]
fn only_no_such_name_is_empty() {
    on_both(|host, root, call| {
        symlink("gone", root.join("dead")).unwrap();
        symlink("loop", root.join("loop")).unwrap();
        host.run(&sh("mkfifo fifo").current_dir(root), call).unwrap();
        for name in ["gone", "gone/a/b"] {
            assert_eq!(host.read(&root.join(name), 0, 1, call), Ok(Answer::Empty));
            assert_eq!(host.list(&root.join(name), call), Ok(Answer::Empty));
        }
        for name in ["dead", "dead/a", "loop", "fifo"] {
            assert_eq!(
                fault(host.read(&root.join(name), 0, 1, call)),
                Fault::Inaccessible,
                "{name}"
            );
            assert_eq!(fault(host.list(&root.join(name), call)), Fault::Inaccessible, "{name}");
        }
    });
}

#[test]
fn a_folder_is_made_once() {
    on_both(|host, root, call| {
        let parent = host.ensure_folder(&root.join("a/../a/b"), call).unwrap();
        assert!(parent.ends_with("a/b") && !parent.to_string_lossy().contains(".."));
        let make = |name| host.make_folder(&parent.join(name), call);
        assert_eq!([make("claim"), make("claim")], [Ok(true), Ok(false)]);
        assert_eq!(fault(make("no/claim")), Fault::Unwritable);
        (0..2).for_each(|_| host.remove(&parent, call).unwrap());
        assert_eq!(host.list(&parent, call), Ok(Answer::Empty));
    });
}

#[test]
fn a_command_gets_its_words_and_variables_unchanged() {
    on_both(|host, _, call| {
        let odd = "a 'b'\n$(false)\\";
        let command = sh(r#"cat; printf '%s|' "$0" "$ODD" "${CARGO-unset}"; printf note >&2"#);
        let output = host.run(&command.args([odd]).env("ODD", odd).unset(["CARGO"]), call);
        let stdout = format!("{odd}|{odd}|unset|").into();
        assert_eq!(output, Ok(Reply { stdout, stderr: "note".to_owned() }));
        assert!(host.variables(call).unwrap().contains_key("PATH"));
        assert_eq!(fault(host.run(&sh("echo rows; exit 3"), call)), Fault::Exit(3));
        assert_eq!(fault(host.run(&sh("kill -9 $$"), call)), Fault::Killed(9));
        assert_eq!(fault(host.run(&Program::new("no-such-program"), call)), Fault::Missing);
    });
}

#[test]
fn the_login_shells_profile_is_read_only_for_a_missing_program() {
    let (home, step) = (tempfile::tempdir().unwrap(), Step::for_test());
    files::write(&home.path().join(".bash_profile"), "echo chatty; export MODULE=loaded").unwrap();
    let shell = &*format!("HOME='{}' exec bash -s", home.path().display()).leak();
    for (needed, is_read) in [("sh", false), ("no-such-program", true)] {
        let variables =
            Login::by(Way::Local(shell), "far", needed).variables(Call::within(&step, AMPLE));
        assert_eq!(variables.unwrap().contains_key("MODULE"), is_read);
    }
}

#[test]
fn the_connection_outlives_a_hang_and_is_made_again_after_a_drop() {
    let (host, step) = (login(), Step::for_test());
    let ask =
        |script: &str, limit| host.ask("test", script.as_bytes(), b"", Call::within(&step, limit));
    let server = || ask("echo $$", AMPLE).unwrap().stdout;
    let (first, short) = (server(), Duration::from_secs(2));
    assert_eq!(fault(ask("echo half; sleep 600", short)), Fault::TimedOut(short));
    assert_eq!(server(), first);
    assert_eq!(fault(ask("echo half; kill -9 $$ 0", AMPLE)), Fault::Unreachable);
    assert_ne!(server(), first);
}

#[test]
fn a_silent_connection_is_given_up_while_there_is_time_for_a_new_one() {
    let (host, step) = (login(), Step::for_test());
    let ask = |limit| host.ask("test", b"echo $$", b"", Call::within(&step, limit));
    let first = String::from_utf8(ask(AMPLE).unwrap().stdout).unwrap();
    Here.run(&sh(&format!("kill -STOP {first}")), Call::within(&step, AMPLE)).unwrap();
    assert_eq!(fault(ask(Duration::from_secs(3))), Fault::TimedOut(Duration::from_secs(1)));
    assert_ne!(ask(AMPLE).unwrap().stdout, first.as_bytes());
}

#[test]
fn read_only_folders_are_removed_and_what_they_link_to_is_untouched() {
    on_both(|host, root, call| {
        let run = |script| host.run(&sh(script).current_dir(root), call).unwrap().stdout;
        run("mkdir -p job/a/b kept; touch kept/file; ln kept/file job/a/b; ln -s ../kept job/link
            chmod 400 kept/file; chmod 500 kept job/a/b; chmod 0 job/a");
        host.remove(&root.join("job"), call).unwrap();
        assert_eq!(run("stat -c '%n %a' * kept/*; chmod 700 kept"), b"kept 500\nkept/file 400\n");
    });
}
