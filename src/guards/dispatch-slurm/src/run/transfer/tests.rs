//! Whole transfers between two local folders, through the scripts that run on a login host.

use ci_guards_host::{Here, Host};
use ci_guards_step::Step;
use tempfile::TempDir;

use super::unpack::Fetched;
use super::*;

/// A folder with `runner`, and with the job's `work` and `parts`.
struct Sides(TempDir);

impl Sides {
    fn new(on_runner: &str) -> Self {
        let sides = Self(tempfile::tempdir().unwrap());
        sides.sh(&format!("mkdir runner work parts; cd runner; {on_runner}"));
        sides
    }

    fn bash(&self, script: &str, args: &[&str]) -> Vec<u8> {
        let bash =
            Program::new("bash").args(["-c", script, "test"]).args(args).current_dir(self.0.path());
        Here.run(&bash, Call::within(&Step::for_test(), PACKING)).unwrap().stdout
    }

    fn sh(&self, script: &str) -> String {
        let printed = self.bash(&format!("set -e; export LC_ALL=C; {script}"), &[]);
        String::from_utf8_lossy(&printed).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn send(&self, paths: &str) -> Result<pack::Packed, Halt> {
        let paths: Vec<_> = paths.split_whitespace().map(PathBuf::from).collect();
        let members = names::members(&paths, &self.0.path().join("runner"))?;
        let packed = pack::all(&members, &File::create(self.0.path().join("parts/0")).unwrap())?;
        // The second time stands for a retry.
        (0..2).for_each(|_| drop(self.bash(UNPACK, &[])));
        Ok(packed)
    }

    /// Sends everything, runs `job`, and fetches.
    fn fetch(&self, job: &str, globs: &str) -> Fetched {
        let workspace = Workspace::now(&self.0.path().join("runner")).unwrap();
        let sent = self.send(".").unwrap().sent;
        self.sh(&format!("cd work; {job}"));
        let globs: Vec<_> = globs.split(' ').map(|glob| Glob::parse(glob).unwrap()).collect();
        let patterns: Vec<_> = globs.iter().map(|glob| &*glob.pattern).collect();
        let matches = matches::parse(&self.bash(matches::SCRIPT, &patterns)).unwrap();
        let archive = files::open(&self.0.path().join("results.tar")).unwrap().found().unwrap();
        workspace.unpack(&matches, &archive, &sent).unwrap()
    }

    /// Each file below `folder` with its content, and each link with its target.
    fn tree(&self, folder: &str) -> String {
        self.sh(&format!(
            "cd {folder}; {{ grep -r -D skip '' || :; find -type l -printf '%P>%l\\n'; }} | sort"
        ))
    }
}

#[test]
fn each_sent_path_arrives_once_and_a_named_link_as_its_target() {
    let set_up = "mkdir -p src/.git ../{a,b}/build ../a/src .dispatch-slurm-1
        echo 1 | tee src/x src/y src/.git/config .dispatch-slurm-1/stdin; echo a >../a/build/x; echo a >../a/z
        ln -s ../a/z model; ln -s ../a data; ln -s src current; ln -s z ../a/latest; mkfifo pipe";
    let table = [
        (". ./src src/x src/", Ok("current>src data>../a model>../a/z src/x:1 src/y:1")),
        (
            ". model data/z current/x",
            Ok("current/x:1 current/y:1 data/z:a model:a src/x:1 src/y:1"),
        ),
        ("../runner/model ../a/latest ../a/build ../a/build/", Ok("build/x:a latest:a model:a")),
        ("../a/build ../b/build", Err("both arrive in build")),
        (". ../a/src", Err("both arrive in src")),
        ("src/x ../a/src", Err("both arrive in src/x")),
        ("pipe", Err("neither a file nor a folder")),
        ("src/.git/config", Err("never sent")),
        ("absent", Err("no such file")),
    ];
    for (paths, expected) in table {
        let sides = Sides::new(set_up);
        match (sides.send(paths), expected) {
            (Ok(_), Ok(tree)) => assert_eq!(sides.tree("work"), tree, "{paths}"),
            (Err(Halt::Usage(said)), Err(words)) => assert!(said.contains(words), "{said}"),
            (sent, _) => panic!("{paths}: {sent:?}"),
        }
    }
}

#[test]
fn credentials_are_sent_only_if_they_are_named() {
    let set_up = r#"mkdir -p app/.aws .docker venv/.env; key='-----BEGIN EC PRIVATE KEY-----'
        touch .env app/.env.local app/.aws/config .docker/config.json gha-creds-1.json id_rsa
        touch .env.example .env.local.sample id_rsa.pub config.json venv/.env/python
        echo "$key" >deploy; echo "{\"private_key\": \"$key\"}" >sa.json
        echo 'export API_TOKEN="made-up"' >prod.env; echo 'CUDA_HOME=/opt TOKEN=$T' >cuda.env
        echo "HEADER = '$key'" >parse.py; echo '-----BEGIN CERTIFICATE-----' >ca.pem"#;
    let table = [
        (
            ".",
            ".docker/config.json .env app/.aws app/.env.local deploy gha-creds-1.json id_rsa prod.env sa.json",
        ),
        ("app .docker .env deploy app/.aws", ".docker/config.json app/.env.local"),
    ];
    for (paths, expected) in table {
        let sides = Sides::new(set_up);
        let packed = sides.send(paths).unwrap();
        assert_eq!(packed.credentials, Vec::from_iter(expected.split(' ').map(PathBuf::from)));
        let lacking = format!(
            "diff -rq runner work | sed -E 's|Only in runner/?||; s|^: ||; s|: |/|' | grep -xE '{}'",
            expected.replace(' ', "|")
        );
        assert_eq!(sides.sh(&lacking), expected);
    }
}

#[test]
fn only_the_jobs_own_work_is_fetched() {
    let set_up =
        "mkdir out; echo 1 >out/a; ln -s a out/sent; ln -s /bin/sh python; ln -s gone dead";
    let links = "dead>gone out/sent>a python>/bin/sh";
    // The job, the globs, the runner's files afterwards, how many arrived, and the problem.
    let table = [
        ("chmod -R go-w .; echo 2 >../runner/out/a", ". **", "out/a:2", 0, ""),
        ("echo 1 >out/a", "out/a", "out/a:1", 1, ""),
        ("touch -r out/a t; echo 2 >out/a; touch -r t out/a", "out ./out/* */", "out/a:2", 1, ""),
        ("echo 2 >out/a", "out/sent", "out/a:2", 1, ""),
        (
            "mkdir r; echo 2 >r/.b; ln -s ../r/.b out/f; ln -s ../r out/d; ln -s .. out/up; ln -s ../out r/o",
            "out",
            "out/a:1 out/d/.b:2 out/f:2",
            2,
            "",
        ),
        (
            "mkdir -p r/.git; echo 2 | tee r/b r/.git/b .c; ln -s r d; ln -s .. up",
            "d/b up/runner/out/a .*",
            ".c:2 d/b:2 out/a:1",
            2,
            "",
        ),
        (
            "echo 2 >out/b; ln -s ../../runner out/l",
            "out",
            "out/a:1 out/b:2",
            1,
            "out/l is a link that leads out",
        ),
        ("ln -s gone out/l", "out/l", "out/a:1", 0, "leads nowhere"),
        ("mkfifo out/p", "out", "out/a:1", 0, "out/p is a pipe"),
        ("rm python; echo 2 >python", "python", "out/a:1", 0, "is a link or a special file"),
        (
            "echo 2 >b; sleep 0.02; echo 3 >../runner/b",
            "b",
            "b:3 out/a:1",
            0,
            "also changed on the runner",
        ),
        ("sleep 0.02; echo 2 | tee b ../runner/b", "b", "b:2 out/a:1", 1, ""),
    ];
    for (job, globs, files, count, problem) in table {
        let sides = Sides::new(set_up);
        let fetched = sides.fetch(job, globs);
        let mut tree: Vec<_> = files.split(' ').chain(links.split(' ')).collect();
        tree.sort_unstable();
        assert_eq!((sides.tree("runner"), fetched.count), (tree.join(" "), count), "{job}");
        let problems = Vec::from_iter(fetched.problems).join("; ");
        assert!(
            problems.contains(problem) && problems.is_empty() == problem.is_empty(),
            "{job}: {problems}"
        );
    }
}

#[test]
fn a_fetched_file_keeps_its_time_and_its_odd_name_and_is_opened_to_nobody_new() {
    let sides = Sides::new("echo 1 >old; chmod 600 old");
    let job = r"odd=$'-a\\n\n*\xff'$(printf %0120d 0); echo 2 | tee -- old new $odd; chmod 4777 old
        chmod 600 new; touch -d @1000 old new";
    assert_eq!(sides.fetch(&job.replace("$odd", "\"$odd\""), "*").count, 3);
    assert_eq!(
        sides.sh("diff -r runner work; stat -c '%a %Y' runner/{old,new}"),
        "700 1000 600 1000"
    );
}

#[test]
fn no_name_in_a_listing_leads_out_of_the_working_folder() {
    let listing = |name: &str| matches::parse(format!("0\0file\0{name}\0./a\0\0\0").as_bytes());
    assert_eq!(listing("./a").unwrap().len(), 1);
    for name in ["../x", "/x", ".git/config", "a/.GIT/hooks/x", "a\0b"] {
        assert!(listing(name).is_err(), "{name}");
    }
}
