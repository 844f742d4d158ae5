//! `kill -9` of the controller at seeded points. A rerun follows at once, while the host may still
//! be busy, and must leave what an undisturbed run leaves on another host. `make soak` runs 200.
//!
//! A point is a share of the progress that the undisturbed run showed, so that it lies inside the
//! work on any machine. The seed fixes the points, though not the timing around them.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::{APPLY, Running, assert_nothing_is_left, on_disk};
use crate::property::setting;
use crate::support::Lab;

const JOURNAL: &str = "/var/lib/enlist/journal";

/// How many kills go to file changes, to package installs and to the join.
fn shares() -> [u64; 3] {
    let all = setting("ENLIST_KILLS", 9);
    let (packages, joins) = ((all * 27 / 200).max(2), (all * 3 / 200).max(1));
    [all.saturating_sub(packages + joins), packages, joins]
}

/// Tries a seed after another until `wanted` kills have hit a running controller.
fn repeat(what: &str, wanted: u64, mut hits: impl FnMut(u64) -> bool) {
    let (first, start) = (setting("ENLIST_SEED", 1), Instant::now());
    let (mut made, mut late) = (0, 0);
    while made < wanted {
        let seed = first + made + late;
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| hits(seed)));
        let hit = outcome.unwrap_or_else(|_| panic!("FAULT in {what} with ENLIST_SEED={seed}"));
        (made, late) = (made + u64::from(hit), late + u64::from(!hit));
        assert!(late <= wanted + 5, "most kills in {what} come after the run has ended");
    }
    let seconds = start.elapsed().as_secs();
    eprintln!(
        "{made} kills in {what}, from seed {first}, in {seconds} s; {late} more came too late"
    );
}

fn count_lines(files: &[PathBuf]) -> usize {
    let lines = |file| std::fs::read_to_string(file).unwrap_or_default().lines().count();
    files.iter().map(lines).sum()
}

impl Running<'_> {
    /// Kills it once `files` have a random share of `total` lines, and a part of a step later.
    fn kill_within(&mut self, files: &[PathBuf], total: usize, seed: u64) -> bool {
        let mut dice = Rng::with_seed(seed);
        let (point, mut began) = (dice.usize(1..total), None);
        while !self.has_ended() {
            let lines = count_lines(files);
            if lines > 0 {
                let began = began.get_or_insert_with(Instant::now);
                if lines >= point {
                    std::thread::sleep(began.elapsed().mul_f64(2.0 * dice.f64() / lines as f64));
                    break;
                }
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        self.kill()
    }
}

const FILE_CHANGES: &str = r#"
- hosts: all
  gather_facts: false
  tasks:
    - file: {path: /srv/site/web/conf.d, state: directory, mode: "0750", group: ops}
    - {copy: {dest: /srv/site/web.conf, content: "port 8080\n", mode: "0640"}, notify: restart web}
    - {copy: {dest: /srv/site/large, src: large, owner: ops}, notify: restart web}
    - {lineinfile: {path: /srv/site/link, regexp: "^size", line: size 2}, notify: restart db}
    - meta: flush_handlers
    - shell: cd /srv/site; mkdir building; sleep 0.05; echo said; echo once >>builds; mv building built
      args: {creates: /srv/site/built}
    - {blockinfile: {path: /srv/site/hosts, block: "a\nb"}, notify: [restart db, restart web]}
    - copy: {dest: "/srv/site/web/conf.d/{{ item }}", content: "{{ item }}", validate: grep . %s}
      loop: [one, two]
      notify: restart web
    - {file: {path: /srv/site/current, src: web, state: link}}
    - {file: {path: /srv/site/obsolete, state: absent}, notify: restart db}
  handlers:
    - name: restart web
      shell: cd /srv/site; cat web.conf large hosts $(find web -type f | sort) | sha1sum >web.loaded
    - name: restart db
      shell: cd /srv/site; { cat db.conf hosts; find . -name obsolete; } >db.loaded
"#;

const FILES_AT_FIRST: &str = "rm -rf /srv/site /var/lib/enlist; mkdir /srv/site; cd /srv/site
    echo port 80 >web.conf; echo small >large; echo size 1 >db.conf; ln -s db.conf link
    echo localhost >hosts; echo old >obsolete";

/// For each path, its mode and owners, and its content or target.
type Tree = BTreeMap<String, (String, String)>;

fn tree(lab: &Lab, host: &str) -> Tree {
    fn add(tree: &mut Tree, folder: &Path, prefix: &str) {
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let (path, name) = (entry.path(), format!("{prefix}/{}", entry.file_name().display()));
            let Ok(about) = entry.metadata() else { continue };
            let content = match (std::fs::read_link(&path), std::fs::read(&path)) {
                (Ok(target), _) => target.display().to_string(),
                _ if about.is_dir() => String::new(),
                (_, Ok(bytes)) if bytes.len() < 200 => String::from_utf8_lossy(&bytes).into(),
                (_, Ok(bytes)) => format!("{} bytes, {}", bytes.len(), checksum(&bytes)),
                // An action that still runs has just taken it away.
                (_, Err(_)) => continue,
            };
            if about.is_dir() {
                add(tree, &path, &name);
            }
            let attributes = format!("{:o} {}:{}", about.mode(), about.uid(), about.gid());
            tree.insert(name, (attributes, content));
        }
    }
    let mut tree = Tree::new();
    add(&mut tree, &on_disk(lab, host, "/srv/site"), "");
    tree
}

fn checksum(bytes: &[u8]) -> u64 {
    std::hash::BuildHasher::hash_one(
        &std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new(),
        bytes,
    )
}

#[test]
fn in_file_changes_tear_no_file_and_lose_no_restart() {
    const SHELLS: [&str; 3] = ["dash", "bash", "busybox"];
    let lab = Lab::light(&["calm", "dash", "bash", "busybox"]);
    lab.on("bash", "ln -sf bash /bin/sh");
    lab.on("busybox", "ln -sf busybox /bin/sh");
    lab.write("site.yml", FILE_CHANGES);
    lab.write("large", "0123456789abcde\n".repeat(3 << 15));
    let progress = |host| [on_disk(&lab, host, JOURNAL), lab.path("stderr")];
    let start = |host| Running::start(&lab, &format!("{APPLY} -l {host}"));

    lab.on("calm", FILES_AT_FIRST);
    let old = tree(&lab, "calm");
    start("calm").ends().succeeds();
    let (new, total) = (tree(&lab, "calm"), count_lines(&progress("calm")));

    repeat("file changes", shares()[0], |seed| {
        let host = SHELLS[seed as usize % SHELLS.len()];
        lab.on(host, FILES_AT_FIRST);
        let hit = start(host).kill_within(&progress(host), total, seed);
        let mut rerun = start(host);
        let now = tree(&lab, host);
        for path in ["/web.conf", "/large", "/db.conf", "/hosts", "/web/conf.d/one"] {
            let content = |tree: &Tree| tree.get(path).map(|(_, content)| content.clone());
            assert!([&old, &new].map(content).contains(&content(&now)), "{path} is torn: {now:?}");
        }
        let rerun = rerun.ends().succeeds();
        assert_nothing_is_left(&lab, host);
        assert_eq!(tree(&lab, host), new, "{rerun}");
        hit
    });
}

const PACKAGE_INSTALLS: &str = r#"
- hosts: all
  gather_facts: false
  tasks:
    - {apt: {name: [tree, conntrack]}, notify: note}
    - {apt: {name: hello, hold: true}, notify: note}
  handlers:
    - {name: note, shell: ls /usr/bin/tree /usr/bin/hello >/srv/noted}
"#;

#[test]
fn in_package_installs_leave_dpkg_whole() {
    const LOG: &str = "/var/log/dpkg.log";
    let lab = Lab::light(&["calm", "h"]);
    lab.write("site.yml", PACKAGE_INSTALLS);
    let reset = format!(
        "dpkg --purge --force-hold tree conntrack hello 2>&1; rm -rf /var/lib/enlist /srv/noted {LOG}"
    );
    let state = r#"dpkg --audit; ls /var/lib/dpkg/updates; dpkg --verify tree conntrack hello | grep -v /usr/share/ || true
        dpkg-query -W -f '${Package} ${Version} ${Status}\n'; apt-mark showauto; cat /srv/noted
        grep -o '"came":"[^"][^"]*"' /var/lib/enlist/journal"#;
    let progress = |host| [on_disk(&lab, host, JOURNAL), on_disk(&lab, host, LOG)];
    let start = |host| Running::start(&lab, &format!("{APPLY} -l {host}"));

    lab.on("calm", &reset);
    start("calm").ends().succeeds();
    let (wanted, total) = (lab.on("calm", state), count_lines(&progress("calm")));

    repeat("package installs", shares()[1], |seed| {
        lab.on("h", &reset);
        let hit = start("h").kill_within(&progress("h"), total, seed);
        let rerun = start("h").ends().succeeds();
        assert_nothing_is_left(&lab, "h");
        assert_eq!(lab.on("h", state), wanted, "{rerun}");
        hit
    });
}

mod slow {
    use super::*;
    use crate::faults::cluster::{assert_tokens_expire_soon, node_state};
    use crate::scaleup::SCALE_UP;

    #[test]
    fn in_the_join_leave_a_ready_node_and_no_lasting_token() {
        let lab = Lab::cluster(&["calm"]);
        lab.enlist(SCALE_UP).succeeds();
        let wanted = node_state(&lab, "calm");

        repeat("the join", shares()[2], |seed| {
            let host = &format!("node{seed}");
            lab.control("full", &[host]);
            lab.cluster_inventory(&format!("[nodes.hosts.calm]\n[new_nodes.hosts.{host}]"));
            // The kubelet has signed in, kubeadm is at work, or the token is being made.
            let (file, sign) = [
                ("/etc/kubernetes/kubelet.conf", ""),
                ("/etc/kubernetes/pki/ca.crt", ""),
                (JOURNAL, "kubeadm_join"),
            ][seed as usize % 3];
            let file = on_disk(&lab, host, file);
            let mut run = Running::start(&lab, SCALE_UP);
            while !run.has_ended()
                && !std::fs::read_to_string(&file).is_ok_and(|text| text.contains(sign))
            {
                std::thread::sleep(Duration::from_millis(10));
            }
            std::thread::sleep(Duration::from_millis(Rng::with_seed(seed).u64(..200)));
            assert!(run.kill(), "{}", run.ends());
            assert_tokens_expire_soon(&lab);

            let before = lab.join_tokens();
            let rerun = lab.enlist(SCALE_UP).succeeds();
            // The killed run's request for a token may have been on its way.
            assert!(lab.join_tokens().lines().count() <= before.lines().count() + 1);
            assert_tokens_expire_soon(&lab);
            assert_nothing_is_left(&lab, host);
            assert_eq!(node_state(&lab, host), wanted, "{rerun}");
            lab.enlist(SCALE_UP).succeeds().counts(host, "changed=0");
            true
        });
    }
}
