//! Task templates as a library: `enlist templates`, git sources, the lock and the hooks.
//! Those in `offline` need no lab, and reach repositories only through `file://`.

use std::path::Path;

use crate::support::{Lab, Project, Ran};

mod offline;

const BANNER: &str = r#"
description: Write the banner
params:
  site: {type: string, default: "{{ site_name }}", description: Whose it is}
  level: {type: int, default: "{{ site_level | default(1) }}", choices: [1, 2]}
tasks:
  - {name: banner, template: {src: banner.j2, dest: /etc/banner}}
"#;
const SITE: &str = "[{hosts: all, become: true, gather_facts: false, tasks: [use: banner]}]";

/// A git repository in the project's `upstream/`, with the template `banner` at the tag `v1`.
struct Upstream<'a>(&'a Project);

impl<'a> Upstream<'a> {
    fn new(project: &'a Project) -> Self {
        let upstream = Self(project);
        project.write("upstream/lib/banner/template.yml", BANNER);
        project.write("site.yml", SITE);
        upstream.git("init -q -b main");
        upstream.publish("one", "v1");
        upstream.name("v1");
        upstream
    }

    fn git(&self, arguments: &str) -> String {
        let mut git = self.0.command("git");
        git.args(["-C", "upstream", "-c", "user.name=T", "-c", "user.email=t@example.test"]);
        Ran::of(git.args(shlex::split(arguments).unwrap())).succeeds().stdout.trim().to_owned()
    }

    fn publish(&self, word: &str, tag: &str) {
        self.0.write(
            "upstream/lib/banner/banner.j2",
            format!("{word} {{{{ site }}}} {{{{ level }}}}\n"),
        );
        self.git("add -A");
        self.git(&format!("commit -qm 'Say {word}'"));
        self.git(&format!("tag -fam {tag} {tag}"));
    }

    /// Makes it the project's source `site`.
    fn name(&self, rev: &str) {
        let path = self.0.path("upstream");
        let source = format!("git = 'file://{}'\nrev = '{rev}'\nfolder = 'lib'\n", path.display());
        self.0.write("enlist.toml", format!("[templates.site]\n{source}"));
    }

    fn lock(&self) -> String {
        std::fs::read_to_string(self.0.path("enlist.lock")).unwrap()
    }

    /// The one folder in the cache.
    fn cached(&self) -> std::path::PathBuf {
        let entries = self.0.path(".enlist/templates").read_dir().unwrap();
        let folders: Vec<_> =
            entries.map(|it| it.unwrap().path()).filter(|it| it.is_dir()).collect();
        assert_eq!(folders.len(), 1, "{folders:?}");
        folders[0].clone()
    }

    fn forget(&self) {
        std::fs::remove_dir_all(self.0.path(".enlist")).unwrap();
    }
}

fn rename(project: &Project, from: &str, to: impl AsRef<Path>) {
    std::fs::rename(project.path(from), project.path("").join(to)).unwrap();
}

#[test]
fn one_library_from_git_serves_two_inventories_offline_until_it_is_updated() {
    let lab = Lab::light(&["east", "west"]);
    let upstream = Upstream::new(&lab);
    let apply = |host: &str, variables: &str| {
        lab.write("inventory.toml", format!("[lab.hosts.{host}]\n{variables}"));
        lab.apply(SITE)
    };
    let east = || apply("east", "site_name = 'East'");
    let west = || apply("west", "site_name = 'West'\nsite_level = 2");
    let banners = || ["east", "west"].map(|host| lab.on(host, "cat /etc/banner"));

    east().exits(2).says("enlist templates update");
    lab.offline("templates update --yes").succeeds();
    east().succeeds().counts("east", "changed=1");
    rename(&lab, "upstream", "away");
    west().succeeds().counts("west", "changed=1");
    east().succeeds().counts("east", "changed=0");
    assert_eq!(banners(), ["one East 1", "one West 2"]);

    std::fs::write(upstream.cached().join("banner/banner.j2"), "forged").unwrap();
    east().exits(2).says("do not match enlist.lock");
    rename(&lab, "away", "upstream");
    upstream.publish("two", "v2");
    lab.offline("templates fetch").succeeds();
    east().succeeds().counts("east", "changed=0");

    upstream.name("v2");
    west().exits(2).says("differs from the one that enlist.lock pins");
    lab.offline("templates update --yes").succeeds().says("Say two");
    east().succeeds();

    // A saved plan needs neither the project nor the cache.
    lab.write("inventory.toml", "[lab.hosts.west]\nsite_name = 'West'\nsite_level = 2");
    lab.enlist("plan site.yml --out site.plan").succeeds();
    upstream.forget();
    rename(&lab, "enlist.toml", "gone.toml");
    rename(&lab, "enlist.lock", "gone.lock");
    lab.bare("", "apply --plan site.plan --yes").succeeds();
    assert_eq!(banners(), ["two East 1", "two West 2"]);
}

mod slow {
    use crate::support::Lab;

    #[test]
    fn each_hook_runs_once_at_its_stage_and_none_on_a_member() {
        let lab = Lab::cluster(&["node1"]);
        let note = "echo {{ node_info.name }} {{ cluster_info.flavour }} $(ls /usr/bin/kubeadm /etc/kubernetes/kubelet.conf) >>/hooks";
        for hook in ["before-prepare", "before-join", "after-ready"] {
            lab.write(
                &format!("templates/{hook}/template.yml"),
                format!("tasks:\n- shell: {note}"),
            );
        }
        lab.enlist("scaleup --yes").succeeds();
        lab.enlist("scaleup --yes --format json").succeeds().counts("node1", "changed=0");
        let stages = ["", " /usr/bin/kubeadm", " /etc/kubernetes/kubelet.conf /usr/bin/kubeadm"];
        assert_eq!(
            lab.on("node1", "cat /hooks"),
            stages.map(|it| format!("node1 kubeadm{it}")).join("\n")
        );
    }
}
