//! The rare uses of enlist's own modules that it leaves to Ansible.

use crate::modules::Module;
use crate::source::{Entry, Node};

/// A module that reads files on the controller is not here, because Ansible would read and render
/// them itself.
const PARAMETERS: [(&str, &str); 19] = [
    ("apt", "policy_rc_d"),
    ("apt_repository", "codename validate_certs"),
    ("authorized_key", "follow validate_certs"),
    ("dnf", "download_dir download_only install_repoquery installroot list"),
    (
        "get_url",
        "ciphers client_cert client_key decompress http_agent tmp_dest unredirected_headers use_gssapi use_netrc use_proxy",
    ),
    ("group", "force gid_max gid_min local"),
    ("hostname", "use"),
    ("ini_file", "section_has_values"),
    (
        "iptables",
        "fragment gateway gid_owner match_set match_set_flags numeric set_counters set_dscp_mark set_dscp_mark_class tcp_flags",
    ),
    ("mount", "backup opts_no_log"),
    ("replace", "encoding"),
    ("rpm_key", "validate_certs"),
    ("seboolean", "ignore_selinux_state"),
    ("selinux", "update_kernel_param"),
    ("service", "args arguments force pattern runlevel scope sleep use"),
    ("uri", "unredirected_headers use_gssapi"),
    ("user", "authorization hidden login_class profile role"),
    ("wait_for", "active_connection_states exclude_hosts"),
    (
        "yum_repository",
        "async attributes password proxy_password proxy_username selevel serole setype seuser unsafe_writes username",
    ),
];

/// Returns what a call has that only Ansible's module of this name takes. `more` is its `args`.
pub fn lacking(call: &Entry, more: Option<&Node>) -> Option<&'static str> {
    let (module, line) =
        (Module::find(&call.key)?.name(), call.value.as_text().unwrap_or_default());
    let value = |name: &str| {
        let in_line =
            || line.split_whitespace().find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
        let node = call.value.get(name).or_else(|| more?.get(name));
        node.map(|it| it.as_text().unwrap_or_default()).or_else(in_line)
    };
    if module == "apt_repository"
        && value("repo").is_some_and(|it| it.trim_start_matches(['"', '\'']).starts_with("ppa:"))
    {
        return Some("ppa:");
    }
    // `package` passes its arguments on to the module of the host's package manager.
    let managers: &[&str] = if module == "package" { &["apt", "dnf"] } else { &[] };
    let listed = PARAMETERS.iter().filter(|(name, _)| *name == module || managers.contains(name));
    let passed_on = managers
        .iter()
        .filter_map(|it| Module::find(it))
        .flat_map(|it| it.params)
        .flat_map(|it| it.names);
    let mut names = listed.flat_map(|(_, names)| names.split(' ')).chain(passed_on.copied());
    names.find(|name| {
        value(name).is_some() && Module::find(module).is_some_and(|it| it.param(name).is_none())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_parameter_that_enlist_has_is_left_to_ansible() {
        for (module, names) in PARAMETERS {
            let found = Module::find(module).unwrap();
            assert_eq!(found.name(), module);
            assert_eq!(names.split(' ').find(|name| found.param(name).is_some()), None);
        }
    }
}
