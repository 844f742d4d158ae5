//! A client that keeps writing ConfigMaps through the cluster's endpoint, and retries until each is
//! acknowledged.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{Lab, Ran};

const URL: &str = "https://198.18.0.2:6443/api/v1/namespaces/default/configmaps";

pub struct Written {
    pub names: Vec<String>,
    /// This is the longest time from a write's first try to its acknowledgement.
    pub longest_wait: Duration,
}

struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Writes for as long as `work` takes.
pub fn during(lab: &Lab, work: impl FnOnce()) -> Written {
    let parts = "certificate-authority\\|client-certificate\\|client-key";
    let extract = format!(
        "sed -n 's/^ *\\({parts}\\)-data: //p' /etc/kubernetes/admin.conf | tac | while read -r part; do echo $part | base64 -d; done"
    );
    lab.write("client.pem", lab.on("cp1", &extract));
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| write(lab, &is_over));
        let stop = StopOnDrop(&is_over);
        work();
        drop(stop);
        writer.join().unwrap()
    })
}

fn write(lab: &Lab, is_over: &AtomicBool) -> Written {
    let mut written = Written { names: Vec::new(), longest_wait: Duration::ZERO };
    let mut first_try = Instant::now();
    while !is_over.load(Ordering::Relaxed) {
        let name = format!("write-{}", written.names.len());
        let mut curl = lab.controller("curl");
        curl.args("-s -o /dev/null -w %{http_code} --noproxy * --max-time 3".split(' '));
        curl.args(["--cacert", "client.pem", "--cert", "client.pem", URL, "--json"]);
        let status = Ran::of(curl.arg(json!({ "metadata": { "name": name } }).to_string())).stdout;
        // A conflict means that an earlier try was stored, and only its reply was lost.
        let is_stored = status == "201" || status == "409";
        if is_stored {
            written.longest_wait = written.longest_wait.max(first_try.elapsed());
            written.names.push(name);
        }
        std::thread::sleep(Duration::from_millis(if is_stored { 500 } else { 100 }));
        if is_stored {
            first_try = Instant::now();
        }
    }
    written
}
