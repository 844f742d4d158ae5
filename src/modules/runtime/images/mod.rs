//! `container_images`: gives the runtime images, from archives or from their registries.

mod archive;
mod cause;

use std::collections::BTreeMap;
use std::time::Duration;

use archive::Archive;

use crate::host::files::RemotePath;
use crate::host::guard::Guarded;
use crate::host::images::{ImageAction, ImageName, ImageOp, Listing, Runtime};
use crate::host::{Action, Halt, View};
use crate::modules::{
    Args, Built, Decision, FileParam, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::sh;
use crate::source::InputError;

pub const CONTAINER_IMAGES: Module = Module {
    names: &["container_images"],
    about: "Import image archives from the controller, and pull the images that are still missing",
    params: &[
        Param::required(&["runtime"], Type::Choice(Runtime::NAMES))
            .about("The runtime that gets them."),
        ARCHIVES,
        PULL,
        Param::optional(&["try_pull"], Type::List).about("Images whose pull may fail."),
        Param::optional(&["auth_folder"], Type::Path)
            .about("For docker, the folder of the `config.json` to pull with."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["archives", "pull", "try_pull"]),
    build,
};

pub const ARCHIVES: Param = Param::optional(&["archives"], Type::List)
    .naming(FileParam::Files)
    .about("Files on the controller to import.");
pub const PULL: Param = Param::optional(&["pull"], Type::List)
    .about("Images that must be pulled.")
    .checked(check_names);
const NO_CLIENT: &str =
    "the host has neither a curl with HTTP/2 nor crictl with which to ask the runtime";

struct Images {
    runtime: Runtime,
    archives: Vec<Archive>,
    needed: Vec<ImageName>,
    optional: Vec<ImageName>,
    auth_folder: Option<RemotePath>,
}

fn check_names(names: &serde_json::Value) -> Result<(), String> {
    let mut names = names.as_array().into_iter().flatten().filter_map(|name| name.as_str());
    names.try_for_each(|name| ImageName::parse(name).map(drop))
}

pub fn read_archives(args: &Args<'_>) -> Result<Vec<Archive>, InputError> {
    let open = |name: String| -> Result<Archive, InputError> {
        let content = args.content(&name)?;
        Archive::read(&name, content).map_err(|why| {
            args.error("archives", format!("{name} is not a valid image archive: {why}")).hint(
                "create one with `docker save NAME:TAG` or `ctr images export`; it may be gzipped",
            )
        })
    };
    let archives = args.list("archives").into_iter().flatten().map(open);
    let archives: Vec<Archive> = archives.collect::<Result<_, _>>()?;
    if let Some(clash) = archive::clash(&archives) {
        return Err(args.error("archives", clash).hint("keep one of them"));
    }
    Ok(archives)
}

fn build(args: &Args<'_>) -> Built {
    let archives = read_archives(args)?;
    // Each image has one source: an archive, or else the first list that names it.
    let mut taken: Vec<ImageName> = archives.iter().flat_map(Archive::names).cloned().collect();
    let mut names = |parameter| {
        let first = taken.len();
        for name in args.list(parameter).iter().flatten().flat_map(|name| ImageName::parse(name)) {
            if !taken.contains(&name) {
                taken.push(name);
            }
        }
        taken[first..].to_vec()
    };
    Work::on_host(Images {
        runtime: args.need("runtime", |args, name| Runtime::named(args.text(name)?))?,
        needed: names("pull"),
        optional: names("try_pull"),
        archives,
        auth_folder: args.path("auth_folder"),
    })
}

impl Resource for Images {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        if self.archives.is_empty() && self.needed.is_empty() && self.optional.is_empty() {
            return Ok(Decision::unchanged("no images are listed"));
        }
        let present = match host.images(self.runtime)? {
            Listing::Images(images) => images,
            Listing::NoClient if host.may_gain_software() => BTreeMap::new(),
            Listing::Unanswered(_) if host.may_gain_files() => BTreeMap::new(),
            Listing::NoClient if self.archives.is_empty() => {
                return Ok(Decision::unchanged("the kubelet will pull the images").warn(NO_CLIENT));
            }
            Listing::NoClient => return Err(Halt::Fail(NO_CLIENT.into())),
            Listing::Unanswered(why) => {
                let name = self.runtime.name();
                let failure = format!("{name} does not list its images: {why}");
                return Err(soon(host, format!("{name} to answer"), failure));
            }
        };
        let missing = |names: &[ImageName]| -> Vec<ImageName> {
            names.iter().filter(|name| !present.contains_key(name)).cloned().collect()
        };
        let (needed, optional) = (missing(&self.needed), missing(&self.optional));
        let unsent: Vec<_> = self.archives.iter().filter(|it| !it.is_among(&present)).collect();
        if host.round.acted {
            return self.verdict(host, &unsent, &needed, &optional);
        }
        let has_pulls = !needed.is_empty() || !optional.is_empty();
        let pull = ImageOp::Pull { needed, optional, auth_folder: self.auth_folder.clone() };
        let ops = unsent.into_iter().map(Archive::import).chain(has_pulls.then_some(pull));
        let change = |op| {
            let action = Action::Image(ImageAction { runtime: self.runtime, op });
            Decision::change(action.describe(), vec![action])
        };
        Ok(ops
            .map(change)
            .fold(Decision::unchanged("the images are present"), Decision::and)
            .rechecked())
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        if !self.archives.is_empty() {
            return Err(Halt::Fail("a script cannot carry an image archive".into()));
        }
        // The kubelet tries the others itself.
        let step = |image: &ImageName| {
            let op = ImageOp::Pull {
                needed: vec![image.clone()],
                optional: Vec::new(),
                auth_folder: self.auth_folder.clone(),
            };
            let action = ImageAction { runtime: self.runtime, op };
            let has = match self.runtime {
                Runtime::Containerd => {
                    sh!("ctr -n k8s.io images ls -q | grep -qxF ", image.as_str())
                }
                Runtime::Docker => sh!("docker image inspect ", image.as_str()),
                Runtime::Crio => sh!("crictl inspecti ", image.as_str()),
            };
            let pull = sh!("(\n", action.failing_script(), "\n)");
            // A runtime that has just started may not answer yet.
            let run = sh!(pull, " && exit\nsleep 5; ", has, " || ", pull);
            Guarded::step(format!("pull {image}"), has, run)
        };
        Ok(Decision::scripted(self.needed.iter().map(step)))
    }
}

impl Images {
    /// Decides about the images that are still missing after the imports and pulls.
    fn verdict(
        &self,
        host: &View<'_>,
        unsent: &[&Archive],
        needed: &[ImageName],
        optional: &[ImageName],
    ) -> Result<Decision, Halt> {
        let runtime = self.runtime.name();
        // containerd tells its CRI plugin of an import only afterwards.
        if let Some(Archive { name, .. }) = unsent.first() {
            let failure = format!(
                "{runtime} imported {name}, but does not list its images; are they for this host's architecture?"
            );
            return Err(soon(host, format!("{runtime} to list the images of {name}"), failure));
        }
        let explain = |image: &ImageName| -> Result<String, Halt> {
            Ok(match host.pull_failure(image)? {
                Some(said) => cause::explain(image, runtime, &said),
                None => format!("{runtime} pulled {image}, but does not list it"),
            })
        };
        if let Some(image) = needed.first() {
            return Err(Halt::Fail(explain(image)?));
        }
        let warnings = Halt::all(optional.iter().map(explain))?;
        Ok(Decision { warnings, ..Decision::default() })
    }
}

/// Waits briefly for a daemon that has just started or has just received an image.
fn soon(host: &View<'_>, waiting_for: String, failure: String) -> Halt {
    if host.round.overdue || host.round.planning {
        return Halt::Fail(failure);
    }
    let (interval, timeout) = (Duration::from_millis(500), Duration::from_secs(30));
    Halt::NotYet { waiting_for, interval, timeout }
}

#[cfg(test)]
mod tests {
    use crate::modules::testing::TestHost;
    use crate::remote::Reply;

    const TASK: &str = "container_images: {runtime: docker, pull: ['a:1', b], try_pull: [b, c]}";

    fn host_with(images: &str) -> TestHost {
        let mut host = TestHost::new();
        host.answer("systemctl show", Reply::success("ActiveState=active\n"));
        host.answer("images --no-trunc", Reply::success(format!("docker\n{images}")));
        host
    }

    #[test]
    fn only_what_is_missing_is_pulled_and_only_once() {
        let summary = host_with("1 a:1").plan(TASK).unwrap().summary;
        assert_eq!(summary, "pull docker.io/library/b:latest, docker.io/library/c:latest");
        assert!(host_with("1 a:1 b c").plan(TASK).unwrap().actions.is_empty());
    }

    #[test]
    fn a_needed_image_fails_the_task_and_an_optional_one_warns() {
        let after_pulls = |images| {
            let mut host = host_with(images);
            let said = "docker.io/library/b:latest x509: certificate signed by unknown authority\n\
                        docker.io/library/c:latest manifest unknown\n";
            host.answer("failed-pulls", Reply::success(said));
            host.round.acted = true;
            host.plan(TASK)
        };
        assert!(after_pulls("1 a:1").unwrap_err().contains("the CA of docker.io is unknown"));
        assert!(after_pulls("1 a:1 b").unwrap().warnings[0].contains("has no such image"));
    }
}
