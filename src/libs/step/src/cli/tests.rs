use clap::{CommandFactory, Parser, Subcommand};

use super::*;
use crate::Contract;

#[derive(Debug, Parser, PartialEq)]
#[command(name = "sample")]
struct Sample {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, Subcommand, PartialEq)]
enum Action {
    List,
    Start {
        #[arg(long, allow_hyphen_values = true)]
        only: Option<String>,
        #[arg(long)]
        tag: Vec<String>,
        #[arg(long)]
        check: Option<String>,
        #[arg(long)]
        dry_run: bool,
        hosts: Vec<String>,
        #[arg(last = true)]
        command: Vec<String>,
    },
}

fn spec() -> Spec {
    Spec::new(Sample::command(), "Sample", "")
        .contract(Contract::new(EmptyIs::Green, ["a"; 4]).for_subcommand("list"))
        .contract(Contract::new(EmptyIs::AlwaysRed, ["a"; 4]).for_subcommand("start"))
        .narrowing(&["only"])
        .scripts(&["check"])
}

fn from_inputs(inputs: &[(&str, &str)]) -> Result<Vec<String>, String> {
    let variables = inputs.iter().map(|(n, v)| (format!("CI_GUARDS_INPUT_{n}").into(), v.into()));
    let words = inputs::arguments(&spec(), variables)?;
    Ok(words.into_iter().map(|word| word.into_string().unwrap()).collect())
}

fn refusal(words: &[&str]) -> Option<String> {
    let parsed = parse::<Sample>(&spec(), words.iter().map(Into::into).collect());
    parsed.err().map(|refusal| refusal.into_report("sample").message)
}

#[test]
fn inputs_become_the_command_line() {
    let words = from_inputs(&[
        ("COMMAND", "start"),
        ("ONLY", " --x y\n"),
        ("TAG", "a b\r\n\r\n c\n"),
        ("CHECK", ""),
        ("DRYRUN", "True"),
        ("HOSTS", "h1\nh2"),
        ("RUN", "echo $(date)\r\nls\r\n"),
    ]);
    let flags = ["start", "--only=--x y", "--tag=a b", "--tag=c", "--dry-run", "h1", "h2"];
    let script = ["--", "bash", "-eo", "pipefail", "-c", "echo $(date)\nls\n"];
    assert_eq!(words.unwrap(), [&flags[..], &script].concat());
}

#[test]
fn an_input_that_narrows_is_left_out_only_by_its_default() {
    assert_eq!(from_inputs(&[("COMMAND", "start"), ("ONLY", "(not set)")]).unwrap(), ["start"]);
    assert_eq!(from_inputs(&[("COMMAND", "start"), ("ONLY", "")]).unwrap(), ["start", "--only="]);
}

#[test]
fn the_contract_decides_empty_ok_unless_the_input_does() {
    assert_eq!(from_inputs(&[("COMMAND", "list")]).unwrap(), ["list", "--empty-ok"]);
    assert_eq!(from_inputs(&[("COMMAND", "list"), ("EMPTYOK", "false")]).unwrap(), ["list"]);
    assert_eq!(refusal(&["list", "--empty-ok"]), None);
    assert!(refusal(&["start", "--empty-ok"]).unwrap().contains("--empty-ok is refused"));
}

#[test]
fn bad_inputs_are_named() {
    let table = [
        (("DRYRUN", "yes"), "dry-run is 'yes'; it takes true or false"),
        (("COMMAND", "--help"), "it takes list, start"),
        (("HOSTS", "--help"), "hosts must not start with a dash"),
        (("REHEARSE", "true"), "does not know CI_GUARDS_INPUT_REHEARSE"),
    ];
    for (input, expected) in table {
        let error = from_inputs(&[input]).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    assert!(from_inputs(&[("REHEARSE", "false")]).is_ok());
}

#[test]
fn unset_and_unexpanded_variables_are_refused_except_in_scripts() {
    let table: [(&[&str], &str); 6] = [
        (&["--only", " "], "--only is empty"),
        (&["--only", "-$(Build.Id)-x"], "--only holds an unexpanded $(Build.Id)"),
        (&["--only", "-${RUN}"], "--only holds an unexpanded ${RUN}"),
        (&["--only", "--dry-run"], "--only has no value"),
        (&["--tag", "a", "--tag", "$(B)"], "--tag holds an unexpanded $(B)"),
        (&["$(Host)"], "HOSTS holds an unexpanded $(Host)"),
    ];
    for (words, expected) in table {
        let message = refusal(&[&["start"], words].concat()).unwrap();
        assert!(message.starts_with(expected), "{message}");
    }
    assert_eq!(refusal(&["start", "--check", "$(date)", "--", "echo", "$(date)"]), None);
}
