//! `git` checks out a version of a repository on the host.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{
    Args, Built, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work, formats,
};
use crate::host::files::RemotePath;
use crate::host::program::{Outcome, ProgramAction, needing};
use crate::host::{Concern, Footprint, Halt, View, proxy};
use crate::remote::{Reply, Script};
use crate::sh;
use crate::source::InputError;

pub const GIT: Module = Module {
    names: &["git"],
    about: "Check out a git repository on the host",
    params: &[
        Param::required(&["repo", "name"], Type::Line)
            .about("A URL or a path. The login in an HTTP URL is given to git, and is not saved."),
        Param::optional(&["dest"], Type::Path)
            .about("The checkout. Only `clone: false` needs none."),
        Param::optional(&["version"], Type::Line)
            .by_default("`HEAD`")
            .about("A branch, a tag or a commit."),
        Param::optional(&["remote"], Type::Line).by_default("`origin`").about("The remote's name."),
        Param::optional(&["refspec"], Type::Line).about("A further refspec to fetch."),
        Param::optional(&["depth"], Type::Int).about("Fetch only this many commits."),
        Param::optional(&["reference"], Type::Line).about("A repository to borrow objects from."),
        Param::switch(&["clone"], true).about("Clone a missing checkout."),
        Param::switch(&["update"], true).about("Update an existing checkout."),
        Param::switch(&["force"], false).about("Discard local changes, unpushed commits and untracked files in the way, which otherwise fail the task."),
        Param::switch(&["bare"], false).about("Make a repository with no working files."),
        Param::switch(&["single_branch"], false).about("Clone only the history of `version`."),
        Param::switch(&["recursive"], true).about("Check out submodules too."),
        Param::switch(&["track_submodules"], false).about("Bring submodules to the ends of their branches."),
        Param::switch(&["verify_commit"], false).about("Require a valid GPG signature on `version`."),
        Param::optional(&["gpg_allowlist", "gpg_whitelist"], Type::List)
            .about("The fingerprints of the keys that may have made it."),
        Param::optional(&["key_file"], Type::Path).about("A private SSH key on the host."),
        Param::optional(&["ssh_opts"], Type::Line).about("More options for `ssh`."),
        Param::switch(&["accept_hostkey"], false).about("Accept any SSH host key."),
        Param::switch(&["accept_newhostkey"], false).about("Accept the SSH key of an unknown host."),
        Param::optional(&["separate_git_dir"], Type::Path)
            .about("Where a new clone keeps its `.git` directory."),
        Param::optional(&["archive"], Type::Path)
            .about("Also write the files to this `.zip`, `.tar`, `.tar.gz` or `.tgz`."),
        Param::optional(&["archive_prefix"], Type::Line).about("The start of each name in it."),
        Param::optional(&["umask"], Type::Mode).checked(formats::umask).about("The umask for git."),
        Param::optional(&["executable"], Type::Line).by_default("`git`").about("The git to run."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["dest", "version"]),
    build,
};

/// Each variable of the script that is a switch, with its parameter and that one's default.
const SWITCHES: [(&str, &str, bool); 8] = [
    ("may_clone", "clone", true),
    ("update", "update", true),
    ("force", "force", false),
    ("bare", "bare", false),
    ("single_branch", "single_branch", false),
    ("recursive", "recursive", true),
    ("tracks", "track_submodules", false),
    ("verifies", "verify_commit", false),
];

/// Gives git the login from the environment, which other users cannot read.
const HELPER: &str =
    r#"!f() { printf 'username=%s\npassword=%s\n' "$ENLIST_USER" "$ENLIST_PASSWORD"; }; f"#;

struct Git {
    /// It has no login.
    repo: String,
    login: Option<(String, String)>,
    version: String,
    remote: String,
    /// The names of the variables that are on.
    switches: Vec<&'static str>,
    texts: Vec<(&'static str, String)>,
    paths: Vec<(&'static str, Option<RemotePath>)>,
    dest: Option<RemotePath>,
    executable: Option<String>,
    ssh_options: Option<String>,
    host_key_checking: Option<&'static str>,
    key_file: Option<RemotePath>,
    umask: Option<String>,
}

fn split_login(url: &str) -> (String, Option<(String, String)>) {
    let parts = url.split_once("://").filter(|(scheme, _)| matches!(*scheme, "http" | "https"));
    let split = parts.and_then(|(scheme, rest)| {
        let (login, _) = rest.split('/').next()?.rsplit_once('@')?;
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Some((
            format!("{scheme}://{}", rest.get(login.len() + 1..)?),
            (decode(user), decode(password)),
        ))
    });
    split.map_or((url.to_owned(), None), |(url, login)| (url, Some(login)))
}

fn archive_format(args: &Args<'_>) -> Result<&'static str, InputError> {
    let Some(path) = args.text("archive") else { return Ok("") };
    let format =
        ["zip", "tar", "tar.gz", "tgz"].into_iter().find(|it| path.ends_with(&format!(".{it}")));
    format.ok_or_else(|| args.error("archive", "`archive` must end in .zip, .tar, .tar.gz or .tgz"))
}

fn build(args: &Args<'_>) -> Built {
    for name in ["repo", "version", "remote", "refspec"] {
        if args
            .text(name)
            .is_some_and(|text| text.starts_with('-') || text.is_empty() && name != "refspec")
        {
            return Err(args
                .error(name, format!("`{name}` cannot be empty, or start with `-`"))
                .into());
        }
    }
    let is_on = |name| args.flag(name) == Some(true);
    if is_on("bare") {
        args.at_most_one(&["bare", "separate_git_dir"])?;
    }
    if args.flag("clone") != Some(false) {
        args.need("dest", Args::path)?;
    }
    let (repo, login) = split_login(args.need("repo", Args::text)?);
    let text = |name| args.string(name).unwrap_or_default();
    let depth = args.number::<u32>("depth")?.filter(|depth| *depth > 0);
    let switches =
        SWITCHES.into_iter().filter(|(_, name, default)| args.flag(name).unwrap_or(*default));
    Work::on_host(Git {
        // git ignores `depth` for a plain path.
        repo: if repo.starts_with('/') { format!("file://{repo}") } else { repo },
        login,
        version: args.text("version").unwrap_or("HEAD").to_owned(),
        remote: args.text("remote").unwrap_or("origin").to_owned(),
        switches: switches.map(|(variable, ..)| variable).collect(),
        texts: vec![
            ("refspec", text("refspec")),
            ("reference", text("reference")),
            ("depth", depth.map(|depth| depth.to_string()).unwrap_or_default()),
            ("signers", args.list("gpg_allowlist").unwrap_or_default().join(" ")),
            ("archive_format", archive_format(args)?.into()),
            ("archive_prefix", text("archive_prefix")),
        ],
        paths: vec![("archive", args.path("archive")), ("git_dir", args.path("separate_git_dir"))],
        dest: args.path("dest"),
        executable: args.string("executable"),
        ssh_options: args.string("ssh_opts"),
        host_key_checking: (is_on("accept_newhostkey").then_some("accept-new"))
            .or(is_on("accept_hostkey").then_some("no")),
        key_file: args.path("key_file"),
        umask: args.string("umask"),
    })
}

/// An existing checkout.
struct Checkout {
    commit: String,
    /// It is empty for a detached HEAD.
    branch: String,
    url: String,
    has_changes: bool,
    /// Whether only a filter of the checkout's could tell if a file was edited.
    may_have_changes: bool,
    has_stale_submodules: bool,
}

/// What a version names on the server.
enum Named {
    Branch {
        name: String,
        commit: String,
    },
    Tag(String),
    /// The version can only be a commit, or the start of one.
    Nothing(String),
}

impl Named {
    fn is_checked_out(&self, checkout: &Checkout) -> bool {
        match self {
            Self::Branch { name, commit } => *commit == checkout.commit && *name == checkout.branch,
            Self::Tag(commit) => *commit == checkout.commit,
            Self::Nothing(start) => start.len() >= 7 && checkout.commit.starts_with(start),
        }
    }

    /// Returns the commit of a name that can move.
    fn commit(&self) -> Option<&str> {
        match self {
            Self::Branch { commit, .. } | Self::Tag(commit) => Some(commit),
            Self::Nothing(_) => None,
        }
    }
}

fn read_output(reply: &Reply) -> Outcome {
    let text = reply.text();
    let mut lines = text.lines();
    let [before, after, others] = [(); 3].map(|()| lines.next().unwrap_or_default());
    Outcome { changed_nothing: before == after && others.is_empty(), ..Outcome::default() }
        .result("before", Some(before).filter(|commit| !commit.is_empty()))
        .result("after", after)
        .result("remote_url_changed", others.contains("url"))
}

impl Git {
    fn is_on(&self, switch: &str) -> bool {
        self.switches.contains(&switch)
    }

    /// Defines `git`, which asks no questions. A query must not add to the known hosts.
    fn function(&self, host: &View<'_>, is_query: bool) -> Result<Script, Halt> {
        let mut ssh = vec!["-oBatchMode=yes".to_owned()];
        if let Some(checking) = self.host_key_checking {
            ssh.push(format!("-oStrictHostKeyChecking={checking}"));
            ssh.extend(
                is_query.then(|| "-oUserKnownHostsFile=/dev/null ~/.ssh/known_hosts".into()),
            );
        }
        if let Some(path) = &self.key_file {
            ssh.extend(["-oIdentitiesOnly=yes".into(), "-i".into(), host.expand(path)?]);
        }
        let options = self.ssh_options.as_deref().unwrap_or_default();
        let ssh = format!(" {} {options}", Script::words(ssh).as_str());
        let mut script = sh!(
            "export GIT_TERMINAL_PROMPT=0\n[ -n \"$GIT_SSH\" ] || ",
            "export GIT_SSH_COMMAND=\"${GIT_SSH_COMMAND:-ssh}\"",
            ssh,
            "\n"
        );
        let mut git = sh!("command ", self.executable.as_deref().unwrap_or("git"));
        if let Some((user, password)) = &self.login {
            // The login is for this server alone, and not for those of submodules.
            let server = self.repo.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
            script.line(sh!("export ENLIST_USER=", user, " ENLIST_PASSWORD=", password));
            git = sh!(git, " -c ", format!("credential.{server}.helper={HELPER}"));
        }
        Ok(sh!(script, "git() { ", git, " \"$@\"; }\n"))
    }

    fn checkout(&self, host: &View<'_>, dest: &str) -> Result<Option<Checkout>, Halt> {
        let mark = format!("{dest}/{}", if self.is_on("bare") { "HEAD" } else { ".git" });
        let query = needing(
            "git",
            sh! {
                "[ -e ", mark, " ] || exit 0; cd ", dest, " || exit\n",
                "version=", self.version, " remote=", self.remote, "\n",
                Script::from_code(include_str!("checkout.sh")),
            },
        );
        let text = host.ask_program("git", query)?.unwrap_or_default();
        let lines: Vec<&str> = text.lines().collect();
        let [commit, branch, url, marks @ ..] = &lines[..] else { return Ok(None) };
        Ok(Some(Checkout {
            commit: (*commit).to_owned(),
            branch: branch.trim_start_matches("refs/heads/").to_owned(),
            url: (*url).to_owned(),
            has_changes: marks.contains(&"changes"),
            may_have_changes: marks.contains(&"unsure"),
            has_stale_submodules: marks.contains(&"submodules"),
        }))
    }

    /// Returns `None` if the server cannot be asked. A plan must not run what `ssh_opts` or
    /// `executable` may name.
    fn on_server(
        &self,
        host: &View<'_>,
        checkout: Option<&Checkout>,
    ) -> Result<Option<Named>, Halt> {
        let name =
            checkout.filter(|_| self.version == "HEAD").map_or(&self.version, |it| &it.branch);
        let is_commit = name.len() == 40 && name.chars().all(|it| it.is_ascii_hexdigit());
        if is_commit {
            return Ok(Some(Named::Nothing(name.clone())));
        }
        if self.ssh_options.is_some() || self.executable.is_some() || name.is_empty() {
            return Ok(None);
        }
        let refs = [
            if name == "HEAD" { name.clone() } else { format!("refs/heads/{name}") },
            format!("refs/tags/{name}^{{}}"),
            format!("refs/tags/{name}"),
        ];
        let reply = host.query(sh! {
            proxy::exports(), self.function(host, true)?,
            "export GIT_ALLOW_PROTOCOL=file:git:http:https:ssh GIT_HTTP_LOW_SPEED_LIMIT=1 ",
            "GIT_HTTP_LOW_SPEED_TIME=20\n",
            "git ls-remote -- ", self.repo, " ", Script::words(&refs), " </dev/null & asking=$!\n",
            "(sleep 30; kill $asking) </dev/null >/dev/null 2>&1 & timer=$!\n",
            "wait $asking; status=$?; kill $timer 2>/dev/null; exit $status",
        })?;
        let text = reply.text();
        let commit = |wanted: &String| {
            text.lines().find_map(|it| it.strip_suffix(wanted.as_str())?.strip_suffix('\t'))
        };
        let [branch, tags @ ..] = &refs;
        Ok(reply.succeeded().then(|| match (commit(branch), tags.iter().find_map(commit)) {
            (Some(commit), _) => Named::Branch { name: name.clone(), commit: commit.into() },
            (None, Some(commit)) => Named::Tag(commit.into()),
            (None, None) => Named::Nothing(name.clone()),
        }))
    }

    /// `commit` is the one that the decision names, which is checked out even if the version has moved.
    fn script(&self, host: &View<'_>, dest: &str, commit: Option<&str>) -> Result<Script, Halt> {
        let mut script = self.function(host, false)?;
        let mut set = |name: &str, value: &str| _ = script.line(sh!(name, "=", value));
        [
            ("repo", &*self.repo),
            ("version", &self.version),
            ("remote", &self.remote),
            ("dest", dest),
            ("pinned", commit.unwrap_or_default()),
        ]
        .into_iter()
        .for_each(|(name, value)| set(name, value));
        SWITCHES.iter().for_each(|(name, ..)| set(name, if self.is_on(name) { "1" } else { "" }));
        self.texts.iter().for_each(|(name, value)| set(name, value));
        for (name, path) in &self.paths {
            set(
                name,
                &path.as_ref().map(|path| host.expand(path)).transpose()?.unwrap_or_default(),
            );
        }
        if let Some(umask) = &self.umask {
            script.line(sh!("umask ", umask));
        }
        Ok(sh!(script, Script::from_code(include_str!("sync.sh"))))
    }
}

impl Resource for Git {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let dest = self.dest.as_ref().map(|path| host.expand(path)).transpose()?;
        // With no `dest`, the script must find no checkout.
        let dest = dest.map_or("/dev/null".into(), |dest| dest.trim_end_matches('/').to_owned());
        let (repo, version) = (&self.repo, &self.version);
        // A plan must not run whatever program a playbook names, so only the script asks that one.
        let checkout = if self.executable.is_some() { None } else { self.checkout(host, &dest)? };
        let has_more_work = self.is_on("tracks")
            || self.is_on("verifies")
            || self.paths.iter().any(|it| it.0 == "archive" && it.1.is_some());
        let is_fetched = checkout.is_none() || self.is_on("update");
        let named = if is_fetched { self.on_server(host, checkout.as_ref())? } else { None };
        let mut discards = false;
        let (summary, is_certain) = match &checkout {
            None if !self.is_on("may_clone") => (format!("look up {version} in {repo}"), true),
            None => {
                discards = self.executable.is_some() && self.is_on("force");
                let loss = if discards { ", and discard any local changes" } else { "" };
                (
                    format!("check out {version} of {repo} in {dest}{loss}"),
                    self.executable.is_none(),
                )
            }
            Some(checkout) => {
                let updates = self.is_on("update");
                discards = updates && checkout.has_changes;
                if discards && !self.is_on("force") {
                    return Err(Halt::Fail(format!(
                        "{dest} has local changes or unpushed commits; set `force: true` to discard them"
                    )));
                }
                let differs = discards
                    || checkout.url != *repo
                    || checkout.has_stale_submodules && self.is_on("recursive");
                let is_current = match (updates, differs) {
                    (false, _) => Some(true),
                    (true, true) => Some(false),
                    (true, false) if checkout.may_have_changes => None,
                    (true, false) if self.is_on("bare") && checkout.commit != *version => None,
                    (true, false) => named.as_ref().map(|it| it.is_checked_out(checkout)),
                };
                if is_current == Some(true) && !has_more_work {
                    return Ok(Decision::unchanged(format!("{dest} is up to date"))
                        .result("before", checkout.commit.as_str())
                        .result("after", checkout.commit.as_str())
                        .result("remote_url_changed", Value::Bool(false)));
                }
                let may_discard = updates && checkout.may_have_changes && self.is_on("force");
                let loss = match (discards, may_discard) {
                    (true, _) => ", and discard its local changes",
                    (false, true) => ", and discard any local changes",
                    (false, false) => "",
                };
                discards |= may_discard;
                (format!("update {dest} to {version} of {repo}{loss}"), is_current == Some(false))
            }
        };
        let commit = named.as_ref().and_then(Named::commit);
        let mut action =
            ProgramAction::new(&summary, self.script(host, &dest, commit)?, Footprint::Anything)
                .of_version(commit)
                .using_the_network()
                .with_concern(discards.then_some(Concern::Removal))
                .read_by(read_output);
        if checkout.is_some() || self.is_on("may_clone") {
            action = action.changing(format!("the checkout {dest}"), None);
        }
        let caveat = if is_certain { "" } else { ", if that changes anything" };
        let mut decision = Decision::change(summary + caveat, vec![action.into()]);
        if let Some(commit) = commit {
            let before = checkout.as_ref().map_or("none", |it| &it.commit);
            decision.diffs.push(Diff::value("commit", before, commit));
            decision.pins.push(commit.into());
        }
        Ok(decision)
    }

    /// The server may not answer.
    fn looks_ahead(&self) -> bool {
        false
    }

    fn reads_live_state(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::split_login;

    use crate::modules::testing::TestHost;

    const TASK: &str = "git: {repo: ROOT/up, dest: ROOT/co, version: main}";

    fn run(host: &TestHost, script: &str) -> String {
        let mut shell = std::process::Command::new("sh");
        let script = format!(
            "commit() {{ git -C up -c user.name=a -c user.email=a@b commit -qam $1; }}\n{script}"
        );
        let output = shell.args(["-ec", &script]).current_dir(host.path("")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn with_repository() -> TestHost {
        let host = TestHost::new();
        run(&host, "git init -qb main up; echo 1 >up/f; echo 1 >up/g; git -C up add .; commit one");
        host
    }

    #[test]
    fn the_commit_that_a_decision_names_is_checked_out_even_if_the_branch_has_moved() {
        for task in [TASK.to_owned(), TASK.replace('}', ", depth: 1}")] {
            let host = with_repository();
            let decision = host.decision(&task).unwrap();
            run(&host, "echo 2 >up/f; commit two");
            run(&host, decision.actions[0].script().as_str());
            assert_eq!(
                run(&host, "cat co/f; git -C co rev-parse --abbrev-ref @{u}"),
                "1\norigin/main\n"
            );
        }
    }

    #[test]
    fn a_plan_runs_no_filter_of_the_checkout() {
        let mut host = with_repository();
        host.apply(TASK).unwrap();
        run(&host, "cd co; git config 'filter.a b.clean' 'touch ../ran; cat'; git config filter.c.clean 'touch ../ran; tr x 1'
echo 'f filter=c' >.git/info/attributes; echo x >f");
        assert!(host.decision(TASK).unwrap().summary.ends_with("if that changes anything"));
        assert!(!host.path("ran").exists());
        run(&host, "echo edited >co/g");
        assert!(host.decision(TASK).unwrap_err().contains("has local changes"));
    }

    #[test]
    fn only_the_login_of_an_http_url_is_taken_out() {
        let login = Some(("me".into(), "a@b".into()));
        assert_eq!(
            split_login("https://me:a%40b@a.test/c@d"),
            ("https://a.test/c@d".into(), login)
        );
        for url in ["ssh://git@a.test/b", "git@a.test:b", "https://a.test/b@c"] {
            assert_eq!(split_login(url), (url.into(), None));
        }
    }
}
