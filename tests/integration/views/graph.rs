//! `enlist graph`, and the formats that a command does not have.

use std::collections::BTreeSet;

use crate::support::{Project, Ran, play};

const SITE: &str = r#"
- name: Open
  hosts: a
  gather_facts: false
  tasks:
    - {name: 'Port "53" <b> & \N', id: port, debug: , notify: Reload}
  handlers:
    - {name: Reload, debug: }
- name: Join
  hosts: b
  needs: []
  gather_facts: false
  tasks:
    - {name: Left, id: left, debug: , needs: [port]}
    - {name: Right, id: right, debug: , needs: [], tags: [side]}
    - {name: Meet, debug: , needs: [left, right, port]}
"#;

fn project() -> Project {
    let project = Project::new();
    project.write("site.yml", SITE);
    project.write("hosts.toml", "[control_plane.hosts.a]\n[new_nodes.hosts.b]\n[dns.hosts.c]\n");
    project
}

#[test]
fn each_format_has_the_edges_that_no_others_imply() {
    let project = project();
    let graph =
        |flags: &str| project.offline(&format!("graph site.yml -i hosts.toml {flags}")).succeeds();
    assert_eq!(
        graph("").stdout,
        r#"Open (a)
  1. Port "53" <b> & \N
  Handler: Reload
    ← notified by 1. Port "53" <b> & \N

Join (b)
  3. Left
    ⇐ needs 1. Port "53" <b> & \N, on a
    ← from the start of the play
  4. Right
    ← from the start of the play
  5. Meet
    ⇐ needs 3. Left, on b
    ⇐ needs 4. Right, on b

2 plays, 4 tasks, 1 handler.
"#
    );
    graph("--skip-tags side").never_says("Right");
    graph("--format mermaid")
        .says("n1 ==>|needed by| n3")
        .says("#8635; Reload")
        .says("Port #34;53#34; #60;b#62;");
    let svg = graph("--format svg").says("Port &quot;53&quot; &lt;b&gt; &amp; \\N").stdout;
    assert_eq!(svg.matches("class=\"arrow needs\"").count(), 3);

    project.write("graph.dot", graph("--format dot").stdout);
    let drawn = Ran::of(project.command("dot").args(["-Tsvg", "graph.dot"])).succeeds();
    assert_eq!(drawn.stdout.matches("class=\"edge\"").count(), 6);
    drawn.says("Port &quot;53&quot; &lt;b&gt; &amp; \\N");
}

#[test]
fn a_task_that_only_rescues_is_marked() {
    let project = project();
    let block = "  - {block: [{name: Try, debug: }], rescue: [{name: Mend, debug: }], always: [{name: Tidy, debug: }]}";
    project.write("site.yml", play(block));
    project
        .offline("graph site.yml -i hosts.toml")
        .says("  1. Try\n  2. rescue: Mend\n  3. Tidy\n");
}

#[test]
fn no_two_boxes_of_the_scale_up_lie_on_the_same_spot() {
    let svg = project()
        .offline("graph -i hosts.toml --format svg")
        .succeeds()
        .says("kubeadm-join")
        .stdout;
    let spots: Vec<_> =
        svg.split("translate(").skip(1).filter_map(|it| it.split(')').next()).collect();
    assert!(spots.len() > 10 && !svg.contains("NaN"));
    assert_eq!(BTreeSet::from_iter(&spots).len(), spots.len());
}

#[test]
fn a_command_refuses_a_format_that_it_does_not_have() {
    for (command, hint) in [
        ("facts --format html", "formats are text, json\n"),
        ("plan --format dot", "formats are text, json, markdown, html"),
        ("graph --format markdown", "formats are text, json, dot, mermaid, svg"),
    ] {
        let ran = project().offline(&format!("{command} -i missing.toml")).exits(2);
        assert_eq!(ran.says("does not support the format").says(hint).stdout, "");
    }
}
