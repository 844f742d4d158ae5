//! A Service with two replicas and a budget, and a client that asks it ten times a second.

use std::fs::{File, OpenOptions};
use std::process::Child;

use serde_json::json;

use crate::support::Lab;

const PORT: u16 = 30080;
const POLLS_A_SECOND: usize = 10;

pub fn start_service(lab: &Lab) {
    let serve = "httpd -f -p 8080 -h /etc";
    lab.workload("Deployment", "shop", serve, json!({}));
    let probe = json!({ "tcpSocket": { "port": 8080 }, "periodSeconds": 1 });
    let pod = json!({ "containers": [{ "name": "shop", "readinessProbe": probe }] });
    let patch = json!({ "spec": { "replicas": 2, "template": { "spec": pod } } });
    lab.kubectl(&format!("patch deployment shop -p '{patch}'"));
    lab.kubectl(&format!("create service nodeport shop --tcp 80:8080 --node-port {PORT}"));
    lab.kubectl("create pdb shop --selector app=shop --min-available 1");
    lab.kubectl("rollout status deployment/shop");
}

/// The polls go in turn to each node's port, as from a balancer that checks nothing.
pub struct Poller<'a> {
    lab: &'a Lab,
    start: jiff::Timestamp,
    clients: Vec<Child>,
    log: std::path::PathBuf,
}

impl<'a> Poller<'a> {
    pub fn start(lab: &'a Lab, nodes: &[&str]) -> Self {
        let log = lab.path("polls");
        File::create(&log).unwrap();
        let rate = POLLS_A_SECOND / nodes.len();
        let client = |node: &&str| {
            let mut curl = lab.controller("curl");
            curl.args(["-s", "--noproxy", "*", "--rate", &format!("{rate}/s")]);
            curl.args(["--max-time", &format!("{}", 0.95 / rate as f64), "-o", "/dev/null"]);
            curl.args(["-w", "%{stderr}%{http_code} %{exitcode}\n"]);
            curl.arg(format!("http://{}:{PORT}/hostname?[1-1000000]", lab.address(node)));
            curl.stderr(OpenOptions::new().append(true).open(&log).unwrap()).spawn().unwrap()
        };
        let clients = nodes.iter().map(client).collect();
        Self { lab, start: jiff::Timestamp::now(), clients, log }
    }

    /// Checks that no two seconds' worth of polls in a row went unanswered.
    #[track_caller]
    pub fn saw_no_outage(self, during: &str) {
        let log = std::fs::read_to_string(&self.log).unwrap();
        let polls = Vec::from_iter(log.lines().map(|status| status.starts_with("200")));
        let gaps = Vec::from_iter(polls.split(|is_answered| *is_answered).map(<[bool]>::len));
        let (lost, longest) = (gaps.iter().sum::<usize>(), *gaps.iter().max().unwrap());
        eprintln!(
            "During {during}, {lost} of {} polls went unanswered, and at most {longest} in a row.",
            polls.len()
        );
        assert!(polls.len() > 100);
        let limit = 2 * POLLS_A_SECOND;
        if let Some(at) = polls.windows(limit).position(|polls| !polls.contains(&true)) {
            // curl's status 7 means that the Service had no endpoint, and 28 that nothing answered in time.
            let replies = Vec::from_iter(log.lines().skip(at).take(longest)).join(", ");
            let columns = "T:.lastTimestamp,OF:.involvedObject.name,WHY:.reason,WHAT:.message";
            let events =
                format!("get events -A --sort-by .lastTimestamp -o custom-columns={columns}");
            let (events, seconds) = (self.lab.kubectl(&events), at / POLLS_A_SECOND);
            panic!("An outage began about {seconds} s after {}: {replies}\n{events}", self.start);
        }
    }
}

impl Drop for Poller<'_> {
    fn drop(&mut self) {
        for client in &mut self.clients {
            let _ = client.kill().and_then(|()| client.wait());
        }
    }
}
