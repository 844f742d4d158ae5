//! Whatever a host answers, a module comes to a decision or to an error. No script is run here.

use std::cell::RefCell;
use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

use super::testing::TestHost;
use super::{Resource, Work};
use crate::fuzz::{Edits, check, edits, host_samples};
use crate::host::{Halt, Probe, Round, State, View, requests};
use crate::remote::{Identity, Reply};
use crate::step::StepId;

const TASKS: &[&str] = &[
    "package: {name: [curl, 'kubelet>=1.30', agent, old]}",
    "apt: {deb: /etc/app.ini}",
    "service: {name: kubelet, state: restarted, enabled: true}",
    "user: {name: ann, groups: [ann], shell: /bin/sh}",
    "authorized_key: {user: ann, key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA new}",
    "resolver: {nameservers: [192.0.2.54], search: [c.test]}",
    "swap: {state: disabled}",
    "mount: {path: /srv/a b, src: /dev/sdb1, fstype: xfs, opts: ro, state: mounted}",
    "selinux: {state: permissive, policy: targeted}",
    "seboolean: {name: virt_use_nfs, state: true, persistent: true}",
    "modprobe: {name: overlay}",
    "sysctl: {name: net.ipv4.ip_forward, value: '1'}",
    "ini_file: {path: /etc/app.ini, section: main, option: name, value: new}",
    "blockinfile: {path: /etc/app.ini, block: new}",
    "lineinfile: {path: /etc/app.ini, regexp: '^name', line: name=2}",
    "yum_repository: {name: extra, description: New, baseurl: 'https://b.test'}",
    "config_merge: {path: /etc/containerd/config.toml, settings: {version: 3, plugins: {a: {b: 1}}}}",
    "file: {path: /etc, state: directory, mode: 'u+X,go-w', recurse: true}",
    "copy: {dest: /etc/app.ini, content: new}",
    "stat: {path: /etc/link}",
    "runtime_info: {}",
    "container_images: {runtime: docker, pull: ['registry.test/a:1']}",
    "container_images: {runtime: containerd, pull: ['registry.test/b:1']}",
    "kube_cluster: {}",
    "kube_compare: {runtime: containerd}",
    "kube_preflight: {name: n1, machine_id: 99ff, addresses: [192.0.2.9]}",
    "kube_node: {name: n1, labels: {c: d}}",
    "kube_node: {name: n1, state: ready}",
    "find: {paths: /etc, recurse: true, follow: true, age: 1d, contains: name}",
    "timezone: {name: UTC, hwclock: local}",
    "pam_limits: {domain: ann, limit_type: soft, limit_item: core, value: '0', dest: /etc/app.ini}",
    "cron: {name: a, job: b}",
    "getent: {database: passwd}",
    "package_facts: {}",
    "service_facts: {}",
    "debconf: {name: a, question: a/b, vtype: string, value: c}",
    "apt: {upgrade: dist, autoremove: true}",
    "apt_key: {id: 12AB34CD, state: absent}",
    "pip: {name: 'a>=1'}",
    "git: {repo: /srv/a, dest: /srv/b}",
    "ufw: {rule: deny, port: '1', insert: 1, state: enabled}",
    "undo: {part: files}",
    "undo: {part: firewall}",
];

struct Host {
    files: Vec<(&'static str, String)>,
    queries: Vec<(&'static str, String)>,
    asked: RefCell<BTreeSet<&'static str>>,
}

impl Host {
    fn new() -> Self {
        let mut queries = host_samples("query");
        let journal = include_str!("../../tests/formats/journal-1.jsonl");
        queries.push(("enlist/journal", journal.into()));
        Self { files: host_samples("file"), queries, asked: RefCell::default() }
    }

    fn answer(&self, probe: &Probe, script: &str) -> String {
        let noted = |found: Option<&(&'static str, String)>| {
            self.asked.borrow_mut().extend(found.map(|(name, _)| *name));
            found.map(|(_, text)| text.clone()).unwrap_or_default()
        };
        match probe {
            Probe::Entry(path) => {
                let stat = |mode| format!("S|{mode}|0|0|9|1|2|1|3|4|5|root|root|{path}\n");
                let inside = format!("{}/", path.as_str().trim_end_matches('/'));
                match path.as_str() {
                    "/etc/link" => stat("a1ff") + "L|/etc/link\nTARGETS\n../etc/./app.ini\n",
                    path if self.files.iter().any(|(name, _)| *name == path) => stat("81a4"),
                    _ if self.files.iter().any(|(name, _)| name.starts_with(&inside)) => {
                        stat("41ed")
                    }
                    _ => String::new(),
                }
            }
            Probe::Digest(path) => format!("{}  {path}\n", "0f".repeat(32)),
            Probe::Names(_) => "app.ini/link/selinux/".into(),
            Probe::Content(path) => noted(self.files.iter().find(|(it, _)| *it == path.as_str())),
            _ => noted(self.queries.iter().find(|(part, _)| script.contains(part))),
        }
    }

    /// Each of `faults` spoils the answers whose number, of sixteen, it names.
    fn decide(&self, resource: &dyn Resource, faults: &[(usize, Edits, i32)]) -> TestCaseResult {
        let identity = Identity { home: "/root".into(), umask: 0o22, ..Identity::default() };
        let (mut state, mut numbers) = (State::new(identity), (0..16).cycle());
        for _ in 0..100 {
            let view = View::new(&state, Round { planning: true, ..Round::default() });
            let actions = match resource.decide(&view) {
                Ok(decision) => decision.actions,
                Err(Halt::Unobserved) => {
                    let wanted = view.into_wanted();
                    prop_assert!(!wanted.is_empty(), "it halts without asking for anything");
                    for (probe, number) in wanted.into_iter().zip(&mut numbers) {
                        let request = requests([probe.clone()].into()).remove(0);
                        let sample = self.answer(&probe, request.script.as_str());
                        let mut reply = Reply::success(sample.clone());
                        for (_, edits, status) in faults.iter().filter(|it| it.0 == number) {
                            reply.stdout = edits.apply(&reply.stdout, sample.as_bytes());
                            reply.status = *status;
                        }
                        reply.stderr.extend(reply.stdout.iter().filter(|_| reply.status != 0));
                        let answers = (request.parse)(reply);
                        prop_assert!(matches!(&answers[..], [(answered, _)] if *answered == probe));
                        answers.into_iter().for_each(|(probe, seen)| state.observe(probe, seen));
                    }
                    continue;
                }
                Err(_) => Vec::new(),
            };
            for action in &actions {
                action.script();
                prop_assert!(!action.describe().is_empty());
                state.plan(action, StepId(0));
            }
            return Ok(());
        }
        Err(TestCaseError::fail("it never stops asking"))
    }
}

fn built(maker: &TestHost, task: &str) -> Box<dyn Resource> {
    match maker.build(task) {
        Ok(Work::Resource(resource)) => resource,
        Ok(_) => panic!("{task} asks no host"),
        Err(error) => panic!("{task}: {error:?}"),
    }
}

#[test]
fn any_answer_ends_in_a_decision_or_an_error() {
    let (maker, host) = (TestHost::new(), Host::new());
    let resources: Vec<_> = TASKS.iter().map(|task| built(&maker, task)).collect();
    resources.iter().for_each(|resource| host.decide(&**resource, &[]).unwrap());
    let names = host.files.iter().chain(&host.queries).map(|(name, _)| *name);
    let unasked: Vec<_> = names.filter(|name| !host.asked.borrow().contains(name)).collect();
    assert!(unasked.is_empty(), "no task comes to ask for {unasked:?}");

    let status = prop_oneof![9 => Just(0), 1 => prop::sample::select(vec![1, 2, 124, 127])];
    let faults = prop::collection::vec((0..16_usize, edits(), status), 1..10);
    check(1000, (0..TASKS.len(), faults), |(task, faults)| host.decide(&*resources[task], &faults));
}
