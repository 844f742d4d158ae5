//! The variables that say how to connect to a host. The first of a setting's names that is set is
//! used, so the old `ansible_ssh_*` names take precedence, as they do in Ansible.

type Names = &'static [&'static str];

pub const KIND: Names = &["ansible_connection"];
pub const ADDRESS: Names = &["ansible_ssh_host", "ansible_host"];
pub const PORT: Names = &["ansible_ssh_port", "ansible_port"];
pub const USER: Names = &["ansible_ssh_user", "ansible_user"];
pub const KEY_FILE: Names = &["ansible_ssh_private_key_file", "ansible_private_key_file"];
pub const BECOME: Names = &["ansible_become"];
pub const BECOME_METHOD: Names = &["ansible_become_method"];
pub const BECOME_USER: Names = &["ansible_sudo_user", "ansible_become_user"];
pub const BECOME_PASSWORD: Names =
    &["ansible_sudo_pass", "ansible_become_pass", "ansible_become_password"];
/// All of these are used, in this order.
pub const SSH_ARGUMENTS: Names =
    &["ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"];

/// The values of [`KIND`] and of [`BECOME_METHOD`].
pub const KINDS: &[&str] = &["ssh", "smart", "paramiko", "local"];
pub const BECOME_METHODS: &[&str] = &["sudo"];

pub(super) const ALL: [Names; 10] = [
    KIND,
    ADDRESS,
    PORT,
    USER,
    KEY_FILE,
    BECOME,
    BECOME_METHOD,
    BECOME_USER,
    BECOME_PASSWORD,
    SSH_ARGUMENTS,
];

/// Whether a variable says how to connect, and so is not a fact.
pub fn is_setting(name: &str) -> bool {
    ALL.iter().any(|names| names.contains(&name))
}
