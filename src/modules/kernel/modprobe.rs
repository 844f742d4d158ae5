//! `modprobe` loads or unloads a kernel module, both now and at boot.

use crate::host::files::{Follow, RemotePath};
use crate::host::kernel::KernelAction;
use crate::host::{Action, Halt, View};
use crate::modules::files::Writer;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::sh;

pub const MODPROBE: Module = Module {
    names: &["modprobe"],
    about: "Load or unload a kernel module",
    params: &[
        Param::required(&["name"], Type::Line)
            .about("The module. One that is built in counts as loaded."),
        Param::optional(&["state"], Type::Choice(&["present", "absent"]))
            .by_default("`present`")
            .about("Whether it should be loaded."),
        Param::optional(&["params"], Type::Line).about("Its parameters, used when it is loaded."),
        Param::optional(&["persistent"], Type::Choice(&["disabled", "present", "absent"]))
            .by_default("`disabled`")
            .about(
                "`present` names it in `/etc/modules-load.d`, and any `params` in \
                 `/etc/modprobe.d`. `absent` turns such lines into comments. `disabled` touches \
                 neither.",
            ),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::all_but(&["params"]),
    build,
};

struct Modprobe {
    name: String,
    params: Vec<String>,
    loaded: bool,
    /// `None` leaves the next boot as it is.
    at_boot: Option<bool>,
}

fn build(args: &Args<'_>) -> Built {
    let name = args.need("name", Args::string)?;
    if !is_module_name(&name) {
        return Err(args
            .error("name", format!("`{name}` is not a valid kernel module name"))
            .into());
    }
    let params = shlex::split(args.text("params").unwrap_or_default())
        .ok_or_else(|| args.error("params", "a quote in `params` is never closed"))?;
    let persistent = args.text("persistent").filter(|choice| *choice != "disabled");
    Work::on_host(Modprobe {
        name,
        params,
        loaded: args.text("state") != Some("absent"),
        at_boot: persistent.map(|choice| choice == "present"),
    })
}

pub fn is_module_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

/// The kernel treats `-` and `_` as the same character.
pub fn canonical(name: &str) -> String {
    name.replace('-', "_")
}

impl Resource for Modprobe {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (live, boot) = (self.live(host), self.boot(host));
        Ok(live?.and(boot?))
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.decide(host)?.adding()
    }
}

impl Modprobe {
    fn live(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let name = &self.name;
        // A built-in module with no parameters has no folder in /sys/module.
        let script = sh! {
            "name=", canonical(name), "\nif [ -e /sys/module/$name/initstate ]; then echo loaded\n",
            "elif [ -d /sys/module/$name ] || grep -qs ",
            format!("/{}\\.ko$", canonical(name).replace('_', "[-_]")),
            " \"/lib/modules/$(uname -r)/modules.builtin\"; then echo built in\n",
            "elif modprobe -n $name; then echo unloaded; fi",
        };
        let reply = host.query(script.clone())?;
        let (module, params) = (name.clone(), self.params.clone());
        let (verb, action, left) = match (reply.text().trim(), self.loaded) {
            (state @ ("loaded" | "built in"), true) => {
                return Ok(Decision::unchanged(format!("{name} is {state}")));
            }
            ("built in", false) => {
                return Err(Halt::Refuse(format!("{name} is built into the kernel")));
            }
            ("loaded", false) => ("unload", KernelAction::Unload { module }, "unloaded"),
            (_, false) => return Ok(Decision::unchanged(format!("{name} is not loaded"))),
            ("", true) if !host.may_gain_software() => {
                return Err(Halt::Fail(format!(
                    "cannot load {name}: {}",
                    reply.error_text().trim()
                )));
            }
            (_, true) => ("load", KernelAction::Load { module, params }, "loaded"),
        };
        let mut decision = Decision::change(format!("{verb} {name}"), vec![Action::Kernel(action)]);
        decision.leave_output(script, left.into());
        Ok(decision)
    }

    fn boot(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let Some(at_boot) = self.at_boot else { return Ok(Decision::default()) };
        let name = &self.name;
        let load = self.persist(host, "/etc/modules-load.d", &[], at_boot.then(|| name.clone()));
        if at_boot && self.params.is_empty() {
            return load;
        }
        let line = at_boot.then(|| format!("options {name} {}", self.params.join(" ")));
        let options = self.persist(host, "/etc/modprobe.d", &["options"], line);
        Ok(load?.and(options?))
    }

    /// Makes `wanted` the only line in the folder that has the module's name after `prefix`. Any
    /// other such line is commented out.
    fn persist(
        &self,
        host: &View<'_>,
        folder: &'static str,
        prefix: &[&str],
        wanted: Option<String>,
    ) -> Result<Decision, Halt> {
        let folder = RemotePath::fixed(folder);
        let own = folder.join(&format!("{}.conf", self.name)).map_err(Halt::Refuse)?;
        let listed = host.list(&host.find(&folder, Follow::Yes)?)?;
        let mut paths: Vec<RemotePath> = listed.iter().map(|found| (&found.path).into()).collect();
        paths.retain(|path| path.as_str().ends_with(".conf") && *path != own);
        paths.push(own.clone());
        let texts =
            Halt::all(paths.iter().map(|path| Ok(host.read_text(path)?.1.unwrap_or_default())))?;
        let is_about_it = |line: &str| {
            let mut words = line.split_whitespace();
            words.by_ref().take(prefix.len()).eq(prefix.iter().copied())
                && words.next().is_some_and(|word| canonical(word) == canonical(&self.name))
        };
        let is_wanted = |line: &str| {
            wanted.as_ref().is_some_and(|wanted| canonical(wanted) == canonical(line.trim()))
        };
        let is_there = texts.iter().any(|text| text.lines().any(is_wanted));
        let mut decision = Decision::default();
        for (path, text) in paths.iter().zip(&texts) {
            let is_stale = |line: &str| is_about_it(line) && !is_wanted(line);
            let addition = wanted.as_deref().filter(|_| !is_there && *path == own);
            if addition.is_some() || text.lines().any(is_stale) {
                let lines = text.lines().chain(addition);
                let after: String = lines
                    .map(|line| format!("{}{line}\n", if is_stale(line) { "#" } else { "" }))
                    .collect();
                decision =
                    decision.and(Writer::default().with_parents().put(host, path, after.into())?);
            }
        }
        Ok(decision)
    }
}

#[cfg(test)]
mod tests {
    use crate::modules::testing::TestHost;
    use crate::remote::Reply;

    #[test]
    fn only_a_module_that_the_kernel_lacks_is_loaded() {
        let plan = |state: &str, task| {
            let mut host = TestHost::new();
            host.answer("modules.builtin", Reply::success(state));
            host.plan(task).map(|decision| (decision.summary, decision.actions.len()))
        };
        assert_eq!(plan("built in", "modprobe: {name: a}"), Ok(("a is built in".into(), 0)));
        assert_eq!(plan("unloaded", "modprobe: {name: a}"), Ok(("load a".into(), 1)));
        assert!(plan("", "modprobe: {name: a}").unwrap_err().starts_with("cannot load a"));
        assert!(plan("built in", "modprobe: {name: a, state: absent}").is_err());
    }
}
