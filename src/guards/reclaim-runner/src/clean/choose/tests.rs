use std::time::Duration;

use ci_guards_ci::Platform;
use globset::Glob;

use super::*;
use crate::engine::{Config, Mount};
use crate::processes::Group;

const START: u64 = 100;

fn at(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

fn stamp(runner: &str, id: &str) -> Stamp {
    let id = (!id.is_empty()).then(|| id.to_owned());
    Stamp {
        system: "github",
        runner: [Some(runner.to_owned()), None, None],
        id,
        title: String::new(),
    }
}

/// The modes that take something: `d` by default, `t` with --this-job, `w` with --whole-host, and
/// `b` with both flags but blind to this job's id.
fn modes(place: &Place, takes: impl Fn(&Rules) -> bool) -> String {
    let job = Job {
        platform: Platform::GitHub,
        stamp: stamp("ours", "github_now"),
        start: at(START),
        label: None,
        work: Vec::new(),
    };
    let (named, keep) = (
        ["named".to_owned(), "kept-named".to_owned()],
        [Glob::new("{kept,spare}*").unwrap().compile_matcher()],
    );
    let rules = |mode: char| Rules {
        job: (mode != 'b').then_some(&job),
        prune_before: (mode != 'b').then_some(job.start),
        place,
        this_job: "tb".contains(mode),
        whole_host: "wb".contains(mode),
        named: &named,
        keep: &keep,
        runner_containers: vec!["id-runner".to_owned()],
        foreign_containers: vec!["id-deployed".to_owned()],
        earlier_ids: ["github_old", "github_former", "0"].map(str::to_owned).into(),
        former_ids: ["github_former".to_owned()].into(),
        clients_containers: vec!["id-of-client".to_owned()],
    };
    "dtwb".chars().filter(|mode| takes(&rules(*mode))).collect()
}

/// Each word of `facts` is a mount's source, `image=NAME`, `restarts`, `restarted` or a label.
fn container(name: &str, created: u64, facts: &str) -> Container {
    let (mut config, mut mounts) = (Config::default(), Vec::new());
    for fact in facts.split_whitespace() {
        match fact.strip_prefix("image=") {
            Some(image) => config.image = image.to_owned(),
            None if fact.starts_with('/') => {
                mounts.push(Mount { source: fact.into(), ..Mount::default() })
            }
            None => {
                let (key, value) = fact.split_once('=').unwrap_or((fact, ""));
                config
                    .labels
                    .insert(key.replace("COMPOSE", Container::COMPOSE_FOLDER), value.into());
            }
        }
    }
    Container {
        id: format!("id-{name}"),
        name: name.to_owned(),
        created: at(created),
        started: facts.contains("restarted").then(|| at(START)),
        restarts: facts.contains("restarts"),
        image: String::new(),
        config,
        mounts,
    }
}

fn view() -> View {
    View {
        work: vec!["/r1/_work".into()],
        own_work: vec!["/inside/_work".into()],
        label: Some("abc123".to_owned()),
        former_labels: vec!["aaa111".to_owned()],
        neighbours: ["id-of-two-runners".to_owned()].into(),
    }
}

fn leftover() -> Traits {
    Traits {
        pid: 50,
        names: vec!["python".to_owned()],
        stamp: Some(stamp("ours", "github_old")),
        has_gpu_open: true,
        ..Traits::default()
    }
}

#[test]
fn a_process_goes_only_with_this_runners_stamp_and_another_jobs_id() {
    let azure = Stamp { system: "azure", ..stamp("ours", "github_old") };
    let table = [
        (Some(stamp("ours", "github_old")), "dtw"),
        (Some(stamp("ours", "github_now")), "t"),
        (Some(stamp("ours", "github_next")), ""),
        (Some(stamp("ours-2", "github_old")), ""),
        (Some(stamp("ours-2", "github_former")), "dtw"),
        (Some(stamp("ours", "")), ""),
        (Some(stamp("ours", "0")), ""),
        (Some(azure), ""),
        (None, ""),
    ];
    for (stamp, expected) in table {
        let idle = Traits { stamp, has_gpu_open: false, ..leftover() };
        let takes = |process: &Traits| {
            modes(&Place::default(), |rules| rules.process(process, false, Some(&[])).is_some())
        };
        assert_eq!(takes(&idle), expected, "{idle:?}");
        assert!(takes(&Traits { has_gpu_open: true, ..idle }).ends_with("wb"));
    }
    let holder = Traits { stamp: None, ..leftover() };
    assert_eq!(
        modes(&Place::default(), |rules| rules.process(&holder, false, None).is_some()),
        "wb"
    );
}

#[test]
fn no_mode_ends_a_spared_process() {
    let place = Place {
        lineage: vec![7],
        container: Some("id-own".into()),
        slurm_job: Some("job_1".into()),
        ..Place::default()
    };
    let all = [("own", ""), ("kept", ""), ("service", "abc123"), ("dcgm", ""), ("plain", "")]
        .map(|(name, facts)| container(name, START, facts));
    let all: Vec<_> = all.iter().collect();
    let named =
        |name: &str| Traits { names: vec!["python".to_owned(), name.to_owned()], ..leftover() };
    let inside = |name: &str| Traits {
        group: Group { container: Some(format!("id-{name}")), slurm_job: None },
        ..leftover()
    };
    let in_slurm = |job: &str| Traits {
        group: Group { container: None, slurm_job: Some(job.to_owned()) },
        ..leftover()
    };
    let takes = |process: &Traits, containers| {
        modes(&place, |rules| rules.process(process, false, containers).is_some())
    };

    let mut spared = vec![
        Traits { pid: 7, ..leftover() },
        Traits { is_reader: true, ..leftover() },
        in_slurm("job_2"),
    ];
    spared.extend(
        ["nvidia-persiste", "Xorg", "Runner.Listener", "node_exporter", "kept-server"].map(named),
    );
    spared.extend(["kept", "service", "dcgm"].map(inside));
    for process in spared {
        assert_eq!(takes(&process, Some(&all)), "", "{process:?}");
    }
    for process in [
        named("nvidia"),
        named("fifteen-letters"),
        in_slurm("job_1"),
        inside("own"),
        inside("plain"),
    ] {
        assert_eq!(takes(&process, Some(&all)), "dtwb", "{process:?}");
    }
    assert_eq!(takes(&inside("plain"), None), "");
    assert_eq!(takes(&inside("deployed"), Some(&all)), "wb");
}

#[test]
fn what_a_leftover_started_goes_with_it_unless_that_is_spared() {
    let below = |pid, parent, name: &str| Traits {
        pid,
        parent,
        names: vec![name.to_owned()],
        ..Traits::default()
    };
    let exporter = |pid, program: &str| Traits {
        program: Some(program.into()),
        ..below(pid, 50, "onnx_exporter")
    };
    let all = [
        below(52, 51, "grandchild"),
        leftover(),
        below(51, 50, "child"),
        Traits { leader: 50, ..below(53, 1, "orphan") },
        Traits { leader: 40, ..below(54, 1, "orphan") },
        exporter(55, "/r1/_work/onnx_exporter"),
        exporter(60, "/usr/bin/onnx_exporter"),
        below(61, 50, "sshd"),
        below(62, 61, "login"),
        Traits { stamp: Some(stamp("ours", "")), leader: 50, ..below(63, 50, "server") },
        Traits { leader: 50, ..below(64, 63, "worker") },
        below(65, 1, "stranger"),
    ];
    let takes = |rules: &Rules| {
        let mut pids =
            Vec::from_iter(rules.processes(&all.each_ref(), &[40], Some(&[])).into_keys());
        pids.sort_unstable();
        pids == [50, 51, 52, 53, 54, 55]
    };
    assert_eq!(modes(&Place::default(), takes), "dtw");
}

#[test]
fn only_a_job_container_shows_a_former_label() {
    let all =
        ["aaa111 /r1/_work/_temp", "bbb222 /r1/_work/repo", "ccc333 /r1/_work/_temp restarts"];
    assert_eq!(
        view().labels_of_job_containers(&all.map(|facts| container("a", 0, facts))),
        ["aaa111"]
    );
}

#[test]
fn a_container_goes_only_if_it_is_tied_to_this_runner() {
    let view = view();
    let (old, new) = (START - 1, START);
    let table = [
        ("a", old, "abc123", "dtw"),
        ("a", old, "aaa111", "dtw"),
        ("of-client", new, "", "dtwb"),
        ("of-client", old, "restarts", "wb"),
        ("a", old, "/r1/_work/repo", "dtwb"),
        ("a", old, "/r1/_work/repo vendor abc1234", "dtwb"),
        ("a", new, "/r1/_work/repo", "twb"),
        ("a", old, "/r1/_work/repo restarted", "twb"),
        ("a", old, "/r1/_work/repo restarts", "wb"),
        ("a", old, "abc123 restarts", "w"),
        ("named", old, "/r1/_work/repo restarts", "dtwb"),
        ("a", old, "/r1/_work/repo COMPOSE=/r1/_work/repo", "dtwb"),
        ("a", old, "/r1/_work/repo COMPOSE=/inside/_work/repo", "dtwb"),
        ("a", old, "/r1/_work/repo COMPOSE=/srv/site", "wb"),
        ("a", old, "/r1/_work/repo com.docker.compose.project=site", "wb"),
        ("a", old, "/r1/_work/repo com.docker.swarm.task.id", "wb"),
        ("of-two-runners", old, "/r1/_work/repo", "wb"),
        ("service", new, "abc123 /r1/_work/repo", ""),
        ("neighbour", old, "def456 /r1/_work/_tool", "w"),
        ("neighbour", old, "/r1/_work2/repo", "wb"),
        ("neighbour", old, "/r1/_work/../../r2", "wb"),
        ("monitor", old, "/r1/_work /", "wb"),
        ("named", new, "", "dtwb"),
        ("named-2", old, "", "wb"),
        ("kept-named", old, "abc123", ""),
        ("a", old, "abc123 image=kept:1", ""),
        ("runner", old, "/r1/_work/_temp", ""),
        ("a", old, "image=nvidia/dcgm:3", ""),
        ("node-exporter", old, "", ""),
        ("pod", old, "io.kubernetes.pod.name", ""),
    ];
    for (name, created, facts, expected) in table {
        let container = container(name, created, facts);
        assert_eq!(
            modes(&Place::default(), |rules| rules.container(&container, &view).is_some()),
            expected,
            "{name} {facts}"
        );
    }
    let takes = |facts, view: &View| {
        modes(&Place::default(), |rules| {
            rules.container(&container("a", old, facts), view).is_some()
        })
    };
    assert_eq!(takes("abc123 /r1/_work/repo", &View::default()), "w");
    assert_eq!(takes("abc123 /r1/_work/repo", &View { label: None, ..view }), "dtw");
}

#[test]
fn the_guards_own_container_and_its_runners_stay() {
    let view = view();
    let takes = |place: &Place, name, facts| {
        modes(place, |rules| rules.container(&container(name, 0, facts), &view).is_some())
    };
    let inside = Place { container: Some("id-own".to_owned()), ..Place::default() };
    assert_eq!(takes(&inside, "own", "abc123"), "");
    assert_eq!(takes(&inside, "host-of-the-runner", "/r1 /r1/_work/_temp"), "");
    assert_eq!(takes(&inside, "old-job", "abc123 /r1/_work"), "dtw");
    assert_eq!(takes(&inside, "step", "/r1/_work/repo"), "dtwb");
    let called = |hostname: &str| Place { hostname: hostname.to_owned(), ..Place::default() };
    assert_eq!(takes(&called("id-012345678"), "0123456789", "abc123"), "");
    assert_eq!(takes(&called("id-01234567"), "0123456789", "abc123"), "dtw");
    assert_eq!(takes(&called("some-long-host"), "0123456789", "abc123"), "dtw");
}

#[test]
fn pruning_passes_over_what_is_new_in_use_or_kept() {
    let table = [
        ("a", START - 1, false, "dtw"),
        ("a", START, false, ""),
        ("a", 0, true, ""),
        ("kept", 0, false, ""),
    ];
    for (name, changed, is_in_use, expected) in table {
        let stored = Stored { names: &[name.to_owned()], changed: at(changed), is_in_use };
        assert_eq!(
            modes(&Place::default(), |rules| rules.may_prune(&stored)),
            expected,
            "{stored:?}"
        );
    }
}
