//! Real Chromium, driven over the DevTools protocol on a pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::{Project, wait_until};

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
        browser.resize(1280, 800);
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
        let mut reply = self.send(method, params);
        assert!(reply["error"].is_null(), "{reply}");
        reply["result"].take()
    }

    fn send(&mut self, method: &str, params: Value) -> Value {
        let mut message = json!({ "id": 1, "method": method, "params": params });
        self.session.iter().for_each(|session| message["sessionId"] = session.clone());
        write!(self.chromium.stdin.as_ref().unwrap(), "{message}\0").unwrap();
        loop {
            let reply = self.next();
            if reply["id"] == 1 {
                return reply;
            }
            self.events.push(reply);
        }
    }

    pub fn open(&mut self, page: &str) {
        self.project.write("page.html", page);
        let url = format!("file://{}", self.project.path("page.html").display());
        self.events.clear();
        self.load("Page.navigate", json!({ "url": url }));
    }

    pub fn reload(&mut self) {
        self.load("Page.reload", json!({}));
    }

    /// Opens another page, as if the reader had typed its address.
    pub fn leave(&mut self) {
        self.load("Page.navigate", json!({ "url": "about:blank" }));
    }

    fn load(&mut self, method: &str, params: Value) {
        self.value("window.isOld = true");
        self.call(method, params);
        self.wait_for("!window.isOld && document.readyState == 'complete'");
    }

    /// Presses Back, and returns when the page has handled it.
    pub fn back(&mut self) {
        let history = self.call("Page.getNavigationHistory", json!({}));
        let entry = &history["entries"][history["currentIndex"].as_u64().unwrap() as usize - 1];
        self.call("Page.navigateToHistoryEntry", json!({ "entryId": entry["id"] }));
        self.wait_for(&format!(
            "location.href == {} && document.readyState == 'complete'",
            entry["url"]
        ));
        let frame = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))";
        self.call("Runtime.evaluate", json!({ "expression": frame, "awaitPromise": true }));
    }

    fn wait_for(&mut self, condition: &str) {
        let params = json!({ "expression": condition });
        // A question is answered with an error while one page gives way to the next.
        wait_until(condition, || {
            self.send("Runtime.evaluate", params.clone())["result"]["result"]["value"] == true
        });
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let size =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    /// Turns off the page's own scripts. `value` still works.
    pub fn disable_scripts(&mut self) {
        self.call("Emulation.setScriptExecutionDisabled", json!({ "value": true }));
    }

    pub fn value(&mut self, expression: &str) -> Value {
        let params = json!({ "expression": expression, "returnByValue": true });
        let mut reply = self.call("Runtime.evaluate", params);
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].take()
    }

    /// Returns the text of each element that is displayed, on the screen or off it.
    pub fn visible(&mut self, selector: &str) -> Vec<String> {
        let script = format!(
            "[...document.querySelectorAll({selector:?})].filter(it => it.checkVisibility()).map(it => (it.innerText ?? it.textContent).trim())"
        );
        serde_json::from_value(self.value(&script)).unwrap()
    }

    /// Returns the text of each element that is on the screen, with nothing in front of it.
    pub fn on_screen(&mut self, selector: &str) -> Vec<String> {
        let script = format!(
            "[...document.querySelectorAll({selector:?})].filter(it => {{
                const box = it.getClientRects()[0];
                return box && it.contains(document.elementFromPoint(box.x + 3, box.y + box.height / 2));
            }}).map(it => (it.innerText ?? it.textContent).trim())"
        );
        serde_json::from_value(self.value(&script)).unwrap()
    }

    pub fn click(&mut self, selector: &str) {
        self.click_at(selector, 0.5, 0.5);
    }

    /// Scrolls to an element, and clicks the mouse at these fractions of its width and height.
    pub fn click_at(&mut self, selector: &str, across: f64, down: f64) {
        let point = self.value(&format!(
            "{{ const it = document.querySelector({selector:?});
               it.scrollIntoView({{ block: 'nearest', inline: 'nearest' }});
               const box = it.getClientRects()[0];
               [box.x + box.width * {across}, box.y + box.height * {down}] }}"
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let (x, y) = (&point[0], &point[1]);
            let event = json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    pub fn press(&mut self, key: &str) {
        let (text, code) = match key {
            "Tab" => ("", 9),
            "Enter" => ("\r", 13),
            "Escape" => ("", 27),
            _ if key.len() == 1 => (key, 0),
            _ => ("", 0),
        };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({ "type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code });
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    pub fn type_text(&mut self, text: &str) {
        text.split_inclusive(|_| true).for_each(|key| self.press(key));
    }

    /// Returns each request for another file, each exception, and each breach of the page's policy.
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
