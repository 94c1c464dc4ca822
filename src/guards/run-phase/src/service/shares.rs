//! Gives each service its port, its GPUs and its environment, and the tests the rest.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use ci_guards_core::{Fault, QueryError, Verdict};
use ci_guards_gpu::Device;
use ci_guards_process::Program;
use ci_guards_step::BASH;

use super::ready::{Address, Sign};
use super::server::Start;
use super::spec::{Ports, Service, own_and_inner};
use crate::gpus;
use crate::launch::Launch;
use crate::plan::{Gpus, Run};
use crate::pool::ports::{self, Block};

pub(super) struct Shares {
    /// In the order of the plan.
    pub(super) starts: Vec<Start>,
    /// The phase's run, with the ports filled in.
    pub(super) tests: Run,
    pub(super) devices: Vec<Device>,
    /// While these last, no other run-phase hands the ports out.
    pub(super) blocks: Vec<Block>,
}

impl Shares {
    pub(super) fn of(launch: &Launch, mut devices: Vec<Device>) -> Result<Self, Verdict> {
        let services = &launch.run.services.services.0;
        let (ports, blocks) = choose_ports(services.iter())?;
        let for_tests = match launch.run.gpus {
            Some(Gpus::AtLeast(count)) => count,
            _ => 0,
        };
        let for_services: usize = services.values().filter_map(|service| service.gpus).sum();
        let mut whole = launch.run.clone();
        if for_services > 0 {
            whole.gpus = Some(Gpus::AtLeast(for_services + for_tests));
            devices = gpus::required(&Launch { run: &whole, ..*launch })?;
        }

        let mut starts = Vec::new();
        for (name, service) in services {
            let mut run = with_ports(&whole, &ports, name);
            let own =
                service.env.iter().map(|(key, value)| (key.clone(), ports.in_text(value, name)));
            run.invocation.env.extend(own);
            // Its log is followed as it grows.
            run.invocation.env.entry("PYTHONUNBUFFERED".to_owned()).or_insert("1".to_owned());
            match service.gpus {
                Some(0) => run.gpus = Some(Gpus::Hidden),
                Some(count) => show_only(&mut run, &Vec::from_iter(devices.drain(..count))),
                None => {}
            }
            let shell =
                Launch { run: &run, ..*launch }.prepare(Program::new(BASH[0]).args(&BASH[1..]));
            let signs = service.ready.iter().map(|ready| ready.filled_in(&ports, name));
            let signs: Vec<Sign> = signs.collect::<Result<_, _>>().map_err(Verdict::usage)?;
            let mut addresses: Vec<_> = signs.iter().filter_map(Sign::address).cloned().collect();
            if addresses.is_empty() {
                addresses.push(Address { host: "localhost".to_owned(), port: ports.0[name] });
            }
            let label = if services.len() == 1 {
                "the server".to_owned()
            } else {
                format!("the service {name}")
            };
            let words = service.run.iter().map(|word| ports.in_text(word, name)).collect();
            starts.push(Start { label, shell, words, signs, addresses });
        }

        let last = services.keys().last().map_or("", String::as_str);
        let mut tests = with_ports(launch.run, &ports, last);
        if for_tests == 0 {
            devices.clear();
        } else if for_services > 0 {
            show_only(&mut tests, &devices);
        }
        Ok(Self { starts, tests, devices, blocks })
    }
}

/// A service has the port that its `ready` names, or else the first of a free block.
fn choose_ports<'s>(
    services: impl Iterator<Item = (&'s String, &'s Service)>,
) -> Result<(Ports, Vec<Block>), Verdict> {
    let (mut ports, mut blocks) = (Ports::default(), Vec::new());
    for (name, service) in services {
        let block = ports::take().map_err(|error| {
            let error = QueryError::new("a free port", Fault::Unavailable(error.to_string()), "");
            Verdict::halted(&error.into(), "no service was started")
        })?;
        ports
            .0
            .insert(name.clone(), service.fixed_address().map_or(block.first, |fixed| fixed.port));
        blocks.push(block);
    }
    Ok((ports, blocks))
}

/// `{service.port}` is the port of `own`.
fn with_ports(run: &Run, ports: &Ports, own: &str) -> Run {
    let mut run = run.clone();
    let variables = ports.variables(own, |name| run.invocation.variable(name));
    let fill = |(outer, inner)| {
        OsString::from_vec([ports.fill(outer, own), ports.fill(inner, "")].concat())
    };
    run.invocation.words = own_and_inner(&run.invocation.words).into_iter().map(fill).collect();
    run.invocation.env.values_mut().for_each(|value| *value = ports.in_text(value, own));
    run.invocation.env.extend(variables);
    run
}

fn show_only(run: &mut Run, devices: &[Device]) {
    let variables = ci_guards_gpu::only(devices).into_iter();
    run.invocation.env.extend(variables.map(|(name, value)| (name.to_owned(), value)));
}
