//! The Node handler: unpacking, the environment that it passes on, and its own failures.

use std::fs;
use std::process::Command;

use ci_guards_tests::azure::{Log, SECRET, Task, asset, task_name};
use ci_guards_tests::{Run, Start, command, guards, isolated};

/// It starts the guard that lies beside it, which is how dispatch-slurm finds one.
const DISPATCHER: &str = r#"echo "dispatching $*"; "${0/dispatch-slurm/run-phase}"; exit 3"#;

fn task() -> Task {
    Task::packed("DispatchSlurm", &[("dispatch-slurm", DISPATCHER), ("run-phase", "echo carried")])
}

fn files(task: &Task, folder: &str) -> Vec<String> {
    let listing = command("ls").arg(task.sandbox.path(folder)).run();
    listing.expect_exit(0).stdout.lines().map(str::to_owned).collect()
}

/// Runs the handler after `mount`, which gets the sandbox as its working folder.
fn with_mount(task: &Task, mount: &str) -> Run {
    let mut node = command("unshare");
    node.args(["--mount", "bash", "-ec", &format!(r#"{mount}; node "$0""#)]);
    task.apply(node.current_dir(task.sandbox.root()), &[]).run()
}

#[track_caller]
fn expect_failure(run: &Run, reason: &str, words: &str) {
    let log = Log::of(run.expect_exit(4).expect_no_text("dispatching"));
    assert_eq!((&*log.outputs["state"], &*log.outputs["reason"]), ("query-failed", reason));
    assert!(log.errors.concat().contains(words), "{run}");
}

#[track_caller]
fn expect_dispatch(run: &Run) {
    assert_eq!(run.expect_exit(3).stdout, "dispatching --from-inputs azure\ncarried\n");
}

#[test]
fn steps_that_start_together_unpack_whole_binaries_and_later_steps_reuse_them() {
    let task = task();
    let before = files(&task, "task");
    let steps = [(); 3].map(|()| task.apply(&mut command("node"), &[]).start());
    steps.into_iter().for_each(|step| expect_dispatch(&step.finish()));
    let added: Vec<_> =
        files(&task, "task").into_iter().filter(|file| !before.contains(file)).collect();
    assert_eq!(added, [asset("dispatch-slurm"), asset("run-phase")]);

    fs::remove_file(task.archive()).unwrap();
    expect_dispatch(&task.apply(&mut command("node"), &[]).run());
}

#[test]
fn a_damaged_archive_unpacks_nothing() {
    let task = task();
    let (before, archive) = (files(&task, "task"), fs::read(task.archive()).unwrap());
    let edit = |from: &str, to: &str| {
        let script = format!(
            "const [file] = process.argv.slice(1), text = zlib.brotliDecompressSync(fs.readFileSync(file)) + '';
             fs.writeFileSync(file, zlib.brotliCompressSync(text.replace('{from}', '{to}')))"
        );
        fs::write(task.archive(), &archive).unwrap();
        command("node").args(["-e", &script]).arg(task.archive()).run().expect_exit(0);
    };
    let refused = |words| {
        expect_failure(&task.apply(&mut command("node"), &[]).run(), "install-failed", words);
        assert_eq!(files(&task, "task"), before);
    };
    edit("echo carried", "echo changed");
    refused("does not match its checksum");
    edit(r#""version":2"#, r#""version":3"#);
    refused("its format is version 3");
    fs::write(task.archive(), &archive[..archive.len() - 9]).unwrap();
    refused("unexpected end of file");
}

#[test]
fn the_filters_shrink_a_real_program_and_restore_any_bytes() {
    let script = "
        const [binaries, filters] = ['./binaries.js', './filters.js'].map((file) => require(file));
        const [program, archive] = process.argv.slice(1), bytes = fs.readFileSync(program);
        for (const filter of ['x86', 'arm', 'pairs', 'frames']) {
          for (const start of [0, 4097, bytes.length >> 1]) {
            for (const length of [0, 1, 5, 17, 30001]) {
              const [copy, parts] = [Buffer.from(bytes), [{ filter, start, end: start + length }]];
              for (const undo of [false, true]) filters.apply(copy, parts, undo);
              assert(copy.equals(bytes), JSON.stringify(parts));
            }
          }
        }
        binaries.pack([program]).then((packed) => {
          fs.writeFileSync(archive, packed);
          assert(binaries.read(archive)[0].bytes.equals(bytes));
          assert(packed.length < 0.98 * zlib.brotliCompressSync(bytes).length);
        });";
    let (task, mut node) = (task(), command("node"));
    node.current_dir(&task.folder).args(["-e", script, "/bin/ls"]).arg(task.archive());
    node.run().expect_exit(0);
}

#[test]
fn a_task_starts_from_a_folder_that_is_read_only_full_or_noexec() {
    isolated(|| {
        let fill = "cp -R task all; mount -t tmpfs -o size=200k none task; cp all/* task; \
                    ! cat /dev/zero >task/filler 2>/dev/null";
        for mount in ["mount -o bind,ro task task", fill, "mount -o bind,noexec task task"] {
            let task = task();
            expect_dispatch(&with_mount(&task, mount));
            assert_eq!(files(&task, "temp"), [""; 0]);
        }
        let run = with_mount(&task(), "mount -o bind,ro task task; mount -o bind,ro temp temp");
        expect_failure(&run, "install-failed", "EROFS");
    });
}

#[test]
fn a_guard_that_cannot_start_or_is_killed_is_query_failed() {
    let task = task();
    let own = task.sandbox.folder("own");
    let run = || task.apply(&mut command("node"), &[]).env("CI_GUARDS_BIN_DIR", &own).run();
    expect_failure(&run(), "install-failed", "ENOENT");
    task.sandbox.script("own/dispatch-slurm", "kill -KILL $$");
    expect_failure(&run(), "guard-killed", "SIGKILL");

    fs::remove_file(task.archive()).unwrap();
    let run = task.apply(&mut command("node"), &[]).run();
    expect_failure(&run, "install-failed", "carries no binary for linux");
}

#[test]
fn a_task_of_the_arm64_extension_starts_the_same_guard() {
    let task = task();
    let rename = ["-i", r#"s/"DispatchSlurm"/"DispatchSlurmArm64"/"#, "task.json"];
    command("sed").args(rename).current_dir(&task.folder).run().expect_exit(0);
    assert_eq!(task.definition()["name"], "DispatchSlurmArm64");
    expect_dispatch(&task.apply(&mut command("node"), &[]).run());
}

/// The environment in which a task's guard starts.
fn environment(guard: &str, node: &mut Command, inputs: &[(&str, &str)]) -> Run {
    let task = Task::packed(&task_name(guard), &[(guard, "exec env")]);
    let run = task.apply(node, inputs).run();
    run.expect_exit(0);
    run
}

#[test]
fn only_tasks_that_send_requests_get_the_proxy_password_and_fewer_get_the_job_token() {
    let calls = guards().into_iter().map(|guard| (guard, None));
    for (guard, subcommand) in
        calls.chain([("dispatch-slurm".to_owned(), Some(("command", "sweep")))])
    {
        let mut node = command("node");
        node.env("SECRET_AGENT_PROXYPASSWORD", "open-sesame");
        node.envs([
            ("AGENT_PROXYUSERNAME", "builder"),
            ("AGENT_PROXYBYPASSLIST", r#"["a\\.test"]"#),
        ]);
        let run = environment(&guard, &mut node, subcommand.as_slice());
        run.expect_text("AGENT_PROXYUSERNAME=builder")
            .expect_text(r#"AGENT_PROXYBYPASSLIST=["a\\.test"]"#);

        let takes_token = guard == "approve-gate" || subcommand.is_some();
        let takes_password = takes_token || ["pin-check", "reclaim-gpu-quota"].contains(&&*guard);
        let holders = |secret| -> Vec<_> {
            run.stdout.lines().filter_map(|line| line.strip_suffix(secret)).collect()
        };
        assert_eq!(
            holders("open-sesame"),
            takes_password.then_some("AGENT_PROXYPASSWORD=").as_slice(),
            "{guard}"
        );
        assert_eq!(
            holders(SECRET),
            takes_token.then_some("SYSTEM_ACCESSTOKEN=").as_slice(),
            "{guard}"
        );
    }
}

#[test]
fn a_service_connection_is_found_by_its_id_in_either_case() {
    let mut node = command("node");
    node.envs([
        ("ENDPOINT_DATA_ab-1_ENVIRONMENTAUTHORITYURL", "https://old.test/"),
        ("ENDPOINT_DATA_ab-1_ACTIVEDIRECTORYAUTHORITY", "https://new.test/"),
    ]);
    environment("reclaim-gpu-quota", &mut node, &[("serviceConnection", "AB-1")])
        .expect_text(r#""authority":"https://new.test/""#);
}
