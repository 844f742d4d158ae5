//! Probes, which are read-only queries to a host, and how a batch of them becomes a few scripts.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Site;
use super::files::{self, Entry, RealPath};
use super::packages::{self, Format, Installed};
use super::units::{self, Unit, UnitName};
use crate::remote::{Reply, Script};

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Probe {
    Entry(RealPath),
    Digest(RealPath),
    Content(RealPath),
    Packages(Format),
    Unit(UnitName),
    Clock(Site),
    Throughput,
    /// The names in a directory.
    Names(RealPath),
    Mounts,
    Writable(RealPath),
    /// A script that one module owns. It must change nothing.
    Query(Site, Script),
}

impl Probe {
    pub fn path(&self) -> Option<&RealPath> {
        match self {
            Self::Entry(path) | Self::Digest(path) | Self::Content(path) | Self::Names(path) => {
                Some(path)
            }
            _ => None,
        }
    }
}

#[derive(Debug, Clone)]
pub enum Observation {
    Entry(Option<Entry>),
    Digest(String),
    Content(Arc<[u8]>),
    Names(Vec<String>),
    Mounts(Arc<super::mounts::Mounts>),
    Writable(super::writable::Writable),
    Packages(Arc<Installed>),
    Unit(Unit),
    Seconds(i64),
    Reply(Reply),
    /// The probe failed. Only a task that reads its result fails.
    Failed(String),
}

type Parser = Box<dyn FnOnce(Reply) -> Vec<(Probe, Observation)>>;

/// One script of a batch, with the parser that answers each of its probes.
pub struct Request {
    pub site: Site,
    pub script: Script,
    pub parse: Parser,
    /// How many random bytes the script reads from stdin.
    pub noise_bytes: usize,
}

impl Request {
    pub fn new(
        script: Script,
        parse: impl FnOnce(Reply) -> Vec<(Probe, Observation)> + 'static,
    ) -> Self {
        Self { site: Site::Host, script, parse: Box::new(parse), noise_bytes: 0 }
    }
}

/// Starting a process is the main cost on a host, so probes of the same kind share one.
pub fn requests(probes: BTreeSet<Probe>) -> Vec<Request> {
    /// Keeps a command line far below the kernel's limit.
    const PER_PROCESS: usize = 200;
    let (mut entries, mut digests, mut requests) = (Vec::new(), Vec::new(), Vec::new());
    let (mut units, mut clocks, mut written) = (Vec::new(), Vec::new(), Vec::new());
    for probe in probes {
        match probe {
            Probe::Entry(path) => entries.push(path),
            Probe::Digest(path) => digests.push(path),
            Probe::Content(path) => requests.push(files::probe::content(path)),
            Probe::Names(path) => requests.push(files::probe::names(path)),
            Probe::Mounts => requests.push(super::mounts::request()),
            Probe::Writable(path) => written.push(path),
            Probe::Packages(format) => requests.push(packages::request(format)),
            Probe::Throughput => requests.push(super::throughput::request()),
            Probe::Unit(name) => units.push(name),
            Probe::Clock(site) => clocks.push(super::clock::request(site)),
            Probe::Query(site, script) => {
                let probe = Probe::Query(site, script.clone());
                let parse = move |reply| vec![(probe, Observation::Reply(reply))];
                requests.push(Request { site, ..Request::new(script, parse) });
            }
        }
    }
    requests.extend(entries.chunks(PER_PROCESS).map(|paths| files::probe::entries(paths.to_vec())));
    requests.extend(digests.chunks(PER_PROCESS).map(|paths| files::probe::digests(paths.to_vec())));
    requests
        .extend(written.chunks(PER_PROCESS).map(|paths| super::writable::request(paths.to_vec())));
    requests.extend(units.chunks(PER_PROCESS).map(|names| units::request(names.to_vec())));
    // Clocks come last, so that no slow probe runs between reading a clock and receiving the
    // answer.
    requests.extend(clocks);
    requests
}
