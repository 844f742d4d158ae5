//! `seport` gives ports an SELinux type.

use super::semanage::{Entry, IGNORE_STATE, RELOAD, STATE, Semanage, label};
use crate::host::program::needing;
use crate::host::{Halt, View};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::remote::Script;
use crate::sh;

pub const SEPORT: Module = Module {
    names: &["seport"],
    about: "Give ports an SELinux type",
    params: &[
        Param::required(&["ports"], Type::List).about("Ports, or ranges such as `8000-8010`."),
        Param::required(&["proto"], Type::Choice(&["tcp", "udp"])).about("The protocol."),
        Param::required(&["setype"], Type::Line).about("The type."),
        Param::optional(&["local"], Type::Bool)
            .by_default("`false`")
            .about("Count only the host's own changes of the policy."),
        STATE,
        RELOAD,
        IGNORE_STATE,
    ],
    kind: ModuleKind::Resource,
    shown: Shown::all_but(&["reload"]),
    build,
};

struct Ports {
    ports: Vec<String>,
    protocol: String,
    setype: String,
    present: bool,
    only_local: bool,
    semanage: Semanage,
}

fn build(args: &Args<'_>) -> Built {
    let mut ports = args.need("ports", Args::list)?;
    let is_range = |text: &str| text.splitn(2, '-').all(|end| end.parse::<u16>().is_ok());
    if let Some(wrong) = ports.iter().find(|port| !is_range(port)) {
        return Err(args.error("ports", format!("`{wrong}` is not a valid port or range")).into());
    }
    ports.dedup();
    Work::on_host(Ports {
        ports,
        protocol: args.need("proto", Args::string)?,
        setype: label(args, "setype")?.unwrap_or_default(),
        present: args.text("state") != Some("absent"),
        only_local: args.flag("local") == Some(true),
        semanage: Semanage::from_args(args),
    })
}

impl Ports {
    /// Prints the type of exactly this port or range, from the host's own changes or from all.
    fn query(&self, port: &str, is_local: bool) -> Script {
        let list = sh!("semanage port -l -n", Script::from_code(if is_local { " -C" } else { "" }));
        needing(
            "semanage",
            sh! {
                "all=$(", list,
                ") || exit\nprintf '%s\\n' \"$all\" | while read -r type protocol ports; do\n",
                "case \"$protocol, $ports,\" in ", self.protocol, "*\", \"", port,
                ",*) echo \"$type\";; esac; done",
            },
        )
    }

    fn set(&self, port: &str, verb: &str, setype: Option<&str>) -> Script {
        let mut options = vec![verb, "-p", &self.protocol];
        options.extend(setype.into_iter().flat_map(|setype| ["-t", setype]));
        self.semanage.command("port", &options, port)
    }

    fn decide_port(&self, host: &View<'_>, port: &str) -> Result<Decision, Halt> {
        let [all, local] =
            [false, true].map(|it| host.ask_program("semanage", self.query(port, it)));
        let (all, local) = (all?.unwrap_or_default(), local?.unwrap_or_default());
        let own = local.lines().next();
        // The host's own type overrides the policy's, though both are listed.
        let had = own.or(all.lines().find(|it| *it == self.setype)).or(all.lines().next());
        let has_it = if self.only_local { own } else { had } == Some(&self.setype);
        if has_it == self.present {
            return Ok(Decision::default());
        }
        let subject = format!("the SELinux type of {port}/{}", self.protocol);
        let set = |setype: Option<&str>| match setype {
            // `-a` refuses a port that has a type, and `-m` one that has none.
            Some(_) => {
                sh!(self.set(port, "-m", setype), " 2>/dev/null || ", self.set(port, "-a", setype))
            }
            None => self.set(port, "-d", None),
        };
        let entry =
            Entry { subject, had, own, queries: [false, true].map(|it| self.query(port, it)) };
        entry.change(self.present.then_some(&self.setype), set, |reversal| reversal)
    }
}

impl Resource for Ports {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.semanage.check_state(host)?;
        let parts = Halt::all(self.ports.iter().map(|port| self.decide_port(host, port)))?;
        Ok((parts.into_iter())
            .fold(Decision::unchanged("the ports' SELinux types are up to date"), Decision::and)
            .result("ports", self.ports.clone())
            .result("proto", self.protocol.as_str())
            .result("setype", self.setype.as_str())
            .result("state", if self.present { "present" } else { "absent" }))
    }

    /// `semanage` is slow to start.
    fn looks_ahead(&self) -> bool {
        false
    }
}
