//! The facts that a site keeps on its hosts, in files and programs that end in `.fact`.

use serde_json::{Value, json};

use super::{Collector, known};
use crate::remote::Script;
use crate::remote::sections::{self, Sections};
use crate::sh;
use crate::source::ini;

pub const DEFAULT_PATH: &str = "/etc/ansible/facts.d";

/// Returns what goes ahead of the collector's script to make it read another folder.
pub fn reading(folder: &str) -> Script {
    sh!("enlist_facts=", folder, "\n")
}

pub const LOCAL: Collector = Collector {
    name: "local",
    facts: &["local"],
    script: || {
        sh!(
            sections::prelude(),
            r#"for file in "${enlist_facts:-"#,
            DEFAULT_PATH,
            r#"}"/*.fact; do
  if [ ! -f "$file" ]; then continue
  elif [ ! -x "$file" ]; then show "$file"
  elif output=$("$file" 2>/dev/null); then section "$file"; printf '%s\n' "$output"
  else status=$?; section "$file"; echo "the program ended with status $status"; fi
done"#
        )
    },
    parse: |reply, _| {
        let text = reply.text();
        let mut files: Vec<_> = Sections::new(&text).all().collect();
        files.sort_unstable();
        let fact = |(path, text): (&str, &str)| {
            let name = path.rsplit('/').next().unwrap_or(path).replace(".fact", "");
            let value = serde_json::from_str(text)
                .ok()
                .or_else(|| ini::parse(text, false, false).map(Value::from));
            (name, value.unwrap_or_else(|| format!("error loading {path} as JSON or INI").into()))
        };
        known(json!({ "local": files.into_iter().map(fact).collect::<Value>() }))
    },
};
