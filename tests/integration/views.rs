//! The views of a run: Markdown, the page, the graph, the timeline, and JSON against its schema.

mod browser;
mod graph;
mod markdown;
mod page;
mod samples;

use serde_json::{Value, json};

use crate::support::{Lab, Ran};

/// The published schema allows fields that it does not know. This does not, so that none is missed.
#[track_caller]
pub fn assert_fits_the_schema(ran: &Ran) {
    fn close(schema: &mut Value) {
        match schema {
            Value::Array(items) => items.iter_mut().for_each(close),
            Value::Object(map) => {
                map.values_mut().for_each(close);
                if map.contains_key("properties") {
                    map.insert("additionalProperties".into(), false.into());
                }
            }
            _ => {}
        }
    }
    let mut schema =
        serde_json::from_str(include_str!("../../schemas/report.schema.json")).unwrap();
    close(&mut schema);
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource("urn:report", schema).unwrap();
    let index = compiler.compile("urn:report", &mut schemas).unwrap();
    let mut report = ran.json();
    schemas.validate(&report, index).unwrap_or_else(|error| panic!("{error:#}"));
    report["stats"] = json!({ "a": { "ok": "1" } });
    assert!(schemas.validate(&report, index).is_err());
}

#[test]
fn real_runs_fit_the_schema_and_a_log_shows_the_path_across_hosts() {
    let lab = Lab::light(&["a", "b"]);
    lab.on("a", "echo old >/old");
    lab.write(
        "site.yml",
        r#"
- hosts: a
  gather_facts: false
  tasks:
    - {name: Write, copy: {dest: /greeting, content: "hello\n"}, notify: Note}
    - {name: Drop, file: {path: /old, state: absent}}
    - {name: Open, id: open, command: sleep 0.3}
  handlers:
    - {name: Note, debug: {msg: noted}}
- hosts: b
  needs: [open]
  gather_facts: false
  tasks:
    - {name: Use, command: "sleep {{ item }}", loop: ["0.5", "0.5"]}
    - {name: Break, command: "false"}
"#,
    );
    for (command, status) in [
        ("validate site.yml", 0),
        ("plan site.yml --offline", 0),
        ("plan site.yml --out site.plan", 0),
        ("plan missing.yml", 2),
        ("apply site.yml --yes --log run.jsonl", 1),
    ] {
        assert_fits_the_schema(&lab.enlist(&format!("{command} --format json")).exits(status));
    }
    let plan = lab.offline("show site.plan --format markdown").succeeds();
    plan.says("> - **removal** on `a`").says("\n+hello\n").says("`Plan ").never_says("Timeline");

    let shown = lab.offline("show run.jsonl -v").succeeds().says("Each change and its duration");
    let path = shown.stdout.split("Critical path").nth(1).unwrap().lines();
    let path: Vec<_> = path
        .filter(|it| it.contains('█') && !it.contains("Handler"))
        .filter_map(|it| it.rsplit("  ").next())
        .collect();
    assert_eq!(path, ["Write (a)", "Drop (a)", "Open (a)", "Use (b)", "Break (b)"]);
    for format in ["markdown", "html"] {
        lab.offline(&format!("show run.jsonl --format {format}"))
            .says("Critical path")
            .says("Run ");
    }
}
