//! Whether an inventory may run commands on the controller.
//!
//! A plan is made of files that nobody has reviewed yet, so it runs nothing that they name.

use crate::source::InputError;

/// The options of ssh that start no program, load no library and write no file.
const HARMLESS_OPTIONS: &str = "AddressFamily BatchMode BindAddress BindInterface \
    CASignatureAlgorithms CertificateFile ChallengeResponseAuthentication CheckHostIP Ciphers \
    Compression ConnectionAttempts ConnectTimeout ControlMaster ControlPath ControlPersist \
    ForwardAgent GlobalKnownHostsFile GSSAPIAuthentication GSSAPIDelegateCredentials \
    HashKnownHosts HostbasedAuthentication HostKeyAlgorithms IdentitiesOnly IdentityFile IPQoS \
    KbdInteractiveAuthentication KexAlgorithms LogLevel MACs NumberOfPasswordPrompts \
    PasswordAuthentication Port PreferredAuthentications PubkeyAcceptedAlgorithms \
    PubkeyAcceptedKeyTypes PubkeyAuthentication RekeyLimit RequestTTY ServerAliveCountMax \
    ServerAliveInterval StrictHostKeyChecking TCPKeepAlive UpdateHostKeys VerifyHostKeyDNS";
/// Their values can end up in the shell command that reaches a jump host.
const NAMING_OPTIONS: &str = "HostKeyAlias HostName ProxyJump User";
const LONE_FLAGS: &str = "46AaCKkqTtvx";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trust {
    ReadOnly,
    RunsCommands,
}

impl Trust {
    /// `what` says which command would run.
    pub fn allows(self, what: impl FnOnce() -> InputError) -> Result<(), InputError> {
        match self {
            Self::RunsCommands => Ok(()),
            Self::ReadOnly => Err(what().hint(
                "a command that changes nothing runs it only if --allow-inventory-commands is given",
            )),
        }
    }
}

/// Whether a host's or user's name means nothing to a shell.
pub fn is_plain_name(name: &str) -> bool {
    !name.starts_with('-')
        && name.chars().all(|it| it.is_alphanumeric() || r"@.,:_-+%/[]\".contains(it))
}

/// The name of the first argument for ssh that is not known to be harmless.
pub fn unsafe_ssh_argument(arguments: &[String]) -> Option<String> {
    let mut arguments = arguments.iter();
    while let Some(argument) = arguments.next() {
        let Some(flags) = argument.strip_prefix('-') else {
            return Some("a word that is no option".into());
        };
        let mut rest = flags.trim_start_matches(|flag| LONE_FLAGS.contains(flag)).chars();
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
    fn doubtful(arguments: &str) -> Option<String> {
        super::unsafe_ssh_argument(&shlex::split(arguments).unwrap())
    }

    #[test]
    fn the_usual_options_are_harmless() {
        let usual = "-C4 -o StrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null -i key -p22 \
            -o 'proxyjump ops@[2001:db8::1]:22,b' -J a.test -o 'ControlPersist = 30m'";
        assert_eq!(doubtful(usual), None);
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
            ("host date", "a word that is no option"),
        ] {
            assert_eq!(doubtful(arguments).as_deref(), Some(name), "{arguments}");
        }
    }
}
