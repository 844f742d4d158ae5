//! `package_facts` lists the installed packages.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use crate::host::packages::{Format, Package};
use crate::host::{Halt, View};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::sh;

pub const PACKAGE_FACTS: Module = Module {
    names: &["package_facts"],
    about: "List the installed packages",
    params: &[
        Param::optional(&["manager"], Type::List)
            .by_default("`auto`")
            .about("`auto`, `apt` or `rpm`, which `dnf`, `dnf5`, `yum` and `zypper` also mean."),
        Param::optional(&["strategy"], Type::Choice(&["first", "all"]))
            .by_default("`first`")
            .about("Whether to stop at the first manager that has packages."),
    ],
    kind: ModuleKind::Packages,
    shown: Shown::EVERYTHING,
    build,
};

pub(super) const FACT: &str = "packages";

struct PackageFacts {
    formats: Vec<Format>,
    reads_all: bool,
}

fn build(args: &Args<'_>) -> Built {
    let mut formats = Vec::new();
    for manager in args.list("manager").unwrap_or_else(|| vec!["auto".into()]) {
        let named: &[Format] = match manager.to_lowercase().as_str() {
            "auto" => &[Format::Deb, Format::Rpm],
            "apt" => &[Format::Deb],
            "rpm" | "dnf" | "dnf5" | "yum" | "zypper" => &[Format::Rpm],
            _ => {
                let error = args.error("manager", format!("`{manager}` is not supported"));
                return Err(error.hint("use `auto`, `apt` or `rpm`").into());
            }
        };
        for format in named {
            formats.extend((!formats.contains(format)).then_some(*format));
        }
    }
    Work::on_host(PackageFacts { formats, reads_all: args.text("strategy") == Some("all") })
}

/// Ansible spells a missing value of an RPM as the text `None`.
fn of_rpm(package: &Package) -> (String, Value) {
    let (epoch, rest) = package.version.split_once(':').unwrap_or(("None", &package.version));
    let (version, release) = rest.rsplit_once('-').unwrap_or((rest, ""));
    let details = json!({
        "name": package.name, "version": version, "release": release, "epoch": epoch,
        "arch": package.architecture.replace("(none)", "None"), "source": "rpm",
    });
    (package.name.clone(), details)
}

/// The listing is the one that the package modules share, so a plan sees what they will install.
fn installed(host: &View<'_>, format: Format) -> Result<Vec<(String, Value)>, Halt> {
    if format == Format::Rpm {
        return Ok(host.packages(format)?.usable().map(of_rpm).collect());
    }
    let details = sh!(r"dpkg --print-architecture; dpkg-query -W -f '${Package} ${Section}\n'");
    let (packages, details) = (host.packages(format), host.query(details));
    let (packages, details) = (packages?, details?.text());
    let native = details.lines().next().unwrap_or_default();
    let sections: HashMap<_, _> = details.lines().filter_map(|it| it.split_once(' ')).collect();
    let of_deb = |Package { name, architecture, version, .. }: &Package| {
        let is_native = [native, "all", ""].contains(&architecture.as_str());
        let full_name = if is_native { name.clone() } else { format!("{name}:{architecture}") };
        let details = json!({
            "name": full_name, "version": version, "arch": architecture,
            "category": sections.get(name.as_str()).filter(|it| !it.is_empty()), "source": "apt",
        });
        (full_name, details)
    };
    Ok(packages.usable().map(of_deb).collect())
}

impl Resource for PackageFacts {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let mut packages: BTreeMap<String, Vec<Value>> = BTreeMap::new();
        for format in &self.formats {
            if !packages.is_empty() && !self.reads_all {
                break;
            }
            // The listing fails on a host that does not have this manager.
            let listed = match installed(host, *format) {
                Err(Halt::Fail(_)) => continue,
                listed => listed?,
            };
            for (name, details) in listed {
                packages.entry(name).or_default().push(details);
            }
        }
        if packages.is_empty() {
            return Err(Halt::Fail("none of these package managers has a package here".into()));
        }
        Ok(Decision::unchanged("listed the packages").fact(FACT, json!(packages)))
    }
}
