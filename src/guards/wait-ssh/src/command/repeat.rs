//! Decides whether a command that failed is run again.

use std::path::Path;

use ci_guards_core::Answer;
use ci_guards_ssh::{failed_to_connect, was_cut_off};

use super::launch::End;
use super::task::Login;
use crate::Args;

/// rsync's codes for a socket error and its two time-outs.
const RSYNC_LOST: [i32; 3] = [10, 30, 35];
/// rsync's code for a stream that ended early, for any cause.
const RSYNC_STREAM: i32 = 12;
/// Causes of that exit code which a retry cannot fix.
const LASTING: [&str; 5] =
    ["not found", "No such file", "No space left", "quota exceeded", "Permission denied"];

pub(super) fn is_safe(args: &Args, end: &End, last_login: Answer<Login>) -> bool {
    let lines: Vec<_> = end.last_output.lines().filter(|line| !line.trim().is_empty()).collect();
    let said = lines[lines.len().saturating_sub(6)..].join("\n");
    // ssh's own code, or what a program makes of it: rsync, an older scp, and Ansible.
    let is_sshs_code = match end.code {
        255 => true,
        RSYNC_STREAM => said.contains("rsync"),
        1 => said.ends_with("lost connection"),
        4 => said.contains("UNREACHABLE!"),
        _ => false,
    };
    if last_login == Answer::Found(Login::NotMade) && !was_cut_off(&said) {
        return is_sshs_code && failed_to_connect(&said);
    }
    if is_rsync(args) {
        // rsync may end ssh before ssh has said that the connection broke.
        let has_ended_early =
            end.code == RSYNC_STREAM && !LASTING.iter().any(|cause| said.contains(cause));
        return has_ended_early
            || RSYNC_LOST.contains(&end.code)
            || is_sshs_code && was_cut_off(&said);
    }
    args.repeat && is_sshs_code && was_cut_off(&said)
}

/// Whether the command, or the script of the input `run`, is one rsync and nothing else.
fn is_rsync(args: &Args) -> bool {
    let script = args.words.last().map(|word| word.to_string_lossy()).unwrap_or_default();
    let is_shell = args.words.iter().nth_back(1).is_some_and(|flag| flag == "-c");
    Path::new(&args.words[0]).ends_with("rsync")
        || is_shell
            && script.trim().starts_with("rsync ")
            && !script.trim().replace("\\\n", "").contains(['\n', ';', '&', '|'])
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn only_sshs_own_failure_causes_a_repeat() {
        let (made, not_made) = (Answer::Found(Login::Made), Answer::Found(Login::NotMade));
        let refused = "ssh: connect to host a port 22: Connection refused\r\n";
        let cut = "Connection to a closed by remote host.\r\n";
        let early = "rsync: connection unexpectedly closed\nrsync error: (code 12)\n";
        let table = [
            ("--,ssh", &not_made, 255, refused, true),
            ("--,scp", &not_made, 1, &format!("{refused}lost connection\n"), true),
            ("--,rsync", &not_made, 12, &format!("{refused}{early}"), true),
            (
                "--,rsync",
                &not_made,
                12,
                &format!("a: Permission denied (publickey).\n{early}"),
                false,
            ),
            // The remote command's own ssh, and a program that only prints such words.
            ("--,ssh", &made, 255, refused, false),
            ("--,make", &Answer::Empty, 255, refused, false),
            // A script that went on after a failed ssh.
            ("--,sh", &not_made, 1, refused, false),
            ("--,sh", &not_made, 255, &format!("{refused}{}", "more\n".repeat(6)), false),
            ("--,ssh", &made, 255, cut, false),
            ("--repeat,--,ssh", &made, 255, cut, true),
            ("--repeat,--,ssh", &made, 1, cut, false),
            ("--repeat,--,ssh", &made, 255, "BrokenPipeError: Broken pipe", false),
            ("--,rsync", &made, 255, cut, true),
            ("--,rsync", &made, 30, "", true),
            ("--,rsync", &made, 23, "", false),
            ("--,rsync", &made, 12, &format!("sh: 1: rsync: not found\n{early}"), false),
            ("--,bash,-c,rsync a b", &made, 12, early, true),
            ("--,bash,-c,rsync a b; make", &made, 12, early, false),
            ("--,ssh,a,rsync a b", &made, 12, early, false),
        ];
        for (words, login, code, output, expected) in table {
            let args = Args::parse_from(["wait-ssh"].into_iter().chain(words.split(',')));
            let end = End { code, last_output: output.to_owned() };
            assert_eq!(is_safe(&args, &end, login.clone()), expected, "{words} {end:?}");
        }
    }
}
