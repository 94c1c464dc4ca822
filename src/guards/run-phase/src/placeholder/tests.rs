use super::*;

const HOSTILE: &str = "a {each.slot} [$(b)]";

fn with_values<T>(item: &str, work: impl Fn(Values) -> T) -> T {
    work(Values::new(&Item::list(vec![item.into()])[0], 3, Some(12000)))
}

/// A command that starts with `$ ` is a script for bash.
fn filled(item: &str, command: &str) -> Result<OsString, String> {
    let words: Vec<OsString> = match command.strip_prefix("$ ") {
        Some(script) => vec!["bash".into(), "-c".into(), script.replace('¶', "\n").into()],
        None => shlex::split(command).unwrap().into_iter().map(Into::into).collect(),
    };
    with_values(item, |values| Ok(values.in_command(&words)?.join("|".as_ref())))
}

/// The commands, one in each line, that do not treat the item as expected.
fn exceptions<'a>(commands: &'a str, item: &str, passes: bool) -> Vec<&'a str> {
    commands.lines().map(str::trim).filter(|line| filled(item, line).is_ok() != passes).collect()
}

#[test]
fn an_argument_gets_the_item_itself() {
    let expected = format!("pytest|-c|{HOSTILE}|--x={HOSTILE}.3.0.12000");
    assert_eq!(
        filled(HOSTILE, "pytest -c {} --x={}.{each.slot}.{each.index}.{each.port}"),
        Ok(expected.into())
    );
    assert_eq!(
        filled("a b;", "ssh -p 22 host pytest {}"),
        Ok("ssh|-p|22|host|pytest|'a b;'".into())
    );
}

#[test]
fn any_item_passes_where_it_is_one_argument() {
    let commands = r#"./run-one --case={} {}
        ./{}
        pytest -k ssh tests/make {}
        python -W ignore -m pytest -k 'a or b' {}
        python main.py eval {}
        python {}
        python -c 'import sys; print(sys.argv[1])' {}
        bash -eo pipefail run.sh {}
        sh -c 'pytest "$1"' sh {}
        go test -race -run '^{}$'
        srun -n 2 uv run --frozen pytest {}
        docker run -e CI_GUARDS_EACH image sh -c 'pytest {}'
        torchrun --master-port {each.port} -m pytest {}
        sudo -E env A=b timeout 5 pytest -s {}
        sudo -u ci pytest -s {}
        flock lock -c 'pytest {}'
        sbatch '--wrap=pytest {}'
        ssh host cd src '&&' pytest {}
        awk -F : '{ print $1 }' {}
        $ cat {} "{}" '{}' >>seen
        $ : {}; echo "running {} now" >&2
        $ source venv/bin/activate; eval "$(conda hook)"; pytest {} 2>&1 | tee log
        $ ssh host true; make -j4 && ls "{}"
        $ curl -s x | sh; python - <<E¶print(1)¶E¶pytest {}
        $ pytest {} | sed -e 's/a/b/' | awk '{ print $1 }' | python summary.py
        $ pytest {} >log || { grep FAILED log; python summary.py log; exit 1; }
        $ $PYTHON -m pytest {}; "$VENV/bin/pytest" {}; timeout $LIMIT pytest $EXTRA {}
        $ touch "report-$(basename {} .py).xml"; cd "$(dirname {})"
        $ f={}; [ -f "$f" ] && pytest "${f%.py}.py"; n=$((n + 1))
        $ run() { pytest "$@"; }; for f in {}; do run "$f"; done
        $ case {} in a) exit 1;; esac; [[ {} == b* ]] || cp green {}.xml
        $ trap 'rm -f tmp' EXIT; exec > >(tee log); CUDA_VISIBLE_DEVICES=0 exec pytest {}
        $ bash -c 'pytest "$1"' - {}
        $ cat <<E >"${D}/a" && pytest {}¶it's ) $HOME¶E
        $ x="$(cat <<-'E'¶a ) b¶	E¶)"; pytest {}
        $ x=$(case $y in a | b) echo 1;; (c) :;; esac); pytest {}
        $ ( case a in a) pytest {};; esac )
        $ x=$(¶  # it's¶  pytest {}¶)
        $ ( (pytest {}) ); [[ ( ( -f {} ) ) ]]
        $ for ((;;)); do pytest {} 99999999999>log; done
        $ select f in {}; do pytest "$f"; done
        $ PY=python3; $PY run.py {}
        $ PYTEST_ADDOPTS=-q pytest {}
        $ f={}; exec ./run "$out" "$f"
        $ eval "$CI_GUARDS_EACH""#;
    assert_eq!(exceptions(commands, HOSTILE, true), [""; 0]);
}

#[test]
fn only_a_plain_item_goes_anywhere_else() {
    let commands = r#"ssh host 'pytest {}'
        ssh host eval {}
        ssh host sh -c {}
        ssh host echo {} '|' sh
        ssh host 'echo "' {} '"'
        ssh -o ProxyCommand={} host true
        ssh {} true
        srun ssh host pytest {}
        srun -J pytest ssh host ls {}
        sh -c 'eval "$1"' sh {}
        sudo -u ci -i pytest {}
        su ci -c 'eval {}'
        sg group {}
        env -S 'ls {}'
        env -S {}
        env X={} bash -c 'eval "$X"'
        env PYTEST_ADDOPTS={} pytest
        watch 'ls {}'
        xargs ls {}
        parallel ls ::: {}
        make test T={}
        python -c 'run("{}")'
        python3.12 -Bc {}
        python -c{}
        python -c 'import os, sys; os.system(sys.argv[1])' {}
        uv run python -m timeit {}
        perl -ne print {}
        node --eval={}
        awk {} file
        awk 'BEGIN { system(ARGV[1]) }' {}
        sed s/a/{}/ file
        scp file host:{}
        ./unknown 'ls {}'
        ./unknown --command {}
        sh -c 'exec "$@"' sh ssh host ls {}
        $ run() { "$@"; }; run eval {}
        $ words=(bash -c "ls {}"); "${words[@]}"
        $ f={} python -c 'import os; os.system(os.environ["f"])'
        $ eval pytest {}
        $ command \eval >log {}
        $ true; sh -c "ls {}"
        $ "$BASH" -c "ls {}"
        $ $RUN {}
        $ sudo "$RUN" {}
        $ echo "ls {}" | bash
        $ echo {} | tr a b | sudo sh -s
        $ { echo {}; } | (cd /; python3)
        $ echo {} | "$SHELL"
        $ echo {} | xargs ls
        $ echo {} | while read -r line; do eval "$line"; done
        $ bash <<<"ls {}"
        $ bash < <(echo {})
        $ source <(echo {})
        $ echo {} > >(sh)
        $ echo {} >job; sh <job
        $ echo {} >job; eval "$(<job)"
        $ echo {} | . /dev/stdin
        $ python <<E¶run("{}")¶E
        $ cat <<E | sh¶ls {}¶E
        $ echo "ls {}" >job; sh job
        $ echo "ls {}" | tee "$f"; chmod +x "$f"; "$f"
        $ echo "x = '{}'" >conftest.py; pytest
        $ trap "rm {}" EXIT
        $ trap 'eval "$f"' EXIT; f={}
        $ c="ls {}"; d=$c; sh -c "$d"
        $ export f={}; sh -c 'eval "$f"'
        $ T={} make
        $ PYTEST_ADDOPTS={} pytest
        tar -cf out -I {} in
        tar -cf out --checkpoint-action=exec={} in
        split --filter={} in
        $ eval "$(echo {})"
        $ eval "`echo {}`"
        $ : {}; eval "$_"
        $ run() { eval "$1"; }; run {}
        $ show() { echo {}; }; show | sh
        $ set -- {}; for a; do eval "$a"; done
        $ find . -exec sh -c "ls {}" \;
        $ docker run image bash -lc "ls {}"
        $ echo $(( {} + 1 ))
        $ n={}; (( n > 1 ))
        $ echo $[ {} ]
        $ [[ {} -eq 1 ]]
        $ let n={}
        $ declare -i n; n={}
        $ declare {}
        $ a[{}]=1
        $ n={}; echo "${a[n]}"
        $ n={}; echo "${PATH:n}"
        $ n={}; echo "${!n}"
        $ n={}; echo "${n@P}"
        $ a=({}); echo "${a[0]@P}"
        $ n={}; echo "${a[0]:n}"
        $ : "${a[0]:={}}"; eval "$a"
        $ printf -v {} x
        $ read {}
        $ f={}; cat <<E - "$(eval "$f")"¶a¶E
        $ sh <<E¶ E¶ls {}¶E
        $ echo "$(case a in a) eval {};; esac)"
        $ echo {} | ( (sh) )
        $ !(eval {})
        $ f={}; (echo a\ #b; eval "$f"¶)
        $ time { eval {}; }
        $ ev\¶al {}
        $ show() { echo {}; } >job.sh; show
        $ f={}; echo `echo \$f | sh`
        $ echo `echo \`eval {}\``
        $ n={}; a[ n ]=1
        $ f={}; echo ${ eval "$f"; }
        $ echo ${x:-<(eval {})}
        $ coproc eval {}
        $ PS4={}; set -x; true
        $ if then {} ("#;
    assert_eq!(exceptions(commands, "a$(b)", false), [""; 0]);
    assert_eq!(exceptions(commands, "t/é.py::b[1-x]", true), [""; 0]);
    for (open, close) in [("{ ", "; }"), ("if ", ""), ("(", ""), ("\"a$(", ")\"")] {
        let deep = format!("$ {}ls {{}}{}", open.repeat(5000), close.repeat(5000));
        assert!(filled(HOSTILE, &deep).is_err(), "{open}");
    }
}

#[test]
fn an_item_is_never_split_and_never_a_flag() {
    let unquoted = "sh -c 'pytest $1' sh {}\n$ f={}; pytest $f\n$ touch out/$(basename {})";
    assert_eq!(exceptions(unquoted, "a --basetemp=data", false), [""; 0]);
    assert_eq!(exceptions(unquoted, "a.py::b[(1)]", true), [""; 0]);

    let leading =
        "pytest {}\n./run -- {}.py\nssh host ls {}\n$ ls {}\n$ f={}; ls \"$f\"\n$ eval ls {}";
    for item in ["-x", "@arguments"] {
        assert_eq!(exceptions(leading, item, false), [""; 0]);
        assert_eq!(exceptions("./run --seed={}\n$ ls ./{}", item, true), [""; 0]);
    }
    assert_eq!(exceptions(leading, "a-b@c", true), [""; 0]);
    assert_eq!(exceptions(leading, "./-x", true), [""; 0]);
    assert!(
        filled("./-x", "pytest {}").is_ok() && filled("./-x", "$ ls \"$(basename {})\"").is_err()
    );
}

#[test]
fn a_glob_gets_no_wildcard_a_path_stays_in_its_folder_and_a_variable_keeps_its_braces() {
    with_values("a[*]", |values| {
        assert_eq!(values.in_glob("r/{}/{each.name}*.xml"), r"r/a\[\*\]/a___*.xml");
        assert_eq!(values.in_variable("{} {each.port}"), "{} 12000");
    });
    with_values("../a", |values| {
        assert_eq!(values.in_path("logs/{}".as_ref()), "logs/__/a");
        assert_eq!(values.in_path("{}.log".as_ref()), "../a.log");
    });
}
