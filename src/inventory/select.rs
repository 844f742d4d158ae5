//! Finds the hosts that a pattern selects, in Ansible's order.

use std::collections::HashSet;

use fancy_regex::Regex;
use indexmap::IndexSet;

use super::pattern::{Matcher, Operation, Pattern, Subscript, Term};
use super::{ALL, CONTROL_PLANE_NAMES, HostId, Inventory};
use crate::source::{InputError, Span, did_you_mean};

/// Gives the hosts for a name that the inventory lacks, or `None` if that is an error.
type Unlisted<'a> = &'a dyn Fn(&str) -> Option<Vec<HostId>>;

/// The hosts that `group_by` has added to the groups which one term of a pattern names.
#[derive(Default)]
pub struct AddedHosts {
    pub certain: Vec<HostId>,
    /// Only the run can tell whether it adds these.
    pub possible: Vec<HostId>,
}

/// Gets the term's name, unless it has wildcards, and a test of a group's name. It returns `None` if
/// no task can make such a group.
type Added<'a> = &'a dyn Fn(Option<&str>, &dyn Fn(&str) -> bool) -> Option<AddedHosts>;

impl Inventory {
    /// Like `select_for_a_play`. Returns the hosts that are certainly selected, and all that may be.
    pub fn select_regrouped(
        &self,
        pattern: &Pattern,
        added: Added<'_>,
    ) -> Result<[Vec<HostId>; 2], InputError> {
        let controller = |name: &str| Some(vec![self.find_or_controller(name)?]);
        let select = |is_widest: bool| {
            self.combine(pattern, &|term| {
                let (name, fits) = (term.matcher.name(), |group: &str| term.matcher.matches(group));
                let Some(AddedHosts { certain, possible }) = added(name, &fits) else {
                    return self.hosts_of(term, &controller);
                };
                let whole = Term { subscript: None, ..term.clone() };
                let listed =
                    self.hosts_of(&whole, &|name| controller(name).or(Some(Vec::new())))?;
                let hosts: IndexSet<HostId> = listed.into_iter().chain(certain).collect();
                let hosts = Vec::from_iter(hosts);
                match &term.subscript {
                    _ if !possible.is_empty()
                        && is_widest != (term.operation == Operation::Exclude) =>
                    {
                        Ok([hosts, possible].concat())
                    }
                    Some(_) if !possible.is_empty() || hosts.is_empty() => Ok(Vec::new()),
                    Some(subscript) => pick(&hosts, subscript, &term.span),
                    None => Ok(hosts),
                }
            })
        };
        Ok([select(false)?, select(true)?])
    }

    /// Terms that add hosts are applied first, wherever they are. If there are none, the selection
    /// starts as `all`.
    pub fn select(&self, pattern: &Pattern) -> Result<Vec<HostId>, InputError> {
        self.select_with(pattern, &|_| None)
    }

    /// Like `select`, but `localhost` also names the controller.
    pub fn select_for_a_play(&self, pattern: &Pattern) -> Result<Vec<HostId>, InputError> {
        self.select_with(pattern, &|name| Some(vec![self.find_or_controller(name)?]))
    }

    /// Makes each name that the inventory lacks match no host, and returns an error for each. A likely
    /// typo is left alone, and so is a name after `!`, since a mistake there would select more hosts.
    pub fn allow_absent_names(
        &self,
        pattern: &mut Pattern,
        is_expected: impl Fn(&str) -> bool,
    ) -> Vec<InputError> {
        let mut absent = Vec::new();
        for term in pattern.terms.iter_mut().filter(|term| term.operation != Operation::Exclude) {
            let name = term
                .matcher
                .name()
                .filter(|it| !is_expected(it) && self.find_or_controller(it).is_none());
            if let Some(error) =
                name.and_then(|name| self.named(name, term).err()).filter(|it| !it.is_near_miss())
            {
                absent.push(error);
                term.matcher = Matcher::Nothing;
            }
        }
        absent
    }

    /// Like `select_for_a_play`, but a name that the inventory lacks matches no host.
    pub fn select_known(&self, pattern: &Pattern) -> Result<Vec<HostId>, InputError> {
        self.select_with(pattern, &|name| Some(Vec::from_iter(self.find_or_controller(name))))
    }

    fn select_with(
        &self,
        pattern: &Pattern,
        unlisted: Unlisted<'_>,
    ) -> Result<Vec<HostId>, InputError> {
        self.combine(pattern, &|term| self.hosts_of(term, unlisted))
    }

    fn combine(
        &self,
        pattern: &Pattern,
        hosts_of: &dyn Fn(&Term) -> Result<Vec<HostId>, InputError>,
    ) -> Result<Vec<HostId>, InputError> {
        let (additions, filters): (Vec<&Term>, Vec<&Term>) =
            pattern.terms.iter().partition(|term| term.operation == Operation::Add);
        let mut selected = IndexSet::<HostId>::new();
        if additions.is_empty() {
            selected.extend(&self.groups[ALL].members);
        }
        for term in additions {
            selected.extend(hosts_of(term)?);
        }
        for term in filters {
            let named: HashSet<HostId> = hosts_of(term)?.into_iter().collect();
            let keep_named = term.operation == Operation::Intersect;
            selected.retain(|host| named.contains(host) == keep_named);
        }
        Ok(selected.into_iter().collect())
    }

    fn hosts_of(&self, term: &Term, unlisted: Unlisted<'_>) -> Result<Vec<HostId>, InputError> {
        let hosts = match &term.matcher {
            Matcher::Name(name) => {
                self.named(name, term).or_else(|error| unlisted(name).ok_or(error))?
            }
            Matcher::Regex(regex) => self.matching(regex, &term.span)?,
            Matcher::Nothing => Vec::new(),
        };
        match &term.subscript {
            Some(subscript) if !hosts.is_empty() => pick(&hosts, subscript, &term.span),
            _ => Ok(hosts),
        }
    }

    fn named(&self, name: &str, term: &Term) -> Result<Vec<HostId>, InputError> {
        // If a host and a group share a name, Ansible picks the host only for the bare name.
        let bare = term.operation == Operation::Add && term.subscript.is_none();
        match (self.find(name), self.members(name)) {
            (Some(host), _) if bare || !self.groups.contains_key(name) => Ok(vec![host]),
            (_, Some(members)) => Ok(members.to_vec()),
            _ => Err(self.unknown_name(name, term)),
        }
    }

    fn matching(&self, regex: &Regex, span: &Span) -> Result<Vec<HostId>, InputError> {
        let matches = |name: &str| match regex.find(name) {
            Ok(found) => Ok(found.is_some_and(|found| found.start() == 0)),
            Err(error) => Err(span
                .error(format!("this host pattern cannot be matched: {error}"))
                .hint("use a simpler regular expression")),
        };
        let mut hosts = Vec::new();
        for (name, group) in &self.groups {
            if matches(name)? {
                hosts.extend(&group.members);
            }
        }
        for host in self.hosts() {
            if matches(self.name(host))? {
                hosts.push(host);
            }
        }
        Ok(hosts)
    }

    fn unknown_name(&self, name: &str, term: &Term) -> InputError {
        let message = format!("the inventory has no group or host `{}`", name.escape_debug());
        let error = term.span.error(message);
        let hosts = || self.hosts().map(|host| self.name(host));
        let has_short_name = |host: &&str| host.split('.').next() == Some(name);
        if let Some(host) = hosts().find(has_short_name) {
            return error.hint(format!("did you mean `{host}`?"));
        }
        let general_hint = if name == CONTROL_PLANE_NAMES[0] {
            format!("list a control-plane host in one of: {}", CONTROL_PLANE_NAMES.join(", "))
        } else if name.contains(':') {
            "separate the parts of a pattern with commas or with colons, not both".to_owned()
        } else if term.subscript.is_some() {
            "brackets pick hosts of a group by position, as in nodes[0:2]".to_owned()
        } else {
            let error = error.hint("run `enlist inventory --graph` to see the groups and hosts");
            return error.suggest(name, self.groups().chain(hosts()));
        };
        match did_you_mean(name, self.groups()) {
            Some(close) => error.hint(format!("did you mean `{close}`?")),
            None => error.hint(general_hint),
        }
    }
}

fn pick(hosts: &[HostId], subscript: &Subscript, span: &Span) -> Result<Vec<HostId>, InputError> {
    match subscript {
        Subscript::Slice(range) => {
            let up_to_end = hosts.iter().take(range.end().saturating_add(1));
            Ok(up_to_end.skip(*range.start()).copied().collect())
        }
        Subscript::Index(index) => {
            let origin = if *index < 0 { hosts.len() } else { 0 };
            let host = origin.checked_add_signed(*index).and_then(|at| hosts.get(at));
            host.map(|host| vec![*host]).ok_or_else(|| {
                span.error(format!("there is no host at position {index}"))
                    .hint(format!("positions here go from 0 to {}", hosts.len().saturating_sub(1)))
            })
        }
    }
}
