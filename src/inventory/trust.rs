//! Decides whether an inventory may run commands on the controller.
//!
//! A plan is made from files that nobody has reviewed yet, so it does not run commands that they
//! name.

use crate::source::InputError;

/// The ssh options that do not start a program, load a library or write a file.
const HARMLESS_OPTIONS: &str = "AddressFamily BatchMode BindAddress BindInterface \
    CASignatureAlgorithms CertificateFile ChallengeResponseAuthentication CheckHostIP Ciphers \
    Compression ConnectionAttempts ConnectTimeout ControlMaster ControlPath ControlPersist \
    ForwardAgent GlobalKnownHostsFile GSSAPIAuthentication GSSAPIDelegateCredentials \
    HashKnownHosts HostbasedAuthentication HostKeyAlgorithms IdentitiesOnly IdentityFile IPQoS \
    KbdInteractiveAuthentication KexAlgorithms LogLevel MACs NumberOfPasswordPrompts \
    PasswordAuthentication Port PreferredAuthentications PubkeyAcceptedAlgorithms \
    PubkeyAcceptedKeyTypes PubkeyAuthentication RekeyLimit RequestTTY ServerAliveCountMax \
    ServerAliveInterval StrictHostKeyChecking TCPKeepAlive UpdateHostKeys VerifyHostKeyDNS";
/// The options whose values can end up in the shell command that connects to a jump host.
const NAMING_OPTIONS: &str = "HostKeyAlias HostName ProxyJump User";
const FLAGS_WITHOUT_VALUES: &str = "46AaCKkqTtvx";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trust {
    ReadOnly,
    RunsCommands,
}

impl Trust {
    /// `what` creates the error that names the command.
    pub fn allows(self, what: impl FnOnce() -> InputError) -> Result<(), InputError> {
        match self {
            Self::RunsCommands => Ok(()),
            Self::ReadOnly => Err(what()
                .hint("a read-only command runs it only if you pass --allow-inventory-commands")),
        }
    }
}

/// Whether a host or user name has no special meaning to a shell.
pub fn is_plain_name(name: &str) -> bool {
    !name.starts_with('-')
        && name.chars().all(|it| it.is_alphanumeric() || r"@.,:_-+%/[]\".contains(it))
}

/// Returns the name of the first ssh argument that is not known to be harmless.
pub fn unsafe_ssh_argument(arguments: &[String]) -> Option<String> {
    let mut arguments = arguments.iter();
    while let Some(argument) = arguments.next() {
        let Some(flags) = argument.strip_prefix('-') else {
            return Some("an argument that is not an option".into());
        };
        let mut rest = flags.trim_start_matches(|flag| FLAGS_WITHOUT_VALUES.contains(flag)).chars();
        let Some(flag) = rest.next() else { continue };
        let attached = Some(rest.as_str()).filter(|value| !value.is_empty());
        let value = attached.or_else(|| arguments.next().map(String::as_str)).unwrap_or_default();
        match flag {
            'B' | 'b' | 'c' | 'i' | 'm' | 'p' => {}
            'J' | 'l' if is_plain_name(value) => {}
            'o' => {
                let (name, setting) =
                    value.trim().split_once(['=', ' ', '\t']).unwrap_or((value, ""));
                if !is_harmless(name, setting.trim_start_matches(['=', ' ', '\t'])) {
                    return Some(format!("`{}`", name.escape_debug()));
                }
            }
            _ => return Some(format!("`-{}`", flag.escape_debug())),
        }
    }
    None
}

fn is_harmless(name: &str, value: &str) -> bool {
    let is_in = |names: &str| names.split_whitespace().any(|it| it.eq_ignore_ascii_case(name));
    // ssh adds lines to this file, so it must not be one that a shell reads.
    let is_for_keys = |path: &str| {
        path == "/dev/null" || path.rsplit('/').next().is_some_and(|it| it.contains("known_hosts"))
    };
    is_in(HARMLESS_OPTIONS)
        || is_in(NAMING_OPTIONS) && is_plain_name(value)
        || is_in("UserKnownHostsFile") && value.split_whitespace().all(is_for_keys)
}

#[cfg(test)]
mod tests {
    fn first_unsafe(arguments: &str) -> Option<String> {
        super::unsafe_ssh_argument(&shlex::split(arguments).unwrap())
    }

    #[test]
    fn the_usual_options_are_harmless() {
        let usual = "-C4 -o StrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null -i key -p22 \
            -o 'proxyjump ops@[2001:db8::1]:22,b' -J a.test -o 'ControlPersist = 30m'";
        assert_eq!(first_unsafe(usual), None);
    }

    #[test]
    fn what_could_run_a_command_is_named() {
        for (arguments, name) in [
            ("-o ProxyCommand='nc %h %p'", "`ProxyCommand`"),
            ("-Co ' localcommand date'", "`localcommand`"),
            ("-oKnownHostsCommand=/bin/true", "`KnownHostsCommand`"),
            ("-o PKCS11Provider=x.so", "`PKCS11Provider`"),
            ("-o 'ProxyJump=a;date'", "`ProxyJump`"),
            ("-o UserKnownHostsFile=~/.profile", "`UserKnownHostsFile`"),
            ("-qF config", "`-F`"),
            ("-I x.so", "`-I`"),
            ("-J '$(date)'", "`-J`"),
            ("host date", "an argument that is not an option"),
        ] {
            assert_eq!(first_unsafe(arguments).as_deref(), Some(name), "{arguments}");
        }
    }
}
