//! The flags that give vault passwords, and the settings in `ansible.cfg` that do the same.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::inventory::Trust;
use crate::inventory::config::{self, Config, Setting};
use crate::report::prompt;
use crate::source::vault::{self, Password};
use crate::source::{InputError, privacy};

#[derive(Args, Clone, Default)]
pub struct VaultFlags {
    /// Ask for the vault password, or read it from stdin if there is no terminal
    #[arg(short = 'J', long, alias = "ask-vault-password", help_heading = "Vault")]
    ask_vault_pass: bool,

    /// A file that contains a vault password, or a program that prints one
    #[arg(long, value_name = "FILE", alias = "vault-pass-file", help_heading = "Vault")]
    vault_password_file: Vec<PathBuf>,

    /// A vault ID and the source of its password, as ID@FILE or ID@prompt
    #[arg(long, value_name = "ID@SOURCE", help_heading = "Vault")]
    vault_id: Vec<String>,
}

impl VaultFlags {
    /// This comes before anything is read, since even `ansible.cfg` can be a link to one of them.
    pub fn protect_password_files(&self) {
        let ids = self.vault_id.iter().map(|id| id.split_once('@').map_or(&**id, |(_, it)| it));
        let files = ids.map(config::expand).chain(self.vault_password_file.iter().cloned());
        files.for_each(|file| privacy::add_credential(&file));
    }

    /// Makes the passwords known to every reader of files.
    pub fn unlock(&self, config: &Config, trust: Trust) -> Result<(), InputError> {
        vault::unlock(|| {
            let given = |id, path| Password::in_file(id, path, |_| Ok(())).checked();
            let mut passwords = Vec::new();
            for identity in &self.vault_id {
                passwords.push(for_vault_id(identity, |id, path| given(id, config::expand(path)))?);
            }
            for path in &self.vault_password_file {
                passwords.push(given(None, path.clone())?);
            }
            if self.ask_vault_pass
                || passwords.is_empty() && config.flag(&config::ASK_VAULT_PASSWORD)?
            {
                passwords.push(ask(None)?);
            }
            if let Some(list) = config.get(&config::VAULT_IDS) {
                for identity in list.items() {
                    passwords.push(for_vault_id(identity, |id, path| {
                        Ok(from_config(id, path, &list, trust))
                    })?);
                }
            }
            let file = config.get(&config::VAULT_PASSWORD_FILE);
            passwords.extend(file.map(|file| from_config(None, file.text(), &file, trust)));
            Ok(passwords)
        })
    }
}

fn for_vault_id(
    identity: &str,
    in_file: impl FnOnce(Option<String>, &str) -> Result<Password, InputError>,
) -> Result<Password, InputError> {
    let (id, source) = identity.split_once('@').unwrap_or(("", identity));
    let id = Some(id.to_owned()).filter(|id| !id.is_empty());
    if source == "prompt" { ask(id) } else { in_file(id, source) }
}

fn ask(id: Option<String>) -> Result<Password, InputError> {
    let which = id.as_ref().map(|id| format!(" ({})", id.escape_debug())).unwrap_or_default();
    let typed = prompt::password(&format!("vault password{which}: "))
        .map_err(|error| InputError::new(format!("cannot read the vault password: {error}")))?;
    Password::typed(id, typed).checked()
}

/// A password from `ansible.cfg` or the environment is read only when something needs decrypting.
fn from_config(id: Option<String>, path: &str, setting: &Setting, trust: Trust) -> Password {
    let trust = if setting.is_from_environment() { Trust::RunsCommands } else { trust };
    Password::in_file(id, setting.path(path), move |program: &Path| {
        trust.allows(|| {
            let name = program.display();
            InputError::new(format!(
                "the vault password file {name}, named in ansible.cfg, is a program"
            ))
        })
    })
}
