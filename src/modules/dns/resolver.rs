//! `resolver`: set a host's name servers through whichever program owns resolv.conf.

use std::net::IpAddr;
use std::time::Duration;

use indexmap::IndexSet;

use super::owner::{Edit, Owner, RESOLVED_STUBS, Survey};
use super::query::Query;
use super::settings::{MAX_SERVERS, Settings};
use super::{address, optional_name};
use crate::host::dns::{Name, Record};
use crate::host::files::RemotePath;
use crate::host::firewall::Protocol;
use crate::host::resolver::{Check, ResolverAction};
use crate::host::{Action, Halt, View};
use crate::modules::files::{Changes, Parents, Wanted, Writer};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::sh;

pub const RESOLVER: Module = Module {
    names: &["resolver"],
    about: "Set the host's name servers, through the program that owns resolv.conf",
    params: &[
        Param::required(&["nameservers"], Type::List).about(
            "One to three addresses. They go first. A server that is pushed past the third place \
             is named in a warning.",
        ),
        Param::optional(&["search"], Type::List)
            .about("Domains that go ahead of the host's own, which are kept."),
        Param::optional(&["options"], Type::List)
            .about("Options that go ahead of the host's own, which are kept."),
        Param::optional(&["exclusive"], Type::Bool)
            .by_default("`false`")
            .about("Drop the other servers."),
        Param::optional(&["test_name"], Type::Line)
            .about("A name that must resolve, before and after the switch."),
        Param::optional(&["unless_served_by"], Type::Line)
            .about("Change nothing if this address is the first server now, and answers."),
        Param::optional(&["timeout"], Type::Int)
            .by_default("10")
            .about("Seconds to wait for the first server to answer."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::all_but(&["test_name", "timeout"]),
    build,
};

struct Resolver {
    wanted: Settings,
    first: IpAddr,
    exclusive: bool,
    test_name: Option<Name>,
    unless_served_by: Option<IpAddr>,
    timeout: Duration,
}

fn build(args: &Args<'_>) -> Built {
    let list = |name| args.list(name).unwrap_or_default();
    let servers = list("nameservers").into_iter().map(|text| address(args, "nameservers", &text));
    let servers = servers.collect::<Result<IndexSet<_>, _>>()?;
    let Some(&first) = servers.first().filter(|_| servers.len() <= MAX_SERVERS) else {
        let error = args.error("nameservers", "`nameservers` takes one to three addresses");
        return Err(error.hint("a host ignores any server past the third").into());
    };
    let servers: Vec<String> = servers.iter().map(IpAddr::to_string).collect();
    if let Some(stub) = servers.iter().find(|server| RESOLVED_STUBS.contains(&server.as_str())) {
        let message = format!("{stub} is systemd-resolved's stub, so queries would loop");
        return Err(args.error("nameservers", message).hint("name the servers behind it").into());
    }
    let (search, options) = (list("search"), list("options"));
    for domain in &search {
        Name::parse(domain).map_err(|why| args.error("search", why))?;
    }
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_:".contains(&byte);
    if let Some(odd) = options.iter().find(|word| word.is_empty() || !word.bytes().all(is_plain)) {
        let error = args.error("options", format!("`{odd}` is not a valid resolver option"));
        return Err(error.hint("list them one by one, as in [rotate, \"ndots:2\"]").into());
    }
    let forwarder =
        args.text("unless_served_by").map(|text| address(args, "unless_served_by", text));
    Work::on_host(Resolver {
        wanted: Settings { servers, search, options },
        first,
        exclusive: args.flag("exclusive").unwrap_or(false),
        test_name: optional_name(args, "test_name")?,
        unless_served_by: forwarder.transpose()?,
        timeout: Duration::from_secs(args.number::<u32>("timeout")?.unwrap_or(10).into()),
    })
}

impl Resource for Resolver {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (owner, survey) = Owner::find(host)?;
        // Only a query can be predicted for a file that another program writes.
        let listing = sh!("cat ", owner.listing());
        let listed = match owner.reload() {
            Some(_) => host.query(listing.clone())?.text().into_owned(),
            None => host.read_text(&RemotePath::fixed(owner.listing()))?.1.unwrap_or_default(),
        };
        let mut old = Settings::parse(&listed);
        old.search.retain(|domain| domain != "." || owner == Owner::Nobody);

        let forwarder = self.working_forwarder(host, owner, &survey, &old)?;
        if let Some(forwarder) = forwarder.filter(|_| owner != Owner::Dispatcher) {
            return Ok(Decision::unchanged(format!("{forwarder} is the name server, and answers")));
        }
        let (mut all, warnings) = self.merge(owner, &survey, &old);
        if forwarder.is_some() {
            all.servers.clone_from(&old.servers);
        } else {
            self.refuse_a_loop(host, owner, &survey, &all)?;
        }

        let mut edits = owner.edits(host, &survey, &self.wanted, &all)?;
        edits.retain(Edit::changes);
        let servers = self.wanted.servers.join(", ");
        if edits.is_empty()
            && (forwarder.is_some() || old.servers.starts_with(&self.wanted.servers))
        {
            return Ok(Decision::unchanged(format!("{owner} uses {servers}")));
        }
        let summary = format!("point {owner} at {servers}");
        let mut decision = Decision { warnings, ..Decision::unchanged(summary) };
        self.ask_first(host, &mut decision)?;
        self.switch(host, owner, &all, edits, &mut decision)?;
        if owner.reload().is_some() {
            decision.leave_output(listing, all.write_into(""));
        }
        Ok(decision)
    }
}

impl Resolver {
    fn query(&self, server: IpAddr) -> Query {
        let (name, timeout) = (self.test_name.clone(), self.timeout);
        Query { server, name, record: Record::A, protocols: vec![Protocol::Udp], timeout }
    }

    /// The server that is first now, if it may stay there and answers.
    fn working_forwarder(
        &self,
        host: &View<'_>,
        owner: Owner,
        survey: &Survey,
        old: &Settings,
    ) -> Result<Option<IpAddr>, Halt> {
        let Some(first) = old.servers.first() else { return Ok(None) };
        let is_okds = owner == Owner::Dispatcher
            && survey.is_own(first)
            && !self.wanted.servers.iter().any(|server| survey.is_own(server));
        match first.parse().ok().filter(|first| is_okds || self.unless_served_by == Some(*first)) {
            Some(_) if survey.dnsmasq_lacks_upstream() => Ok(None),
            Some(first) => Ok(self.query(first).ask(host)?.is_ok().then_some(first)),
            None => Ok(None),
        }
    }

    /// The settings that the host will have, and any warnings about them.
    fn merge(&self, owner: Owner, survey: &Survey, old: &Settings) -> (Settings, Vec<String>) {
        let (mut all, mut warnings) = (self.wanted.ahead_of(old), Vec::new());
        if self.exclusive || owner == Owner::Dispatcher {
            let others = all.servers.split_off(self.wanted.servers.len());
            if owner.adds_servers() && !others.is_empty() {
                let others = others.join(", ");
                warnings.push(format!("{owner} may still list {others}, if a link supplies it"));
            }
        } else if all.servers.len() > MAX_SERVERS && owner != Owner::Resolved {
            if old.servers.starts_with(&self.wanted.servers) {
                all.servers.clone_from(&old.servers);
            } else {
                let dropped = all.servers.split_off(MAX_SERVERS).join(", ");
                warnings.push(format!("a host uses only three name servers: {dropped} is dropped"));
            }
        }
        if owner == Owner::Nobody && survey.runs("dhclient") {
            warnings.push(
                "dhclient runs here and may rewrite the file at its next lease; add `supersede \
                 domain-name-servers` to dhclient.conf"
                    .into(),
            );
        }
        (all, warnings)
    }

    fn refuse_a_loop(
        &self,
        host: &View<'_>,
        owner: Owner,
        survey: &Survey,
        all: &Settings,
    ) -> Result<(), Halt> {
        let Some(own) = self.wanted.servers.iter().find(|server| survey.is_own(server)) else {
            return Ok(());
        };
        let only_own = all.servers.iter().all(|server| survey.is_own(server));
        if owner == Owner::Dispatcher && !only_own {
            return Err(Halt::Refuse(format!(
                "{own} is this host, and cannot be an upstream of its own dnsmasq"
            )));
        }
        // An earlier step of the plan may have given dnsmasq its upstream.
        let may_gain_upstream = host.round.planning && host.expected_after().is_some();
        if only_own && survey.dnsmasq_lacks_upstream() && !may_gain_upstream {
            return Err(Halt::Fail(format!(
                "{own} is this host, and its dnsmasq has no other upstream, so queries would \
                 loop; give dnsmasq a `server=` line first"
            )));
        }
        Ok(())
    }

    /// A plan goes on without an answer, since a task on another host may open the port first.
    fn ask_first(&self, host: &View<'_>, decision: &mut Decision) -> Result<(), Halt> {
        let query = self.query(self.first);
        match query.ask(host)? {
            Ok(response) => decision.warnings.extend(query.warning(&response)),
            Err(_) if host.round.planning => decision.summary += ", once it answers",
            Err(why) => {
                return Err(query.not_yet(host, format!("{why}. The resolver is unchanged")));
            }
        }
        Ok(())
    }

    fn switch(
        &self,
        host: &View<'_>,
        owner: Owner,
        all: &Settings,
        edits: Vec<Edit>,
        decision: &mut Decision,
    ) -> Result<(), Halt> {
        let files: Vec<_> = edits.iter().map(|edit| edit.file.path.clone()).collect();
        let mut reloads: Vec<_> =
            owner.reload().into_iter().chain(edits.iter().filter_map(|edit| edit.reload)).collect();
        reloads.dedup();
        decision.actions.push(Action::Resolver(ResolverAction::Keep { files: files.clone() }));
        let mut changes = Changes::default();
        for Edit { file, after, .. } in edits {
            // Every user's programs read these, whatever root's umask is.
            let parents = Parents::Create(Wanted::default().with_mode(0o755));
            let writer = match file.entry {
                Some(_) => Writer::default(),
                None => Writer { parents, ..Writer::creating(0o644) },
            };
            writer.put_into(&mut changes, host, &(&file.path).into(), after.into())?;
        }
        let written = changes.decide("");
        decision.actions.extend(written.actions);
        decision.diffs = written.diffs;
        let check = Check {
            listing: owner.listing().into(),
            first_server: all.servers.first().cloned().unwrap_or_default(),
            name: self.test_name.as_ref().map(Name::to_string),
        };
        decision.actions.push(Action::Resolver(ResolverAction::Activate { files, reloads, check }));
        Ok(())
    }
}
