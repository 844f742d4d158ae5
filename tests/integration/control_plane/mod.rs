//! Adding, removing and replacing control-plane hosts, and replacing workers.

mod slow;
mod writer;

use crate::support::Project;

#[test]
fn offline_hosts_of_the_wrong_role_are_refused() {
    let project = Project::new();
    project.write(
        "hosts.toml",
        "[control_plane]\nhosts = ['cp1', 'cp2']\n[nodes]\nhosts = ['n1', 'n2']
[new_nodes.hosts.n3]\n[new_control_plane.hosts.cp3]\n",
    );
    for (command, why) in [
        ("remove cp1", "pass --control-plane"),
        ("remove cp1 cp2 --control-plane", "one"),
        ("replace n1 n2", "n2 is not a new host"),
        ("replace n1 n1", "would both be called n1"),
        ("replace cp1 n3", "list the new host in `new_control_plane`"),
    ] {
        project.offline(&format!("{command} -i hosts.toml --yes")).exits(2).says(why);
    }
}
