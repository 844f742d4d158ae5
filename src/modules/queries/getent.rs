//! `getent` reads one of the host's name service databases.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use crate::host::{Halt, View};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::remote::Script;
use crate::sh;

pub const GETENT: Module = Module {
    names: &["getent"],
    about: "Read users, groups, hosts or another database of the name service",
    params: &[
        Param::required(&["database"], Type::Line).about("Such as `passwd`, `group` or `hosts`."),
        Param::optional(&["key"], Type::Line).by_default("all entries").about("The entry to read."),
        Param::optional(&["service"], Type::Line).about("Ask only this source, such as `files`."),
        Param::optional(&["split"], Type::Line)
            .by_default("`:` for accounts, or else white space")
            .about("What separates the fields."),
        Param::optional(&["fail_key"], Type::Bool)
            .by_default("`true`")
            .about("Fail if there is no such entry. Otherwise its value is null."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

const WITH_HASHES: [&str; 2] = ["shadow", "gshadow"];

struct Getent {
    database: String,
    key: Option<String>,
    service: Option<String>,
    separator: Option<String>,
    needs_the_key: bool,
}

pub(super) fn fact_name(database: &str) -> String {
    format!("getent_{database}")
}

fn build(args: &Args<'_>) -> Built {
    let database = args.need("database", Args::string)?;
    if args.text("split") == Some("") {
        return Err(args.error("split", "`split` cannot be empty").into());
    }
    let has_colons = ["passwd", "group"].iter().chain(&WITH_HASHES).any(|it| *it == database);
    Work::on_host(Getent {
        key: args.string("key"),
        service: args.string("service"),
        separator: args.string("split").or(has_colons.then(|| ":".into())),
        needs_the_key: args.flag("fail_key").unwrap_or(true),
        database,
    })
}

impl Getent {
    /// A name that occurs once has its fields. One that occurs more often has a list of those.
    fn entries(&self, text: &str) -> Map<String, Value> {
        let mut entries: IndexMap<&str, Vec<Value>> = IndexMap::new();
        for line in text.lines() {
            let fields: Vec<&str> = match &self.separator {
                Some(separator) => line.split(separator.as_str()).collect(),
                None => line.split_whitespace().collect(),
            };
            if let [name, rest @ ..] = &fields[..] {
                entries.entry(name).or_default().push(rest.into());
            }
        }
        let entry = |(name, mut all): (&str, Vec<Value>)| {
            (name.to_owned(), if all.len() == 1 { all.remove(0) } else { all.into() })
        };
        entries.into_iter().map(entry).collect()
    }
}

impl Resource for Getent {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let database = self.database.as_str();
        let service = self.service.iter().flat_map(|service| ["-s", service.as_str()]);
        let words = service.chain(["--", database]).chain(self.key.as_deref());
        let reply = host.query(sh!("exec getent ", Script::words(words)))?;
        let key = self.key.clone().unwrap_or_default();
        let entries = match reply.status {
            0 => self.entries(&reply.text()),
            1 => return Err(Halt::Fail(format!("the host has no database `{database}`"))),
            2 if self.needs_the_key => {
                return Err(Halt::Fail(format!("`{database}` has no entry `{key}`")));
            }
            2 => Map::from_iter([(key, Value::Null)]),
            3 => return Err(Halt::Fail(format!("`{database}` cannot be listed; give a `key`"))),
            _ => return Err(Halt::Fail(format!("`getent` failed: {}", reply.error_text().trim()))),
        };
        let decision = Decision::unchanged(format!("read the database `{database}`"));
        let decision = decision.fact(&fact_name(database), entries);
        Ok(Decision { has_secret_result: WITH_HASHES.contains(&database), ..decision })
    }

    fn reads_live_state(&self) -> bool {
        self.database.contains("hosts")
    }
}
