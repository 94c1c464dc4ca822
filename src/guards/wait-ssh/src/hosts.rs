//! The list of hosts, from the command line and `--hosts-file`.

use std::collections::HashSet;

use ci_guards_core::{Answer, NonEmpty};
use ci_guards_slurm::hostlist;
use ci_guards_ssh::check_host;

const MOST_HOSTS: usize = 2000;

/// The hosts in their order, each once. The error is a message for the user.
pub(crate) fn list(arguments: &[String], file: &str) -> Result<Answer<NonEmpty<String>>, String> {
    let lines = file
        .split(['\n', '\r'])
        .filter_map(|line| line.split('#').next())
        .map(str::trim)
        .filter(|line| !line.is_empty());
    let (mut hosts, mut seen) = (Vec::new(), HashSet::new());
    for entry in arguments.iter().map(String::as_str).chain(lines) {
        hosts.extend(expand(entry)?.into_iter().filter(|host| seen.insert(host.clone())));
        if hosts.len() > MOST_HOSTS {
            return Err(format!("there are more than {MOST_HOSTS} hosts"));
        }
    }
    Ok(Answer::from_complete(hosts))
}

fn expand(entry: &str) -> Result<Vec<String>, String> {
    let Err(problem) = check_host(entry) else { return Ok(vec![entry.to_owned()]) };
    if entry.starts_with('[') && entry.ends_with(']') {
        return Err(format!(
            "`{entry}` is an INI section header, as in an Ansible inventory: list only the hosts, one per line"
        ));
    }
    match hostlist::expand(entry) {
        Some(hosts) if !hosts.is_empty() => {
            hosts.iter().try_for_each(|host| check_host(host)).map(|()| hosts)
        }
        None if entry.contains('[') => {
            Err(format!("`{entry}` is not a valid host range: write it as n[1-4] or n[01-03,7]"))
        }
        _ => Err(problem),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(file: &str) -> Result<String, String> {
        list(&[], file).map(|hosts| hosts.items().join(" "))
    }

    #[test]
    fn ranges_are_expanded_and_addresses_are_not() {
        let table = [
            ("n[08-10,2]\nn09", "n08 n09 n10 n2"),
            ("ssh://ci@n[1-2]:22", "ssh://ci@n1:22 ssh://ci@n2:22"),
            ("10.0.0.[1-2],b", "10.0.0.1 10.0.0.2 b"),
            ("[::1] # here\r\nci@[fd00::1]", "[::1] ci@[fd00::1]"),
            ("# none", ""),
        ];
        for (file, expected) in table {
            assert_eq!(listed(file).as_deref(), Ok(expected));
        }
        assert!(listed("n[1-2000]").is_ok());
    }

    #[test]
    fn what_is_no_host_is_refused_by_name() {
        let table = [
            ("[gpu]\nn1", "`[gpu]` is an INI section header"),
            ("[all:vars]", "`[all:vars]` is an INI section header"),
            ("[eu.gpu]", "`[eu.gpu]` is an INI section header"),
            ("n[1:4]", "`n[1:4]` is not a valid host range"),
            ("n1 slots=8", "`n1 slots=8` is not a valid host"),
            ("vm:2222", "ssh://USER@HOST:PORT"),
            (",", "is not a valid host"),
            ("n[0-2000]", "more than 2000"),
        ];
        for (file, expected) in table {
            assert!(listed(file).unwrap_err().contains(expected), "{file}");
        }
    }
}
