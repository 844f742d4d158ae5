//! Secrets that are known by a name, in whatever spelling and whatever is made of them.

use super::FORMATS;
use crate::support::{Project, play};

#[test]
fn a_named_secret_is_never_shown_and_an_ordinary_value_is() {
    let project = Project::new();
    project.write(
        "inventory.toml",
        r#"[all.hosts.a]
db_password = { app = "sesame-map" }
adminPassword = "sesame-camel"
PGPASSWORD = "sesame-capitals"
db_passwords = ["sesame-plural"]
registry_credentials = [{ login = "sesame-nested" }]
app = { name = "shop", clientSecret = "sesame-inside", db = { passwords = { a = "sesame-deep" } } }
door = { pass = "zq7" }
feed = "https://feed.test/?accessToken=sesame-query"
bypass = "shown-bypass"
passthrough = "shown-passthrough"
token_ttl = "shown-ttl"
password_file = "shown-file"
"#,
    );
    let expressions = [
        "db_password",
        "db_password.app | reverse",
        "adminPassword",
        "PGPASSWORD",
        "db_passwords",
        "registry_credentials",
        "app",
        "app | to_json | reverse",
        "(app | to_json)[20:44]",
        "app.values() | list | string | replace('-', ' ')",
        "lookup('vars', 'app') | string | reverse",
        "hostvars.a.feed | reverse",
        "feed.split('-')",
        "door",
        "feed ~ app.name",
        "[bypass, passthrough, token_ttl, password_file]",
    ];
    let tasks = expressions.map(|it| format!("  - debug: {{msg: \"{{{{ {it} }}}}\"}}\n")).concat();
    project.write("site.yml", play(&tasks));
    for format in FORMATS {
        let plan = format!("plan site.yml -i inventory.toml --offline -vvv --format {format}");
        let mut ran = project.offline(&plan).succeeds();
        for secret in ["sesam", "emases", "zq7"] {
            ran = ran.never_says(secret);
        }
        for shown in ["bypass", "passthrough", "ttl", "file"] {
            ran = ran.says(&format!("shown-{shown}"));
        }
        ran.says("https://feed.test/?accessToken=(secret)").says("shop");
    }
    let explained = project.offline("inventory -i inventory.toml --host a --explain app");
    explained.succeeds().says("shop").never_says("sesame");
}
