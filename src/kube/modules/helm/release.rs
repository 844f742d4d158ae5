//! `helm_release`: installs, upgrades, rolls back or uninstalls a chart, with the real Helm.

use std::time::Duration;

use super::difference;
use super::rendering::{Rendering, render};
use crate::host::files::sha256;
use crate::host::{Action, Halt, View};
use crate::kube::actions::helm::{Chart, HelmAction, HelmOp, Request};
use crate::kube::api::object::ApiResource;
use crate::kube::api::release::{Release, Revision, State};
use crate::kube::api::workload::Workload;
use crate::kube::doctor;
use crate::kube::modules::objects::{NAMESPACE, is_a_name};
use crate::limits::CHART_BYTES;
use crate::modules::formats;
use crate::modules::{
    Args, Built, Decision, Diff, FileParam, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::source::{InputError, inputs};

pub const HELM_RELEASE: Module = Module {
    names: &["helm_release"],
    about: "Install, upgrade, roll back or uninstall a Helm chart",
    params: &[
        Param::required(&["name"], Type::Line).about("The release's name.").checked(is_a_name),
        NAMESPACE.by_default("`default`").about("The release's namespace."),
        Param::optional(&["chart"], Type::Line).checked(formats::url_if_any).about(
            "A name in `repo_url`, an `oci://` or `https://` address, or a full path on the control-plane host.",
        ),
        Param::optional(&["repo_url"], Type::Line).checked(formats::urls).about("The chart's repository."),
        Param::optional(&["src"], Type::Line)
            .naming(FileParam::Files)
            .about("Instead of `chart`, an archive from `helm package` on the controller."),
        Param::optional(&["version"], Type::Line).checked(formats::chart_version).by_default("the newest").about("The chart's version."),
        Param::optional(&["values"], Type::Map).secret().about("All the release's values. Earlier ones are dropped."),
        Param::optional(&["create_namespace"], Type::Bool).by_default("`false`").about("Create the namespace if it does not exist."),
        Param::optional(&["state"], Type::Choice(&["present", "rolled_back", "absent"]))
            .by_default("`present`")
            .about("`rolled_back` needs `revision`."),
        Param::optional(&["revision"], Type::Int).about("The revision to go back to."),
        Param::optional(&["wait"], Type::Bool).by_default("`true`").about("Wait until its state is `deployed`."),
        Param::optional(&["timeout"], Type::Int).by_default("300").about("Seconds to wait for that, and for its hooks."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["name", "namespace", "state", "revision", "values"]),
    build,
};

struct Wanted {
    name: String,
    namespace: String,
    goal: Goal,
    waits: bool,
    timeout: Duration,
}

enum Goal {
    Present(Request),
    RolledBack(u32),
    Absent,
}

fn build(args: &Args<'_>) -> Built {
    let seconds = args.number("timeout")?.unwrap_or(300);
    let goal = match (args.text("state"), args.number("revision")?) {
        (Some("rolled_back"), revision) => {
            Goal::RolledBack(args.need("revision", |_, _| revision)?)
        }
        (_, Some(_)) => {
            return Err(args.error("revision", "`revision` needs `state: rolled_back`").into());
        }
        (Some("absent"), _) => Goal::Absent,
        _ => Goal::Present(Request {
            chart: chart(args)?,
            version: args.string("version"),
            values: args.value("values").map_or("{}".into(), ToString::to_string),
            creates_namespace: args.flag("create_namespace").unwrap_or(false),
            seconds,
        }),
    };
    Work::on_host(Wanted {
        name: args.need("name", Args::string)?,
        namespace: args.string("namespace").unwrap_or("default".into()),
        goal,
        waits: args.flag("wait").unwrap_or(true),
        timeout: Duration::from_secs(seconds),
    })
}

fn chart(args: &Args<'_>) -> Result<Chart, InputError> {
    for other in ["chart", "repo_url", "version"] {
        args.at_most_one(&["src", other])?;
    }
    if let Some(name) = args.text("src") {
        let content = args.content(name).map_err(|error| {
            args.error("src", error.message)
                .hint("`helm package` makes an archive of a chart's folder")
        })?;
        let bytes = content.open().and_then(|file| inputs::read_at_most(file, CHART_BYTES));
        return Ok(Chart::Archive(
            bytes
                .map_err(|error| args.error("src", format!("cannot read {name}: {error}")))?
                .into(),
        ));
    }
    for name in ["chart", "repo_url"] {
        if args
            .text(name)
            .and_then(|url| url.split("://").nth(1)?.split('/').next())
            .is_some_and(|it| it.contains('@'))
        {
            let error = args.error(name, "a login here would show in the host's process list");
            return Err(
                error.hint("use `helm registry login` on that host, or send the chart with `src`")
            );
        }
    }
    let (name, repository) = (args.need("chart", Args::string)?, args.string("repo_url"));
    let is_placed = name.starts_with('/') || name.contains("://");
    if name.starts_with('-') || is_placed == repository.is_some() {
        let error = args.error("chart", format!("`{name}` does not say where the chart is"));
        return Err(
            error.hint("give a plain name with `repo_url`, or else an address or a full path")
        );
    }
    Ok(Chart::Named { name, repository })
}

impl Resource for Wanted {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let mut history = Revision::list(host, Some(&self.namespace))?;
        history.retain(|it| it.name == self.name);
        let last = history.last().filter(|it| it.is_installed());
        let current = last.map(|it| it.read(host)).transpose()?;
        let status = last.map(|it| it.status.as_str());
        let is_deployed = status == Some("deployed");
        let change = match &self.goal {
            Goal::Absent if current.is_none() => {
                return Ok(Decision::unchanged(format!("{} is not installed", self.name)));
            }
            Goal::Absent => Some(
                self.change(HelmOp::Uninstall, difference::between(current.as_ref(), None, None)),
            ),
            _ if host.round.acted => None,
            Goal::RolledBack(revision) => {
                self.roll_back(host, &history, *revision, current.as_ref(), is_deployed)?
            }
            Goal::Present(request) => {
                if let Some(status) =
                    status.filter(|it| it.starts_with("pending") || *it == "uninstalling")
                {
                    return Err(Halt::Refuse(format!(
                        "{} is {status}, so another Helm command is running or was interrupted. If none is running, use `state: rolled_back` or `absent`",
                        self.name
                    )));
                }
                self.upgrade(host, request, current.as_ref(), is_deployed)?
            }
        };
        match (change, current) {
            (Some(mut change), current) => {
                change.warnings.extend(current.as_ref().and_then(unreadable_objects));
                Ok(change.rechecked())
            }
            (None, Some(current)) => self.wait_until_deployed(host, &current),
            (None, None) => Err(Halt::Fail(format!(
                "Helm reported success, but there is no release {}",
                self.name
            ))),
        }
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn needs_its_host(&self) -> bool {
        false
    }
}

impl Wanted {
    fn change(&self, op: HelmOp, diffs: Vec<Diff>) -> Decision {
        let action = Action::plugin(HelmAction {
            release: self.name.clone(),
            namespace: self.namespace.clone(),
            op,
        });
        Decision { diffs, ..Decision::change(action.describe(), vec![action]) }
    }

    fn upgrade(
        &self,
        host: &View<'_>,
        request: &Request,
        current: Option<&Release>,
        is_deployed: bool,
    ) -> Result<Option<Decision>, Halt> {
        // The apply takes the version that was rendered, and not one that has come out since.
        let op = |version: String| {
            let request = Request { version: Some(version), ..request.clone() };
            if current.is_some() { HelmOp::Upgrade(request) } else { HelmOp::Install(request) }
        };
        let render = |round| render(host, request, &self.name, &self.namespace, round);
        let next = match render("first")? {
            Rendering::Whole(next) => next,
            Rendering::NeedsItsKinds { .. } if current.is_some() => {
                return Err(Halt::Refuse("the chart has new kinds in its `crds/`, which Helm installs only with a new release. Apply them first, for example with `kube_object`".into()));
            }
            Rendering::NeedsItsKinds { chart, version } => {
                let mut diffs = vec![Diff::value("chart", "none", format!("{chart} {version}"))];
                diffs.extend(super::values::of_unrendered(&request.values));
                let warning = "the chart brings its own kinds, so its objects cannot be checked before it is installed";
                return Ok(Some(
                    self.change(op(version), diffs).warn(warning).pin(&request.values),
                ));
            }
        };
        if is_deployed && current.is_some_and(|it| it.inputs() == next.inputs()) {
            return Ok(None);
        }
        let again = match current.map(|_| render("second")).transpose()? {
            Some(Rendering::Whole(again)) => Some(again),
            _ => None,
        };
        let diffs = difference::between(current, Some(&next), again.as_deref());
        let mut change = self.change(op(next.chart_version().into()), diffs);
        if current.is_none() {
            change.warnings.extend(unreadable_objects(&next));
        }
        Ok(Some(change.pin(sha256(next.inputs().to_string().as_bytes()))))
    }

    fn roll_back(
        &self,
        host: &View<'_>,
        history: &[Revision],
        revision: u32,
        current: Option<&Release>,
        is_deployed: bool,
    ) -> Result<Option<Decision>, Halt> {
        let Some(stored) = history.iter().find(|it| it.number == revision) else {
            let known: Vec<_> = history.iter().map(|it| it.number.to_string()).collect();
            let known = if known.is_empty() { "none".into() } else { known.join(", ") };
            return Err(Halt::Fail(format!(
                "{} has no revision {revision}. It has {known}",
                self.name
            )));
        };
        let earlier = stored.read(host)?;
        if is_deployed && current.is_some_and(|it| it.inputs() == earlier.inputs()) {
            return Ok(None);
        }
        let objects = earlier.objects();
        let kinds = Halt::all(objects.iter().map(|(it, _)| ApiResource::of(host, it)))?;
        if let Some(((gone, _), _)) = objects.iter().zip(kinds).find(|(_, kind)| kind.is_none()) {
            return Err(Halt::Fail(doctor::explain_helm(&doctor::no_such_kind(gone))));
        }
        Ok(Some(self.change(
            HelmOp::Rollback(revision),
            difference::between(current, Some(&earlier), None),
        )))
    }

    /// A rerun waits too, so that an add-on whose pods never ran does not pass for done.
    fn wait_until_deployed(&self, host: &View<'_>, current: &Release) -> Result<Decision, Halt> {
        let (addon, workloads) = (current.addon(host), current.workloads(host));
        let (addon, (workloads, _)) = (addon?, workloads?);
        let summary = format!(
            "{} is {}, with {} {}",
            self.name, addon.state, addon.chart, addon.chart_version
        );
        if !self.waits
            || addon.state == State::Deployed && workloads.iter().all(Workload::is_rolled_out)
        {
            return Ok(Decision::unchanged(summary)
                .result("state", addon.state.to_string())
                .result("revision", addon.revision));
        }
        if host.round.overdue {
            let causes = doctor::explain_workloads(host, &workloads)?;
            return Err(Halt::Fail(format!(
                "{summary}: {} of {} pods are ready{causes}",
                addon.ready, addon.pods
            )));
        }
        Err(Halt::NotYet {
            waiting_for: format!("the pods of {}", self.name),
            interval: Duration::from_secs(2),
            timeout: self.timeout,
        })
    }
}

/// Helm may change or delete such an object, and the plan cannot name it.
fn unreadable_objects(release: &Release) -> Option<String> {
    let count = release.count_unreadable_objects();
    (count > 0).then(|| {
        format!(
            "the plan does not show {count} of the documents in the manifest of {}, since they cannot be read as single objects. `helm get manifest` prints them",
            release.name
        )
    })
}
