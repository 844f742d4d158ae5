//! What of the library needs no host.

use std::os::unix::fs::symlink;
use std::process::Stdio;

use serde_json::{Value, json};

use super::Upstream;
use crate::support::{ENLIST, Project, Ran};

const VALIDATE: &str = "validate site.yml -i a, -e site_name=x";
const CLUSTER: &str = "[control_plane.hosts.cp]\n[new_nodes.hosts.n]\n";

fn says(word: &str) -> String {
    format!("description: Says {word}\ntasks: [{{name: {word}, debug: {{msg: {word}}}}}]")
}

fn task_names(ran: &Ran) -> Vec<String> {
    let tasks = ran.json()["tasks"].as_array().unwrap().clone();
    tasks.iter().map(|task| task["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn only_a_consented_update_writes_the_lock_and_it_shows_what_moves() {
    let project = Project::new();
    let upstream = Upstream::new(&project);
    project.offline(VALIDATE).exits(2).says("enlist.toml:1:").says("does not pin");
    project.offline("templates fetch").exits(2).says("enlist templates update");
    project.offline("templates update").exits(2).says("--yes");
    project
        .offline("templates update --check --detailed-exitcode")
        .exits(3)
        .says("+one {{ site }}");
    assert!(!project.path("enlist.lock").exists() && !project.path(".enlist").exists());

    project.offline("templates update --yes").succeeds();
    project.offline("templates update --check --detailed-exitcode").succeeds().says("up to date");
    let (first, lock) = (upstream.git("rev-parse HEAD"), upstream.lock());
    let listing = "find * -type f | LC_ALL=C sort | xargs sha256sum | sha256sum";
    let sum = Ran::of(project.command("sh").current_dir(upstream.cached()).args(["-c", listing]));
    assert!(lock.contains(&first) && lock.contains(&format!("sha256:{}", &sum.stdout[..64])));

    upstream.publish("two\x1b[2J", "v2");
    upstream.name("v2");
    upstream.forget();
    let moved = project.offline("templates update site --check --format json").succeeds().json();
    let moved = &moved["moves"][0];
    assert_eq!(moved["from"]["commit"], first);
    assert_eq!(moved["gained"][0]["commit"], upstream.git("rev-parse HEAD"));
    assert_eq!(moved["diffs"].as_array().unwrap().len(), 1);
    assert!(moved["diffs"][0]["unified"].as_str().unwrap().contains("-one {{ site }}"));
    assert_eq!(upstream.lock(), lock);
    project.offline("templates update sit").exits(2).says("did you mean `site`?");
    project.offline("templates update --yes").succeeds().never_says("\x1b");

    upstream.name(&first);
    project.offline("templates update --yes").succeeds().says("loses");
    project.write("enlist.toml", "");
    project.offline("templates update --yes").succeeds().says("to   nothing");
    assert!(!upstream.lock().contains("site"));
}

#[test]
fn a_fetch_gets_the_pinned_files_or_nothing() {
    let project = Project::new();
    let upstream = Upstream::new(&project);
    upstream.name("main");
    project.offline("templates update --yes").succeeds();
    let lock = upstream.lock();
    upstream.publish("two", "v2");
    upstream.forget();
    project.offline(VALIDATE).exits(2).says("enlist templates fetch");

    // As from a git hook, which names another repository.
    let start = |_| {
        let mut fetch = project.command(ENLIST);
        fetch.args(["templates", "fetch"]).env("GIT_OBJECT_DIRECTORY", project.path("none"));
        fetch.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    for child in [(); 4].map(start) {
        Ran::after(child).succeeds();
    }
    let banner = std::fs::read_to_string(upstream.cached().join("banner/banner.j2")).unwrap();
    assert!(banner.starts_with("one") && upstream.lock() == lock);
    project.offline(VALIDATE).succeeds();
    std::fs::write(upstream.cached().join("banner/more.j2"), "").unwrap();
    project.offline(VALIDATE).exits(2).says("do not match enlist.lock");

    let digest = lock.split("sha256:").nth(1).unwrap();
    project.write("enlist.lock", lock.replace(&digest[..64], &"0".repeat(64)));
    project.offline("templates fetch").exits(2).says("do not match enlist.lock");
    project.write("enlist.lock", lock.replace("version = 1", "version = 2"));
    project.offline("templates update --yes").exits(2).says("upgrade");

    project.write("enlist.lock", lock);
    upstream.name("v1");
    project.offline("templates update --yes").succeeds();
    upstream.publish("three", "v1");
    upstream.forget();
    project.offline("templates fetch").exits(2).says("`v1` has moved");
    project.offline("templates update --check").succeeds().says("the tag `v1` has moved");
    project.write("elsewhere/file", "");
    symlink("elsewhere", project.path(".enlist")).unwrap();
    project.offline("templates update --yes").exits(2).says("symbolic link");
    assert_eq!(project.path("elsewhere").read_dir().unwrap().count(), 1);
}

#[test]
fn a_repository_gives_only_its_own_plain_files() {
    let project = Project::new();
    let upstream = Upstream::new(&project);
    project.write_program("hooks/reference-transaction", "touch \"$HOME/hooked\"");
    let link = project.path("upstream/lib/banner/link");
    project.write("upstream/common", "shared\n");
    for target in ["../../../site.yml".into(), project.path("site.yml"), "..".into(), "link".into()]
    {
        symlink(target, &link).unwrap();
        upstream.publish("linked", "v1");
        project
            .offline("templates update --yes")
            .exits(2)
            .says("lib/banner/link is a symbolic link");
        std::fs::remove_file(&link).unwrap();
    }
    symlink("../../common", &link).unwrap();
    upstream.publish("linked", "v1");
    project.write(".gitconfig", format!("[core]\nhooksPath = {}", project.path("hooks").display()));
    project.offline("templates update --yes").succeeds();
    std::fs::remove_file(project.path(".gitconfig")).unwrap();
    let copy = upstream.cached().join("banner/link");
    assert!(!copy.is_symlink() && std::fs::read(copy).unwrap() == b"shared\n");
    assert!(!project.path("hooked").exists());

    let commit = upstream.git("rev-parse HEAD");
    upstream.git(&format!("update-index --add --cacheinfo 160000,{commit},lib/vendored"));
    upstream.git("commit -qm Vendor");
    upstream.git("branch v1");
    for (rev, why) in
        [("main", "is a submodule"), ("v1", "both a tag and a branch"), ("mian", "`main`?")]
    {
        upstream.name(rev);
        project.offline("templates update --yes").exits(2).says(why);
    }
}

#[test]
fn a_wrong_source_is_refused_before_git_starts_and_shows_no_password() {
    let project = Project::new();
    project.write_program("bin/git", ": >started; exit 1");
    for (source, why) in [
        ("{git = 'https://me:hush@example.test/a', rev = 'v1'}", "credential helper"),
        ("{git = 'https://me:hush@example.test/a', rev = v1}", "credential helper"),
        ("{git = \"https://me:hush\\u0040example.test/a\", rev = 'v1'}", "credential helper"),
        ("{git = 'ext::true', rev = 'v1'}", "must be the URL"),
        ("{git = '--upload-pack=true', rev = 'v1'}", "must be the URL"),
        ("{git = 'file:///a', rev = '--all'}", "`rev` must be"),
        ("{git = 'file:///a', rev = 'v1', folder = '../b'}", "inside the repository"),
        ("{git = 'file:///a'}", "requires a `rev`"),
        ("{folde = 'a'}", "did you mean `folder`?"),
        ("'a'", "requires a table"),
    ] {
        project.write("enlist.toml", format!("[templates]\nsite = {source}\n"));
        let mut update = project.command(ENLIST);
        update.env("PATH", project.path("bin")).args([
            "templates",
            "update",
            "--yes",
            "--format=json",
        ]);
        Ran::of(&mut update).exits(2).says("enlist.toml:2").says(why).never_says("hush");
    }
    assert!(!project.path("started").exists());
}

#[test]
fn the_first_shelf_wins_and_the_others_can_be_listed_called_and_copied() {
    let project = Project::new();
    project.write("enlist.toml", "[templates.z]\nfolder = 'z'\n[templates.a]\nfolder = 'a'\n");
    project.write("z/dns-server/template.yml", says("z"));
    project.write("a/dns-server/template.yml", says("a"));
    project.write("a/broken/template.yml", "task: []");
    let listed = |name: &str| -> Value {
        let all = project.offline("templates list --format json").succeeds().json();
        all["templates"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().clone()
    };
    project.offline("templates list").succeeds().says("z, overrides a and shipped");
    assert_eq!(listed("dns-server")["description"], "Says z");
    assert_eq!(listed("broken")["error"]["hint"], "did you mean `tasks`?");
    let shown =
        project.offline("templates show shipped/dns-server --format json").succeeds().json();
    let sources = &shown["template"]["params"][0];
    assert_eq!(
        [&sources["name"], &sources["type"], &sources["required"]],
        [&json!("sources"), &json!("list"), &json!(true)]
    );
    project.offline("templates show container-runtime").succeeds().says("one of \"systemd\"");
    project.offline("templates show ../z/dns-server").exits(2);

    project
        .offline("templates eject dns-client")
        .succeeds()
        .says("templates/dns-client/upstream.conf.j2");
    assert_eq!(listed("dns-client")["shadows"][0]["source"], "shipped");
    let wrapper = "tasks: [use: a/dns-server, use: z/dns-server]";
    project.write("templates/dns-server/template.yml", wrapper);
    for name in ["dns-server", "shipped/dns-server"] {
        project.offline(&format!("templates eject {name}")).exits(2).says("already exists");
    }
    project.write("deep/down/hosts.toml", CLUSTER);
    project
        .write("deep/down/site.yml", "[{hosts: n, gather_facts: false, tasks: [use: dns-server]}]");
    let plan =
        project.offline("plan deep/down/site.yml -i deep/down/hosts.toml --offline --format json");
    assert_eq!(task_names(&plan.succeeds()), ["a", "z"]);
}

#[test]
fn hooks_stand_around_the_join_and_add_nothing_until_they_are_filled() {
    let project = Project::new();
    project.write("inventory.toml", CLUSTER);
    let plan = || project.offline("plan -i inventory.toml --offline --format json");
    let plain = task_names(&plan().succeeds());
    let hooks = ["before-prepare", "before-join", "after-ready"];
    for hook in hooks {
        project.write(&format!("templates/{hook}/template.yml"), says(hook));
    }
    let mut names = task_names(&plan().succeeds());
    let joins = ["Join the cluster", "Join the OKD cluster"];
    let landmarks: Vec<_> = names
        .iter()
        .filter(|it| hooks.contains(&it.as_str()) || joins.contains(&it.as_str()))
        .collect();
    let [prepare, join, ready] = hooks;
    assert_eq!(landmarks, [prepare, join, joins[0], prepare, join, joins[1], ready]);
    assert_eq!(names[names.len() - 2..], [ready, "Record that the after-ready hook has run"]);
    names.retain(|name| !hooks.contains(&name.as_str()));
    assert_eq!(names, plain);

    super::rename(&project, "templates/before-join", "templates/before_join");
    plan().exits(2).says("rename its folder to `before-join`");
}

#[test]
fn the_example_gives_two_clusters_their_own_values_from_one_library() {
    let project = Project::new();
    for (cluster, host, login) in [
        ("edge", "shop1.edge.example.test", "support"),
        ("datacentre", "node6.dc.example.test", "oncall"),
    ] {
        let inventory = format!(
            "{}/examples/two-clusters/inventories/{cluster}.toml",
            env!("CARGO_MANIFEST_DIR")
        );
        let plan =
            project.offline(&format!("plan --offline --format json -i '{inventory}'")).succeeds();
        let arguments = |task| plan.task(task, host)["items"][0]["arguments"].clone();
        assert_eq!(arguments("Create the operators' account")["name"], login);
        assert!(
            arguments("Name the cluster in the message of the day")["content"]
                .as_str()
                .unwrap()
                .contains(cluster)
        );
        assert_eq!(plan.json()["warnings"], json!([]));
    }
}
