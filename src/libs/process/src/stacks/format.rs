//! Takes out of a stack what differs between two processes that are at the same place.

use ci_guards_core::{Sorting, text};

const MOST_FRAMES: usize = 40;
const MOST_THREADS: usize = 16;
const MOST_GROUPS: usize = 32;
const MOST_NAMES: usize = 16;
/// Frames of pytest itself, which are the same below every test.
const PLUMBING: [&str; 4] = ["_pytest/", "pluggy/", "<frozen runpy>", "ci_guards_"];

/// What faulthandler wrote.
pub(super) fn python(dump: &str) -> String {
    threads("Python", dump, |line| line.strip_prefix("  "))
}

/// The lines about the process are left out, since they show its arguments.
pub(super) fn py_spy(dump: &str) -> String {
    threads("py-spy", dump, |line| {
        let frame = line.starts_with(char::is_whitespace).then(|| line.trim())?;
        let after_address = frame.split_once(' ').filter(|_| frame.starts_with("0x"));
        Some(after_address.map_or(frame, |(_, library)| library))
    })
}

pub(super) fn gdb(dump: &str) -> String {
    threads("gdb", dump, |line| {
        let frame = line.strip_prefix('#')?.split_once(' ')?.1.trim_start();
        let after_address = frame.split_once(" in ").filter(|_| frame.starts_with("0x"));
        Some(after_address.map_or(frame, |(_, function)| function))
    })
}

/// A line that is no frame ends a thread. Threads with the same frames are shown once.
fn threads(source: &str, dump: &str, frame: fn(&str) -> Option<&str>) -> String {
    let lines: Vec<_> = dump.lines().map(frame).collect();
    let threads = lines.split(Option::is_none).filter(|thread| !thread.is_empty()).map(|thread| {
        let is_own = |frame: &&str| !PLUMBING.iter().any(|part| frame.contains(part));
        // The innermost frame shows where it is, even inside pytest.
        let mut frames = thread.iter().flatten().copied();
        let mut kept = Vec::from_iter(frames.next());
        kept.extend(frames.filter(is_own));
        kept.dedup();
        ((), kept)
    });
    let mut shown = String::new();
    let groups = equal(threads);
    // The main thread comes last in most dumps, and must not be the one that is left out.
    let skipped = groups.len().saturating_sub(MOST_THREADS);
    for (at, (frames, same)) in groups.iter().enumerate() {
        if (MOST_THREADS / 2..MOST_THREADS / 2 + skipped).contains(&at) {
            continue;
        }
        shown +=
            &format!("  {source}, {}, innermost call first:\n", text::count(same.len(), "thread"));
        for frame in frames.iter().take(MOST_FRAMES) {
            shown += &format!("    {}\n", text::excerpt(frame, 300));
        }
    }
    if skipped > 0 { format!("{shown}  and {skipped} more stacks\n") } else { shown }
}

/// Each process's name and stack. The rarest stack comes first: that rank is the likely cause.
pub(super) fn grouped(processes: impl Iterator<Item = (String, String)>) -> String {
    let mut groups = equal(processes);
    groups.order_by_key(|(stack, names)| (stack.lines().count() < 2, names.len()));
    let mut shown = String::new();
    for (stack, names) in groups.iter().take(MOST_GROUPS) {
        shown += &names[..names.len().min(MOST_NAMES)].join(", ");
        if names.len() > MOST_NAMES {
            shown += &format!(" and {} more", names.len() - MOST_NAMES);
        }
        shown += &format!(":\n{stack}");
    }
    let skipped = groups.len().saturating_sub(MOST_GROUPS);
    if skipped > 0 { format!("{shown}and {skipped} more groups\n") } else { shown }
}

/// Each value once, in the order of its first use, with all that have it.
fn equal<N, V: PartialEq>(all: impl Iterator<Item = (N, V)>) -> Vec<(V, Vec<N>)> {
    let mut groups = Vec::<(V, Vec<N>)>::new();
    for (name, value) in all {
        match groups.iter_mut().find(|(known, _)| *known == value) {
            Some((_, names)) => names.push(name),
            None => groups.push((value, vec![name])),
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_addresses_and_arguments_do_not_tell_two_stacks_apart() {
        let of_gdb = |id: u32| {
            let thread = |n| {
                format!(
                    "\nThread {n} (LWP {id}):\n#0  0x00{id} in poll () from libc.so\n#1  main ()\n"
                )
            };
            gdb(&format!("[New LWP {id}]\n{}{}[Inferior 1 detached]\n", thread(2), thread(1)))
        };
        let spied = "Process 7: python --token=x\nPython v3.11\n\nThread 7 (idle): \"Main\"\n    wait (a.py:3)\n    call (_pytest/runner.py:9)\n    0x7fe8 (libc.so.6)\n";
        let stacks =
            [("a", of_gdb(1)), ("sh", "  none\n".into()), ("b", of_gdb(2)), ("c", py_spy(spied))];
        let expected = "c:\n  py-spy, 1 thread, innermost call first:\n    wait (a.py:3)\n    (libc.so.6)\n\
                        a, b:\n  gdb, 2 threads, innermost call first:\n    poll () from libc.so\n    main ()\n\
                        sh:\n  none\n";
        assert_eq!(grouped(stacks.into_iter().map(|(name, stack)| (name.into(), stack))), expected);
    }
}
