//! Real Chromium, driven over the DevTools protocol on a pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::Project;

const FLAGS: &str = "--headless --remote-debugging-pipe --user-data-dir=profile --disable-gpu \
    --disable-quic --no-first-run --disable-background-networking --disable-component-update \
    --disable-sync --disable-dev-shm-usage --host-resolver-rules='MAP * ~NOTFOUND'";

pub struct Browser {
    chromium: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    events: Vec<Value>,
    project: Project,
}

impl Browser {
    pub fn start() -> Self {
        let project = Project::new();
        let sandbox = if rustix::process::geteuid().is_root() { "--no-sandbox" } else { "" };
        let line = format!("exec chromium {FLAGS} {sandbox} 3<&0 4>&1 >/dev/null 2>&1");
        let mut command = project.command("sh");
        command.args(["-c", &line]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut chromium = command.spawn().unwrap();
        let replies = BufReader::new(chromium.stdout.take().unwrap());
        let mut browser = Self { chromium, replies, session: None, events: Vec::new(), project };
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": target["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Network", "Runtime", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    fn next(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.replies.read_until(0, &mut bytes).unwrap();
        assert!(
            bytes.pop().is_some(),
            "Chromium has ended; `make test` installs it if it is missing"
        );
        serde_json::from_slice(&bytes).unwrap()
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let mut message = json!({ "id": 1, "method": method, "params": params });
        self.session.iter().for_each(|session| message["sessionId"] = session.clone());
        write!(self.chromium.stdin.as_ref().unwrap(), "{message}\0").unwrap();
        loop {
            let mut reply = self.next();
            if reply["id"] == 1 {
                assert!(reply["error"].is_null(), "{reply}");
                return reply["result"].take();
            }
            self.events.push(reply);
        }
    }

    pub fn open(&mut self, page: &str) {
        self.project.write("page.html", page);
        let url = format!("file://{}", self.project.path("page.html").display());
        self.events.clear();
        self.call("Page.navigate", json!({ "url": url }));
        while self.value("location.protocol + document.readyState") != "file:complete" {}
    }

    pub fn value(&mut self, expression: &str) -> Value {
        let params = json!({ "expression": expression, "returnByValue": true });
        self.call("Runtime.evaluate", params)["result"]["value"].take()
    }

    /// The text of each element that a reader can see.
    pub fn visible(&mut self, selector: &str) -> Vec<String> {
        let script = format!(
            "[...document.querySelectorAll({selector:?})].filter(it => it.checkVisibility()).map(it => it.innerText.trim())"
        );
        serde_json::from_value(self.value(&script)).unwrap()
    }

    pub fn press(&mut self, key: &str) {
        let text = if key.len() == 1 { key } else { "" };
        self.call("Input.dispatchKeyEvent", json!({ "type": "keyDown", "key": key, "text": text }));
    }

    /// Each request but for the page itself, each exception, and each breach of the page's policy.
    pub fn incidents(&self) -> Vec<&Value> {
        let is_incident = |event: &&Value| match event["method"].as_str().unwrap() {
            "Network.requestWillBeSent" => {
                let url = event["params"]["request"]["url"].as_str().unwrap();
                !url.ends_with("/page.html") && url != "data:,"
            }
            method => ["Runtime.exceptionThrown", "Log.entryAdded"].contains(&method),
        };
        self.events.iter().filter(is_incident).collect()
    }
}

impl Drop for Browser {
    /// Chromium ends when its pipe closes, which `wait` does first.
    fn drop(&mut self) {
        let _ = self.chromium.wait();
    }
}
