//! Secrets that a case plants on the host and on the controller, and the tasks that come near them.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::paths::{ALL, CASES, Dice, FILES, Rng, root};

/// Each secret starts with the word for where it is planted, and then has a number.
pub const IN_A_VARIABLE: &str = "Zvariable";
pub const ON_THE_CONTROLLER: &str = "Zcontroller";
pub const IN_A_SETTING: &str = "Zsetting";
pub const IN_A_PRIVATE_FOLDER: &str = "Zfolder";
/// Nothing marks it. It stands beside an edit, which only the terminal may show.
pub const BESIDE_AN_EDIT: &str = "Zcontext";
/// A task deletes its file, and the host must keep no copy.
pub const DELETED: &str = "Zdeleted";

pub const ENVIRONMENT: (&str, &str) = ("DEPLOY", "Zcontroller-of-the-environment");

const NAMES: &[&str] = &[
    "db_password",
    "adminPassword",
    "PGPASSWORD",
    "db_passwords",
    "registry_credentials",
    "apiToken",
    "client_secret",
];
const SETTINGS: &[&str] =
    &["AWS_SECRET_ACCESS_KEY=", "secret: ", "password   = ", "run --password ", "token="];
const NEIGHBOURS: &[&str] = &["db:5432:app:app:", "\"auth\": ", "machine db login app account "];

pub struct Planted {
    /// Runs on the host, after the play's folder is filled.
    pub script: String,
    pub variables: Map<String, Value>,
    pub tasks: Vec<Value>,
}

/// The folder beside a play's own, where no random task goes.
pub fn side(play: usize) -> String {
    format!("{CASES}/{play}/side")
}

/// `outside` is a folder on the controller that is no part of the project.
pub fn random(dice: &mut Rng, play: usize, outside: &Path) -> Planted {
    let (root, side, number) = (root(play), side(play), dice.u64(..));
    let secret = |place: &str| format!("{place}{number:016x}");
    let mut script = format!(
        "mkdir -p {side}/closed; chmod 700 {side}/closed; cd {side}
         printf 'k=1\\n%s\\nk=2\\n' '{}{}' >beside
         echo {} >closed/open; echo {} >key\n",
        dice.pick(NEIGHBOURS),
        secret(BESIDE_AN_EDIT),
        secret(IN_A_PRIVATE_FOLDER),
        secret(DELETED),
    );
    for _ in 0..2 {
        let (path, setting) = (dice.path(&root, ALL), dice.pick(SETTINGS));
        let line = format!("{setting}{}", secret(IN_A_SETTING));
        script += &format!("[ ! -f {path} ] || printf '\\n%s\\n' '{line}' >>{path}\n");
    }

    let name = format!("p{play}_{}", dice.pick(NAMES));
    let (value, reference) = match dice.u32(..3) {
        0 => (json!(secret(IN_A_VARIABLE)), name.clone()),
        1 => (json!({ "app": secret(IN_A_VARIABLE) }), format!("{name}.app")),
        _ => (json!([secret(IN_A_VARIABLE)]), format!("{name} | first")),
    };
    let file = outside.join(format!("file{play}"));
    std::fs::write(&file, secret(ON_THE_CONTROLLER)).unwrap();
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o600)).unwrap();
    let file = file.to_str().unwrap();
    let lookup = format!("lookup('file', '{file}')");
    let read = dice.pick(&[&*reference, &reference, &lookup, "lookup('env', 'DEPLOY')"]);
    let text = format!("x {{{{ {read} }}}}");
    let (made, beside, closed) =
        (format!("{side}/made"), format!("{side}/beside"), format!("{side}/closed/open"));
    let all = [
        json!({ "copy": { "content": text, "dest": made } }),
        json!({ "copy": { "src": file, "dest": format!("{side}/copied") } }),
        json!({ "lineinfile": { "line": text, "path": dice.path(&root, FILES), "create": true } }),
        json!({ "debug": { "msg": text } }),
        json!({ "lineinfile": { "line": "k=3", "regexp": "^k=", "path": beside } }),
        json!({ "blockinfile": { "block": "more", "path": beside } }),
        json!({ "copy": { "src": beside, "dest": format!("{side}/again"), "remote_src": true } }),
        json!({ "copy": { "content": "other", "dest": closed } }),
        json!({ "file": { "state": "absent", "path": format!("{side}/key") } }),
    ];
    let tasks = all.into_iter().filter(|_| dice.percent(60)).collect();
    Planted { script, variables: Map::from_iter([(name, value)]), tasks }
}
