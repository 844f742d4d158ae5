//! `config_revert`: takes back the settings of a TOML or JSON file that are no longer listed.

use serde_json::{Map, Value};

use super::{DEFAULT_RECORD, RECORD, Record, Replaced};
use crate::host::files::RemotePath;
use crate::host::{Halt, View};
use crate::modules::files::{CONFIG_FORMAT, ConfigFormat, Writer};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const CONFIG_REVERT: Module = Module {
    names: &["config_revert"],
    about: "Record what a `config_merge` is about to replace, and restore what an earlier one replaced with settings that are gone",
    params: &[
        Param::required(&["path"], Type::Path).about("The file."),
        Param::required(&["settings"], Type::Map).about("What a later task merges into it."),
        Param::optional(&["defaults"], Type::Map)
            .about("What that task would merge without these settings."),
        CONFIG_FORMAT,
        RECORD,
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

type Table = Map<String, Value>;

struct ConfigRevert {
    path: RemotePath,
    format: ConfigFormat,
    settings: Table,
    defaults: Table,
    record: RemotePath,
}

fn build(args: &Args<'_>) -> Built {
    let path = args.need("path", Args::path)?;
    Work::on_host(ConfigRevert {
        format: ConfigFormat::of(args, &path)?,
        path,
        settings: args.need("settings", Args::map)?.clone(),
        defaults: args.map("defaults").cloned().unwrap_or_default(),
        record: args.path("record").unwrap_or_else(|| RemotePath::fixed(DEFAULT_RECORD)),
    })
}

impl Resource for ConfigRevert {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let old = Record::read(host, &self.record)?;
        let (mut kept, dropped): (Vec<_>, Vec<_>) = (old.of(self.path.as_str()).iter().cloned())
            .partition(|entry| value_at(&self.settings, &entry.keys).is_some());
        for entry in &mut kept {
            entry.set = value_at(&self.settings, &entry.keys).cloned().unwrap_or_default();
        }
        let (mut restored, mut warnings) = (Decision::default(), Vec::new());
        if !self.settings.is_empty() || !dropped.is_empty() {
            restored = Writer::default().edit(host, &self.path, |text| {
                let edited = self.format.edit(text.unwrap_or_default(), |table| {
                    for entry in dropped.iter().rev() {
                        match value_at(table, &entry.keys) {
                            Some(now) if *now == entry.set => {
                                restore(table, &entry.keys, entry.before.as_ref(), entry.tables)
                            }
                            now if now.is_none() || now == entry.before.as_ref() => {}
                            _ => warnings.push(entry.edited(&self.path)),
                        }
                    }
                    self.note(table, &self.settings, &[], &mut kept);
                });
                edited.map_err(|why| Halt::Fail(format!("cannot read {}: {why}", self.path)))
            })?;
        }
        restored.warnings.extend(warnings);
        let mut new = old.clone();
        new.set(self.path.as_str(), kept);
        new.save(host, &self.record, &old, restored)
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.decide(host)
    }
}

impl ConfigRevert {
    /// Adds an entry for each value that merging `settings` would replace, unless it has one.
    fn note(&self, file: &Table, settings: &Table, above: &[String], entries: &mut Vec<Replaced>) {
        for (key, wanted) in settings {
            let keys = [above, std::slice::from_ref(key)].concat();
            let before = value_at(&self.defaults, &keys).or_else(|| value_at(file, &keys));
            match wanted {
                Value::Object(inner)
                    if !inner.is_empty() && before.is_none_or(Value::is_object) =>
                {
                    self.note(file, inner, &keys, entries);
                }
                // An empty map changes nothing in a table that is there.
                Value::Object(_) if before.is_some_and(Value::is_object) => {}
                // A record of a value that is there already would be a change with nothing to roll out.
                _ if value_at(file, &keys) == Some(wanted) => {}
                _ if entries.iter().any(|entry| entry.keys == keys) => {}
                _ => {
                    let tables = self.tables_before(file, &keys, entries);
                    entries.push(Replaced {
                        keys,
                        set: wanted.clone(),
                        tables,
                        before: before.cloned(),
                        live: None,
                    });
                }
            }
        }
    }

    /// Counts the tables on the way to a setting that no other setting has brought.
    fn tables_before(&self, file: &Table, keys: &[String], entries: &[Replaced]) -> usize {
        let is_there = |count: &usize| {
            let table = &keys[..*count];
            value_at(file, table).or(value_at(&self.defaults, table)).is_some()
                && !entries.iter().any(|it| it.tables < *count && it.keys.starts_with(table))
        };
        (1..keys.len()).take_while(is_there).count()
    }
}

fn value_at<'a>(table: &'a Table, keys: &[String]) -> Option<&'a Value> {
    let (first, rest) = keys.split_first()?;
    rest.iter().try_fold(table.get(first)?, |value, key| value.get(key))
}

/// Also removes the tables that this leaves empty, except the first `kept_tables`.
fn restore(table: &mut Table, keys: &[String], before: Option<&Value>, kept_tables: usize) {
    match (keys, before) {
        ([], _) => {}
        ([key], Some(before)) => drop(table.insert(key.clone(), before.clone())),
        ([key], None) => drop(table.shift_remove(key)),
        ([key, rest @ ..], _) => {
            if let Some(Value::Object(inner)) = table.get_mut(key) {
                restore(inner, rest, before, kept_tables.saturating_sub(1));
                if kept_tables == 0 && inner.is_empty() {
                    table.shift_remove(key);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::modules::testing::TestHost;

    fn sync(host: &mut TestHost, settings: &str, defaults: &str) -> String {
        let common = format!("path: ROOT/c.toml, settings: {settings}");
        let revert =
            format!("config_revert: {{{common}, record: ROOT/record, defaults: {defaults}}}");
        host.apply(&revert).unwrap();
        host.apply(&format!("config_merge: {{{common}}}")).unwrap();
        assert!(host.apply(&revert).unwrap().actions.is_empty());
        host.text("c.toml")
    }

    #[test]
    fn a_dropped_setting_gets_back_the_value_that_it_first_replaced() {
        let mut host = TestHost::new();
        let original = "# mine\nroot = \"/a\" # why\nlist = [1]\n\n[debug]\nuid = 0\n";
        host.put("c.toml", original);
        sync(&mut host, "{root: /b, list: {x: 1}, debug: {level: info}, p: {q: {r: 1}}}", "{}");
        let changed = sync(&mut host, "{root: /c, debug: {level: info}, e: {}}", "{}");
        assert!(changed.contains("root = \"/c\"") && !changed.contains("[p"), "{changed}");
        let restored = sync(&mut host, "{}", "{}");
        assert_eq!(toml::from_str::<toml::Table>(&restored), toml::from_str(original));
        assert!(restored.starts_with("# mine\nroot = \"/a\" # why\n"), "{restored}");
        assert!(!host.path("record").exists());
    }

    #[test]
    fn a_date_and_an_empty_table_come_back_and_an_edit_stays() {
        let mut host = TestHost::new();
        let original = "when = 1979-05-27T07:32:00Z\n\n# why\n[debug]\n";
        host.put("c.toml", original);
        sync(&mut host, "{when: never, debug: {level: 1}, new: {a: 1}}", "{}");
        sync(&mut host, "{when: never, debug: {level: 2}, new: {a: 1, b: 1}}", "{}");
        sync(&mut host, "{new: {b: 1}}", "{}");
        assert_eq!(sync(&mut host, "{}", "{}"), original);

        let edited = sync(&mut host, "{mine: 1}", "{}").replace("mine = 1", "mine = 7");
        host.put("c.toml", &edited);
        let plan =
            host.plan("config_revert: {path: ROOT/c.toml, settings: {}, record: ROOT/record}");
        assert!(plan.unwrap().warnings[0].starts_with("`mine` is no longer listed, but stays"));
        assert_eq!(sync(&mut host, "{}", "{}"), edited);
    }

    #[test]
    fn a_value_that_the_file_had_already_is_not_recorded_and_stays() {
        let mut host = TestHost::new();
        host.put("c.toml", "a = 1\n");
        sync(&mut host, "{a: 1}", "{}");
        assert!(!host.path("record").exists());
        assert_eq!(sync(&mut host, "{}", "{}"), "a = 1\n");
    }

    #[test]
    fn a_setting_that_overrode_a_default_gives_way_to_that_default() {
        let mut host = TestHost::new();
        host.put("c.toml", "[cri]\nsystemd = false\n");
        sync(&mut host, "{cri: {systemd: other}}", "{cri: {systemd: true}}");
        assert_eq!(sync(&mut host, "{}", "{}"), "[cri]\nsystemd = true\n");
    }
}
