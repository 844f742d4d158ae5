//! `kernel_revert`: takes back the kernel parameters and modules that are no longer listed.

use serde_json::Value;

use super::{DEFAULT_RECORD, RECORD, Record, Replaced};
use crate::host::files::RemotePath;
use crate::host::{Halt, View};
use crate::modules::files::{Changes, Writer};
use crate::modules::kernel::{self, relative_path, same_words};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::sh;

pub const KERNEL_REVERT: Module = Module {
    names: &["kernel_revert"],
    about: "Record what `sysctl` and `modprobe` are about to change, and restore what they changed for settings that are gone",
    params: &[
        Param::required(&["sysctl_file"], Type::Path).about("The drop-in that has the parameters."),
        Param::optional(&["settings"], Type::Map).about("The parameters that later tasks set."),
        Param::optional(&["defaults"], Type::Map)
            .about("The values that those tasks would set without `settings`."),
        Param::optional(&["modules"], Type::List).about(
            "The modules that later tasks load at boot. One that is gone stays loaded until the next boot.",
        ),
        RECORD,
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

const MODULES_FOLDER: &str = "/etc/modules-load.d/";

struct KernelRevert {
    file: RemotePath,
    settings: Vec<(String, String)>,
    defaults: Vec<(String, String)>,
    modules: Vec<String>,
    record: RemotePath,
}

fn build(args: &Args<'_>) -> Built {
    let settings = |name| args.map(name).map(kernel::settings).unwrap_or_default();
    Work::on_host(KernelRevert {
        file: args.need("sysctl_file", Args::path)?,
        // The tasks that apply them refuse the names that are not valid.
        settings: settings("settings")
            .into_iter()
            .filter(|it| kernel::is_parameter_name(&it.0))
            .collect(),
        defaults: settings("defaults"),
        modules: (args.list("modules").into_iter().flatten())
            .filter(|name| kernel::is_module_name(name))
            .collect(),
        record: args.path("record").unwrap_or_else(|| RemotePath::fixed(DEFAULT_RECORD)),
    })
}

impl Resource for KernelRevert {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let old = Record::read(host, &self.record)?;
        let mut new = old.clone();
        let (parameters, modules) =
            (self.parameters(host, &mut new), self.modules(host, &old, &mut new));
        new.save(host, &self.record, &old, parameters?.and(modules?))
    }

    /// A script cannot know the old values.
    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        Ok(Decision::unchanged("a script's own journal has the old values"))
    }
}

fn name_of(entry: &Replaced) -> &str {
    entry.keys.first().map_or("", String::as_str)
}

fn is_same(left: &str, right: &str) -> bool {
    relative_path(left) == relative_path(right)
}

/// The last line that sets a parameter counts.
fn value_in<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut lines = text.lines().filter_map(|line| line.split_once('='));
    lines.rfind(|(key, _)| is_same(key.trim(), name)).map(|(_, value)| value.trim())
}

fn is_listed(host: &View<'_>, module: &str) -> Result<bool, Halt> {
    let files = host.config_files(sh!(MODULES_FOLDER, "*.conf"))?;
    let mut lines = files.iter().flat_map(|file| file.text.lines());
    Ok(lines.any(|line| kernel::canonical(line.trim()) == kernel::canonical(module)))
}

impl KernelRevert {
    fn parameters(&self, host: &View<'_>, record: &mut Record) -> Result<Decision, Halt> {
        let (mut kept, mut dropped) = (Vec::new(), Vec::new());
        for entry in
            record.of(self.file.as_str()).iter().filter(|it| kernel::is_parameter_name(name_of(it)))
        {
            match self.settings.iter().find(|(name, _)| is_same(name, name_of(entry))) {
                Some((_, value)) => {
                    kept.push(Replaced { set: value.as_str().into(), ..entry.clone() })
                }
                None => dropped.push(entry.clone()),
            }
        }
        let added = self
            .settings
            .iter()
            .filter(|(name, _)| !kept.iter().any(|it| is_same(name, name_of(it))));
        let added = Halt::all(added.map(|(name, value)| self.replaced(host, name, value)))?;
        kept.extend(added.into_iter().flatten());
        record.set(self.file.as_str(), kept);
        if dropped.is_empty() {
            return Ok(Decision::default());
        }

        let text = host.read_text(&self.file)?.1.unwrap_or_default();
        let is_edited = |entry: &mut Replaced| {
            let set = entry.set.as_str().unwrap_or_default();
            value_in(&text, name_of(entry)).is_some_and(|now| !same_words(now, set))
        };
        let warnings = dropped.extract_if(.., is_edited).map(|it| it.edited(&self.file)).collect();
        let before = |entry: &Replaced| Some(entry.before.as_ref()?.as_str()?.to_owned());
        let live = Halt::all(dropped.iter().filter_map(|entry| {
            let value = before(entry).or(entry.live.clone())?;
            Some(kernel::set_live(host, name_of(entry), &value, true))
        }));
        let file = Writer::default().edit(host, &self.file, |text| {
            let restore = |text: String, entry| {
                kernel::with_parameter(&text, name_of(entry), before(entry).as_deref())
                    .unwrap_or(text)
            };
            Ok(text.map(|text| dropped.iter().fold(text.to_owned(), restore)))
        });
        Ok(live?
            .into_iter()
            .fold(Decision { warnings, ..Decision::default() }, Decision::and)
            .and(file?))
    }

    /// Returns `None` if the file has the value already, so that there is nothing to take back.
    fn replaced(&self, host: &View<'_>, name: &str, value: &str) -> Result<Option<Replaced>, Halt> {
        let (text, live) = (host.read_text(&self.file), kernel::live_value(host, name));
        let (text, live) = (text?.1.unwrap_or_default(), live?);
        let had = value_in(&text, name);
        if had.is_some_and(|had| same_words(had, value)) {
            return Ok(None);
        }
        let default = self.defaults.iter().find(|(key, _)| is_same(key, name));
        let before = default.map(|(_, value)| value.as_str()).or(had).map(Value::from);
        Ok(Some(Replaced {
            keys: vec![name.into()],
            set: value.into(),
            tables: 0,
            live: live.filter(|_| before.is_none()),
            before,
        }))
    }

    /// `modprobe` gives each module a file of its own, unless another file lists it already.
    fn modules(&self, host: &View<'_>, old: &Record, new: &mut Record) -> Result<Decision, Halt> {
        let path = |name: &str| {
            RemotePath::parse(&format!("{MODULES_FOLDER}{name}.conf")).map_err(Halt::Refuse)
        };
        let ours = old.files.iter().filter(|(file, _)| file.starts_with(MODULES_FOLDER));
        let ours = ours.flat_map(|(_, entries)| entries).map(name_of);
        let ours = Vec::from_iter(ours.filter(|name| kernel::is_module_name(name)));
        let dropped = ours.iter().copied().filter(|name| !self.modules.iter().any(|it| it == name));
        let added = self.modules.iter().map(String::as_str).filter(|name| !ours.contains(name));
        let read = |name| Ok((name, host.read_text(&path(name)?)?));
        let (dropped, added) = (Halt::all(dropped.map(read)), Halt::all(added.map(read)));

        let mut changes = Changes::default();
        for (name, (found, text)) in dropped? {
            if text.is_some_and(|text| text.trim() == name) {
                changes.remove(&found);
            }
            new.set(path(name)?.as_str(), Vec::new());
        }
        for (name, (found, _)) in added? {
            if found.entry.is_some() || is_listed(host, name)? {
                continue;
            }
            let entry = Replaced {
                keys: vec![name.into()],
                set: name.into(),
                tables: 0,
                before: None,
                live: None,
            };
            new.set(path(name)?.as_str(), vec![entry]);
        }
        Ok(changes.decide(""))
    }
}

#[cfg(test)]
mod tests {
    use crate::modules::testing::TestHost;
    use crate::remote::Reply;

    #[test]
    fn a_dropped_parameter_gets_its_default_or_else_the_kernels_old_value() {
        let mut host = TestHost::new();
        let task = |rest| {
            format!("kernel_revert: {{sysctl_file: ROOT/s.conf, record: ROOT/record, {rest}}}")
        };
        host.answer("/proc/sys/a/b", Reply::success("4\n"));
        host.answer("/proc/sys/a/c", Reply::success("0\n"));
        host.converge(&[&task("settings: {a.b: 9, a.c: 9}, defaults: {a.c: 1}")]);

        host.put("s.conf", "other=1\na.b=9\na.c=9\n");
        host.answer("/proc/sys/a/b", Reply::success("9\n"));
        host.answer("/proc/sys/a/c", Reply::success("9\n"));
        let plan = host.plan(&task("settings: {}")).unwrap();
        assert!(plan.summary.starts_with("set a.b to 4; set a.c to 1; "), "{}", plan.summary);
        let after = plan.diffs.iter().map(|diff| format!("{diff:?}")).collect::<String>();
        assert!(after.contains("a.c=1"), "{after}");
    }
}
