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
pub struct Poller {
    clients: Vec<Child>,
    log: std::path::PathBuf,
}

impl Poller {
    pub fn start(lab: &Lab, nodes: &[&str]) -> Self {
        let log = lab.path("polls");
        File::create(&log).unwrap();
        let rate = POLLS_A_SECOND / nodes.len();
        let client = |node: &&str| {
            let mut curl = lab.controller("curl");
            curl.args(["-s", "--noproxy", "*", "--rate", &format!("{rate}/s")]);
            curl.args(["--max-time", &format!("{}", 0.95 / rate as f64), "-o", "/dev/null"]);
            curl.args(["-w", "%{stderr}%{http_code}\n"]);
            curl.arg(format!("http://{}:{PORT}/hostname?[1-1000000]", lab.address(node)));
            curl.stderr(OpenOptions::new().append(true).open(&log).unwrap()).spawn().unwrap()
        };
        let clients = nodes.iter().map(client).collect();
        Self { clients, log }
    }

    /// Checks that no two seconds' worth of polls in a row went unanswered.
    #[track_caller]
    pub fn saw_no_outage(self, during: &str) {
        let log = std::fs::read_to_string(&self.log).unwrap();
        let polls = Vec::from_iter(log.lines().map(|status| status == "200"));
        let gaps = Vec::from_iter(polls.split(|is_answered| *is_answered).map(<[bool]>::len));
        let (lost, longest) = (gaps.iter().sum::<usize>(), *gaps.iter().max().unwrap());
        eprintln!(
            "During {during}, {lost} of {} polls went unanswered, and at most {longest} in a row.",
            polls.len()
        );
        assert!(polls.len() > 100 && longest < 2 * POLLS_A_SECOND);
    }
}

impl Drop for Poller {
    fn drop(&mut self) {
        for client in &mut self.clients {
            let _ = client.kill().and_then(|()| client.wait());
        }
    }
}
