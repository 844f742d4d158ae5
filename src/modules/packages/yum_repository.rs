//! `yum_repository` manages one section of a `.repo` file.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{ini, rpm_renewal, yum_rivals};
use crate::host::files::{Follow, RemotePath};
use crate::host::{Halt, View};
use crate::modules::files::{Changes, Writer};
use crate::modules::formats;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Names, Param, Resource, Shown, Type, Work,
};
use crate::render::jinja;

/// The parameters that are not settings in the section.
const OWN_PARAMETERS: [&str; 9] =
    ["name", "file", "reposdir", "state", "mode", "owner", "group", "exclusive", "renew_keys"];

pub const YUM_REPOSITORY: Module = Module {
    names: &["yum_repository"],
    about: "Add or remove a repository of yum or dnf",
    params: &[
        Param::required(&["name"], Type::Line).about("The section's id."),
        Param::optional(&["file"], Type::Line)
            .by_default("`name`")
            .about("The file in `reposdir`, without `.repo`."),
        Param::optional(&["reposdir"], Type::Path)
            .by_default("`/etc/yum.repos.d`")
            .about("The file's folder."),
        Param::optional(&["state"], Type::Choice(&["present", "absent"]))
            .by_default("`present`")
            .about("Removing the last section also removes its file."),
        Param::optional(&["mode"], Type::Mode)
            .about("The file's mode. With a secret, the default is `0600`."),
        Param::optional(&["owner"], Type::Line).about("The file's owner."),
        Param::optional(&["group"], Type::Line).about("The file's group."),
        Param::optional(&["exclusive"], Type::Bool).by_default("`false`").about(
            "Not in Ansible. Comment out a section of another file that has this id, or that has \
             this `baseurl` and turns off the check of signatures.",
        ),
        Param::optional(&["renew_keys"], Type::Bool).by_default("`false`").about(
            "Not in Ansible. Replace an expired copy of a `gpgkey` with a newer one. The host \
             fetches the keys with curl, in a plan too.",
        ),
        Param::optional(&["description"], Type::Line).about("The section's `name` setting."),
        Param::optional(&["baseurl"], Type::List)
            .checked(formats::repository_urls)
            .about("Where the packages are. This, `mirrorlist` or `metalink` is required."),
        Param::optional(&["mirrorlist"], Type::Line)
            .checked(formats::repository_urls)
            .about("The URL of a list of mirrors."),
        Param::optional(&["metalink"], Type::Line)
            .checked(formats::repository_urls)
            .about("The URL of a metalink file."),
        Param::optional(&["enabled"], Type::Bool).about("Whether it is used."),
        Param::optional(&["gpgcheck"], Type::Bool).about("Check the packages' signatures."),
        Param::optional(&["repo_gpgcheck"], Type::Bool).about("Check the metadata's signature."),
        Param::optional(&["gpgkey"], Type::List)
            .checked(formats::repository_urls)
            .about("The URLs of its keys."),
        Param::optional(&["exclude", "excludepkgs"], Type::List).about("Packages to hide."),
        Param::optional(&["includepkgs"], Type::List).about("The only packages to show."),
        Param::optional(&["priority"], Type::Int)
            .about("The repository with the lowest number wins."),
        Param::optional(&["cost"], Type::Int).about("Breaks ties of `priority`."),
        Param::optional(&["metadata_expire"], Type::Line).about("How long its lists stay fresh."),
        Param::optional(&["module_hotfixes"], Type::Bool).about("Exempt it from module filtering."),
        Param::optional(&["skip_if_unavailable"], Type::Bool)
            .about("Continue without this repository if it is unavailable."),
        Param::optional(&["proxy"], Type::Line).about("The proxy's URL."),
        Param::optional(&["timeout"], Type::Int).about("Seconds to wait for the server."),
        Param::optional(&["sslverify", "validate_certs"], Type::Bool)
            .about("Check the server's certificate."),
        Param::optional(&["sslcacert", "ca_cert"], Type::Line).about("The CA's file on the host."),
        Param::optional(&["sslclientcert", "client_cert"], Type::Line)
            .about("A client certificate's file on the host."),
        Param::optional(&["sslclientkey", "client_key"], Type::Line)
            .about("The file with that certificate's key."),
        Param::optional(&["bandwidth"], Type::Line)
            .about("The bandwidth of which `throttle` may be a percentage."),
        Param::optional(&["throttle"], Type::Line).about("The highest speed of a download."),
        Param::optional(&["retries"], Type::Int).about("How often a download is tried."),
        Param::optional(&["countme"], Type::Bool)
            .about("Let the server count this host once a week."),
        Param::optional(&["enablegroups"], Type::Bool).about("Use its groups of packages."),
        Param::optional(&["ip_resolve"], Type::Line).about("The version of IP to use."),
        Param::optional(&["deltarpm_percentage"], Type::Line)
            .about("For yum: the largest delta to use."),
        Param::optional(&["deltarpm_metadata_percentage"], Type::Line)
            .about("For yum: the largest metadata of deltas to fetch."),
        Param::optional(&["failovermethod"], Type::Line)
            .about("For yum: the order in which the URLs are tried."),
        Param::optional(&["gpgcakey"], Type::Line)
            .about("For yum: the URL of the key that signs its keys."),
        Param::optional(&["http_caching"], Type::Line).about("For yum: what a proxy may cache."),
        Param::optional(&["include"], Type::Line).about("For yum: the URL of more settings."),
        Param::optional(&["keepalive"], Type::Bool).about("For yum: reuse connections."),
        Param::optional(&["keepcache"], Type::Line).about("For yum: keep the downloaded packages."),
        Param::optional(&["metadata_expire_filter"], Type::Line)
            .about("For yum: the commands that ignore `metadata_expire`."),
        Param::optional(&["mirrorlist_expire"], Type::Line)
            .about("For yum: how long the list of mirrors stays fresh."),
        Param::optional(&["protect"], Type::Bool)
            .about("For yum: keep other repositories from updating its packages."),
        Param::optional(&["s3_enabled"], Type::Bool).about("For yum: use the plugin for S3."),
        Param::optional(&["ssl_check_cert_permissions"], Type::Bool)
            .about("For yum: check that the certificates are readable."),
        Param::optional(&["ui_repoid_vars"], Type::Line)
            .about("For yum: the variables to show in its id."),
    ],
    kind: ModuleKind::Packages,
    shown: Shown::EVERYTHING.only_in_diff(Names::AllBut(OWN_PARAMETERS.split_at(1).1)),
    build,
};

struct Repository {
    name: String,
    folder: RemotePath,
    path: RemotePath,
    /// `None` removes the section.
    section: Option<String>,
    writer: Writer,
    is_exclusive: bool,
    keys_to_renew: Vec<String>,
}

fn build(args: &Args<'_>) -> Built {
    let name = args.need("name", Args::string)?;
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c)) {
        let error = args.error("name", format!("`{name}` is not a valid repository id"));
        return Err(error
            .hint("use letters, digits and -_.: and put the rest in `description`")
            .into());
    }
    let folder = args.path("reposdir").unwrap_or_else(|| RemotePath::fixed("/etc/yum.repos.d"));
    let path = super::file_in(&folder, args.text("file").unwrap_or(&name), "repo");
    let path = path.map_err(|why| args.error("file", why))?;
    let present = args.text("state") != Some("absent");
    if present {
        args.need("description", Args::text)?;
        if ["baseurl", "mirrorlist", "metalink"].iter().all(|name| args.value(name).is_none()) {
            let error = args.error("baseurl", "this repository has no URL");
            return Err(error.hint("set `baseurl`, `mirrorlist` or `metalink`").into());
        }
    }
    let section = present.then(|| section(&name, args));
    let mut writer = Writer::from_args(args)?.with_parents();
    if args.value("mode").is_none() && section.as_ref().is_some_and(|it| super::is_secret(args, it))
    {
        writer.wanted = writer.wanted.with_mode(0o600);
    }
    let is_used = present && args.flag("enabled") != Some(false);
    let keys = args.list("gpgkey").filter(|_| is_used && args.flag("renew_keys") == Some(true));
    let keys = keys.iter().flatten().flat_map(|urls| urls.split_whitespace());
    Work::on_host(Repository {
        name,
        folder,
        path,
        section,
        writer,
        is_exclusive: args.flag("exclusive").unwrap_or(false),
        // Only the package manager knows the values of its variables.
        keys_to_renew: keys.filter(|url| !url.contains('$')).map(str::to_owned).collect(),
    })
}

fn section(name: &str, args: &Args<'_>) -> String {
    let settings =
        args.all().filter(|(key, _)| !OWN_PARAMETERS.contains(key)).map(|(key, value)| {
            let separator = if matches!(key, "baseurl" | "gpgkey") { "\n\t" } else { " " };
            let text = match value {
                Value::Bool(flag) => u8::from(*flag).to_string(),
                Value::Array(_) => args.list(key).unwrap_or_default().join(separator),
                other => jinja::to_text(other),
            };
            (if key == "description" { "name" } else { key }, text)
        });
    let sorted: BTreeMap<_, _> = settings.collect();
    let lines: String = sorted.iter().map(|(key, text)| format!("{key} = {text}\n")).collect();
    format!("[{name}]\n{lines}")
}

impl Resource for Repository {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let mut rivals = Changes::default();
        let text = host.read_text(&self.path);
        if let Some(section) = self.section.as_ref().filter(|_| self.is_exclusive) {
            yum_rivals::turn_off(
                host,
                &mut rivals,
                (&self.folder, &self.path),
                (&self.name, section),
            )?;
        }
        let text = text?.1.unwrap_or_default();
        let had = ini::section(&text, &self.name).map(|range| &text[range]);
        let urls = self.keys_to_renew.iter().filter(|_| !host.round.is_looking_ahead);
        let renew =
            |url: &String| rpm_renewal::decide(host, url, had.is_some_and(|it| !it.contains(url)));
        let keys = Halt::all(urls.map(renew))?;
        Ok(keys.into_iter().fold(self.write(host, rivals, &text)?, Decision::and))
    }

    /// A script cannot read the machine's other files or its keys, so it leaves those to dnf.
    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let text = host.read_text(&self.path)?.1.unwrap_or_default();
        self.write(host, Changes::default(), &text)?.adding().map(Decision::needing_new_files)
    }
}

impl Repository {
    fn write(&self, host: &View<'_>, mut changes: Changes, text: &str) -> Result<Decision, Halt> {
        let after = match (ini::section(text, &self.name), &self.section) {
            (None, None) => return Ok(Decision::unchanged(format!("{} is absent", self.name))),
            (None, Some(section)) => {
                ini::splice(text, text.len()..text.len(), &format!("{section}\n"))
            }
            (Some(range), section) => {
                ini::splice(text, range, section.as_deref().unwrap_or_default())
            }
        };
        if after.trim().is_empty() {
            changes.remove(&host.find(&self.path, Follow::No)?);
        } else {
            self.writer.put_into(&mut changes, host, &self.path, after.into())?;
        }
        let decision = changes.decide(format!("{} is up to date", self.path));
        Ok(decision.deleting().result("repo", self.name.as_str()))
    }
}

#[cfg(test)]
mod tests {
    use crate::modules::testing::TestHost;

    #[test]
    fn a_section_is_replaced_among_others_and_the_last_one_takes_the_file() {
        let mut host = TestHost::new();
        let file = host.path("all.repo");
        std::fs::write(&file, "[a]\nenabled=0\n\n# Theirs\n[b]\nname=B\n").unwrap();
        let task = |rest| format!("yum_repository: {{reposdir: ROOT, file: all, {rest}}}");
        let add = task("name: a, description: A, baseurl: ['file:/u', 'file:/v'], gpgcheck: no");
        host.apply(&add).unwrap();
        assert_eq!(
            std::fs::read_to_string(&file).unwrap(),
            "[a]\nbaseurl = file:/u\n\tfile:/v\ngpgcheck = 0\nname = A\n\n# Theirs\n[b]\nname=B\n"
        );
        assert!(host.apply(&add).unwrap().actions.is_empty());
        std::fs::remove_file(&file).unwrap();
        host.apply(&add).unwrap();
        host.apply(&task("name: a, state: absent")).unwrap();
        assert!(!file.exists());
    }
}
