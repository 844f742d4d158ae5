//! Reads the settings that enlist takes from `ansible.cfg`. Environment variables override them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fancy_regex::Regex;

use super::{Sources, Trust};
use crate::source::{InputError, Source, Span, inputs, privacy, spelled_bool};

/// A setting's section and key in the file, and its environment variable.
pub struct Key(&'static str, &'static str, &'static str);

const INVENTORY: Key = Key("defaults", "inventory", "ANSIBLE_INVENTORY");
const IGNORED_ENDINGS: [Key; 2] = [
    Key("inventory", "ignore_extensions", "ANSIBLE_INVENTORY_IGNORE"),
    Key("defaults", "inventory_ignore_extensions", "ANSIBLE_INVENTORY_IGNORE"),
];
const IGNORED_PATTERNS: [Key; 2] = [
    Key("inventory", "ignore_patterns", "ANSIBLE_INVENTORY_IGNORE_REGEX"),
    Key("defaults", "inventory_ignore_patterns", "ANSIBLE_INVENTORY_IGNORE_REGEX"),
];
const ROLES_PATH: Key = Key("defaults", "roles_path", "ANSIBLE_ROLES_PATH");
const COLLECTIONS_PATH: Key = Key("defaults", "collections_path", "ANSIBLE_COLLECTIONS_PATH");
const LIBRARY: Key = Key("defaults", "library", "ANSIBLE_LIBRARY");
pub const MANAGED: Key = Key("defaults", "ansible_managed", "");
const HASH_BEHAVIOUR: Key = Key("defaults", "hash_behaviour", "ANSIBLE_HASH_BEHAVIOUR");
const BECOME_METHOD: Key = Key("privilege_escalation", "become_method", "ANSIBLE_BECOME_METHOD");
pub const USER: Key = Key("defaults", "remote_user", "ANSIBLE_REMOTE_USER");
pub const PRIVATE_KEY: Key = Key("defaults", "private_key_file", "ANSIBLE_PRIVATE_KEY_FILE");
pub const FORKS: Key = Key("defaults", "forks", "ANSIBLE_FORKS");
pub const GATHER_TIMEOUT: Key = Key("defaults", "gather_timeout", "ANSIBLE_GATHER_TIMEOUT");
pub const GATHER_SUBSET: Key = Key("defaults", "gather_subset", "ANSIBLE_GATHER_SUBSET");
pub const BECOME: Key = Key("privilege_escalation", "become", "ANSIBLE_BECOME");
pub const BECOME_USER: Key = Key("privilege_escalation", "become_user", "ANSIBLE_BECOME_USER");
pub const ASK_VAULT_PASSWORD: Key = Key("defaults", "ask_vault_pass", "ANSIBLE_ASK_VAULT_PASS");
pub const VAULT_IDS: Key = Key("defaults", "vault_identity_list", "ANSIBLE_VAULT_IDENTITY_LIST");
pub const VAULT_PASSWORD_FILE: Key =
    Key("defaults", "vault_password_file", "ANSIBLE_VAULT_PASSWORD_FILE");

const FILE_NAME: &str = "ansible.cfg";
const DEFAULT_INVENTORY: &str = "/etc/ansible/hosts";
const DEFAULT_ROLES_PATH: [&str; 3] =
    ["~/.ansible/roles", "/usr/share/ansible/roles", "/etc/ansible/roles"];

const DEFAULT_COLLECTIONS_PATH: [&str; 2] =
    ["~/.ansible/collections", "/usr/share/ansible/collections"];

#[derive(Default)]
pub struct Config {
    pub file: Option<PathBuf>,
    /// The settings by section and key.
    values: HashMap<(String, String), Setting>,
    warnings: Vec<InputError>,
}

#[derive(Clone)]
pub struct Setting {
    text: String,
    pub span: Span,
    /// The folder that relative paths start from, or `None` for an environment variable.
    folder: Option<PathBuf>,
}

impl Config {
    /// Reads the first file that Ansible would find.
    pub fn find() -> Result<Self, InputError> {
        inputs::unrecorded(Self::search)
    }

    fn search() -> Result<Self, InputError> {
        let named = std::env::var("ANSIBLE_CONFIG").ok().map(|path| expand(&path));
        let named = named.into_iter().flat_map(|path| [path.join(FILE_NAME), path]);
        let others = [FILE_NAME, "~/.ansible.cfg", "/etc/ansible/ansible.cfg"].map(expand);
        let is_file = |path: &PathBuf| {
            inputs::kind(path).is_some_and(|kind| kind != inputs::PathKind::Folder)
        };
        let mut config = Self::default();
        for path in named.chain(others.clone()).filter(is_file) {
            let is_world_writable =
                || inputs::mode(Path::new(".")).is_some_and(|it| it & 0o002 != 0);
            let is_named = std::env::var("ANSIBLE_CONFIG").is_ok_and(|it| expand(&it) == path);
            if path == others[0] && !is_named && is_world_writable() {
                let warning = InputError::new(
                    "ansible.cfg is ignored, because the current folder is world-writable",
                );
                config
                    .warnings
                    .push(warning.hint("run `chmod o-w .`, or name the file in ANSIBLE_CONFIG"));
                continue;
            }
            config.read(&Source::read(&path)?, path.parent().unwrap_or(Path::new("")))?;
            config.file = Some(path);
            break;
        }
        Ok(config)
    }

    /// The syntax is that of Python's `configparser`.
    pub(super) fn read(&mut self, source: &Arc<Source>, folder: &Path) -> Result<(), InputError> {
        let (mut section, mut last, mut start) = (None, None, 0);
        for whole in source.text().split(['\n', '\r']) {
            let comment = [" ;", "\t;"].iter().filter_map(|mark| whole.find(mark)).min();
            let line = whole[..comment.unwrap_or(whole.len())].trim();
            let indent = whole.len() - whole.trim_start().len();
            let span = source.span(start + indent..start + indent + line.len());
            start += whole.len() + 1;
            if line.is_empty() || line.starts_with(['#', ';']) {
                continue;
            }
            let above = last.as_ref().filter(|(_, its_indent)| indent > *its_indent);
            if let Some(setting) = above.and_then(|(key, _)| self.values.get_mut(key)) {
                setting.text.extend(["\n", line]);
            } else if let Some((name, _)) = line.strip_prefix('[').and_then(|it| it.split_once(']'))
            {
                (section, last) = (Some(name.trim()), None);
            } else if let (Some(section), Some((key, value))) =
                (section, line.split_once(['=', ':']))
            {
                let key = (section.to_owned(), key.trim().to_lowercase());
                let (text, folder) = (value.trim().to_owned(), Some(folder.to_owned()));
                self.values.insert(key.clone(), Setting { text, span, folder });
                last = Some((key, indent));
            } else {
                let error = span.error("this line is not a setting inside a section");
                return Err(error.hint("write `name = value` under a header such as [defaults]"));
            }
        }
        Ok(())
    }

    pub fn get(&self, Key(section, key, variable): &Key) -> Option<Setting> {
        let from_environment = std::env::var(variable).ok().map(|text| Setting {
            span: Source::new(*variable, &text).whole(),
            text,
            folder: None,
        });
        let in_file = || self.values.get(&(section.to_string(), key.to_string())).cloned();
        from_environment.or_else(in_file).filter(|setting| !setting.text.trim().is_empty())
    }

    pub fn flag(&self, key: &Key) -> Result<bool, InputError> {
        Ok(self.typed(key, "true or false", spelled_bool)?.unwrap_or(false))
    }

    pub fn count(&self, key: &Key) -> Result<Option<u32>, InputError> {
        let count = |text: &str| text.trim().parse().ok().filter(|count| *count > 0);
        self.typed(key, "a whole number, 1 or more", count)
    }

    fn typed<T>(
        &self,
        key: &Key,
        wanted: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, InputError> {
        let Some(setting) = self.get(key) else { return Ok(None) };
        let invalid = || setting.span.error(format!("`{}` must be {wanted}", key.1));
        read(setting.text()).ok_or_else(invalid).map(Some)
    }

    /// Returns the inventories on the command line, or else the configured ones.
    pub fn sources(&self, given: &[PathBuf], trust: Trust) -> Result<Sources, InputError> {
        let paths = match self.get(&INVENTORY) {
            _ if !given.is_empty() => given.to_vec(),
            Some(setting) => {
                let paths: Vec<PathBuf> = setting.items().map(|it| setting.path(it)).collect();
                if let Some(path) = paths.iter().find(|path| inputs::kind(path).is_none()) {
                    let message = format!("there is no inventory file {}", path.display());
                    return Err(setting
                        .span
                        .error(message)
                        .hint("fix the path, or pass an inventory with -i"));
                }
                paths
            }
            None if inputs::kind(Path::new(DEFAULT_INVENTORY)).is_some() => {
                vec![DEFAULT_INVENTORY.into()]
            }
            None => {
                let hint = match Path::new("inventory.toml").exists() {
                    true => "add `-i inventory.toml` to use the one in this folder",
                    false => {
                        "pass one with -i or set one in ansible.cfg; `enlist init DIR` \
                         creates one"
                    }
                };
                return Err(InputError::new("no inventory was given").hint(hint));
            }
        };
        let mut sources = Sources { trust, ..Sources::new(paths) };
        if let Some(setting) = IGNORED_ENDINGS.iter().find_map(|key| self.get(key)) {
            sources.ignored_endings = setting.items().map(str::to_owned).collect();
        }
        if let Some(setting) = IGNORED_PATTERNS.iter().find_map(|key| self.get(key)) {
            let patterns = setting.items().map(Regex::new).collect::<Result<_, _>>();
            sources.ignored_patterns = patterns.map_err(|error| {
                setting
                    .span
                    .error(format!("this is not a valid regular expression: {error}"))
                    .hint("fix or remove it")
            })?;
        }
        Ok(sources)
    }

    pub fn roles_path(&self) -> Vec<PathBuf> {
        self.folders(&ROLES_PATH, &DEFAULT_ROLES_PATH)
    }

    pub fn collections_path(&self) -> Vec<PathBuf> {
        self.folders(&COLLECTIONS_PATH, &DEFAULT_COLLECTIONS_PATH)
    }

    pub fn library(&self) -> Vec<PathBuf> {
        self.folders(&LIBRARY, &[])
    }

    fn folders(&self, key: &Key, default: &[&str]) -> Vec<PathBuf> {
        match self.get(key) {
            Some(setting) => setting.text().split(':').map(|it| setting.path(it.trim())).collect(),
            None => default.iter().copied().map(expand).collect(),
        }
    }

    /// Returns the warnings, including one for each unsupported setting that would change what
    /// Ansible does.
    pub fn warnings(&self) -> Vec<InputError> {
        let unsupported = [
            (
                HASH_BEHAVIOUR,
                "replace",
                "a map is always replaced as a whole; use `combine` to merge two maps",
            ),
            (BECOME_METHOD, "sudo", "tasks always use sudo to become another user"),
        ];
        let warnings = unsupported.into_iter().filter_map(|(key, only, hint)| {
            let setting = self.get(&key).filter(|setting| setting.text() != only)?;
            Some(
                setting
                    .span
                    .error(format!("`{}` is not supported, and is ignored", key.1))
                    .hint(hint),
            )
        });
        self.warnings.iter().cloned().chain(warnings).collect()
    }
}

impl Setting {
    pub fn text(&self) -> &str {
        unquoted(&self.text)
    }

    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.text
            .split(',')
            .map(|item| item.trim().trim_matches(['"', '\'']))
            .filter(|it| !it.is_empty())
    }

    /// Resolves a path that is written in this setting.
    pub fn path(&self, written: &str) -> PathBuf {
        if !self.is_from_environment() {
            privacy::note_variables_in(written);
        }
        self.folder.clone().unwrap_or_default().join(expand(written))
    }

    /// Whether the user set it, as opposed to the author of the project's files.
    pub fn is_from_environment(&self) -> bool {
        self.folder.is_none()
    }
}

fn unquoted(text: &str) -> &str {
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).unwrap_or(text)
}

/// Expands `~/`, `$NAME` and `${NAME}`. A variable that is not set is left as it is.
pub fn expand(path: &str) -> PathBuf {
    let path = path.strip_prefix("~/").map_or(path.to_owned(), |rest| format!("$HOME/{rest}"));
    let mut pieces = path.split('$');
    let head = pieces.next().unwrap_or_default().to_owned();
    let filled = pieces.map(|piece| {
        let end = piece.find(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let braced = piece.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let (name, rest) = braced.unwrap_or(piece.split_at(end.unwrap_or(piece.len())));
        std::env::var(name).map_or_else(|_| format!("${piece}"), |value| value + rest)
    });
    (head + &filled.collect::<String>()).into()
}
