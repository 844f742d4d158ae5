//! The special variables that describe the run, a connection and the template that is rendered.
//!
//! A plan shows what an apply will do, so none of them may differ between the two.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use minijinja::Value as Jinja;
use serde_json::{Value, json};

use super::jinja::to_jinja;
use super::{Chance, Invocation, Renderer, accounts};
use crate::source::inputs::{self, full_path};

/// The release of ansible-core whose behaviour enlist follows.
const ANSIBLE_VERSION: [u32; 3] = [2, 19, 15];

pub const OF_THE_RUN: [&str; 12] = [
    "ansible_check_mode",
    "ansible_config_file",
    "ansible_diff_mode",
    "ansible_forks",
    "ansible_inventory_sources",
    "ansible_limit",
    "ansible_playbook_python",
    "ansible_run_tags",
    "ansible_search_path",
    "ansible_skip_tags",
    "ansible_verbosity",
    "ansible_version",
];

fn text_of(path: &Path) -> String {
    full_path(path).to_string_lossy().into_owned()
}

impl Renderer {
    pub(super) fn of_the_run(&self, name: &str) -> Option<Jinja> {
        let run = self.variables.invocation();
        let texts = |paths: &[PathBuf]| paths.iter().map(|path| text_of(path)).collect::<Value>();
        Some(to_jinja(&match name.strip_prefix("ansible_")? {
            "check_mode" | "diff_mode" => false.into(),
            "verbosity" => 0.into(),
            "forks" => run.forks.into(),
            "limit" => run.limit.as_deref()?.into(),
            "run_tags" if run.tags.is_empty() => json!(["all"]),
            "run_tags" => json!(run.tags),
            "skip_tags" => json!(run.skip_tags),
            "inventory_sources" => texts(&run.inventory_sources),
            "config_file" => run.config_file.as_deref().map(text_of).into(),
            "search_path" => texts(&self.files().search_path()),
            "playbook_python" => {
                text_of(&Invocation::find_program("python3").unwrap_or("/usr/bin/python3".into()))
                    .into()
            }
            "version" => {
                let [major, minor, revision] = ANSIBLE_VERSION;
                let full = format!("{major}.{minor}.{revision}");
                json!({ "string": full, "full": full, "major": major, "minor": minor, "revision": revision })
            }
            _ => return None,
        }))
    }

    /// Returns the value that a connection variable has if nothing sets it.
    pub(super) fn connection_default(&self, name: &str) -> Option<Jinja> {
        let run = self.variables.invocation();
        let set = |name| Some(to_jinja(&self.variable(name).ok()??.0));
        let own = name.strip_prefix("ansible_")?;
        // Each setting has a second name, with or without `ssh_`.
        let (setting, other) = match own.strip_prefix("ssh_") {
            Some(setting) => (setting, format!("ansible_{setting}")),
            None => (own, format!("ansible_ssh_{own}")),
        };
        match setting {
            "connection" if own == setting => Some("ssh".into()),
            "shell_executable" if own == setting => Some("/bin/sh".into()),
            "host" => set(&other).or_else(|| Some(self.host_name().into())),
            "user" => set(&other).or_else(|| run.user.as_deref().map(Jinja::from)),
            "private_key_file" => set(&other).or_else(|| run.key_file.as_deref().map(Jinja::from)),
            "port" => set(&other),
            "timeout" => set(&other).or(Some(run.connect_seconds.into())),
            "pipelining" => set(&other).or(Some(false.into())),
            _ => None,
        }
    }

    pub(super) fn of_the_template(&self, name: &str) -> Option<Jinja> {
        let path = Path::new(self.template.as_ref()?.name());
        let metadata = || inputs::on_disk(path).metadata().ok();
        let owner =
            || metadata().map(|it| accounts::name_of(it.uid()).unwrap_or(it.uid().to_string()));
        let changed = || {
            Some(
                Timestamp::try_from(metadata()?.modified().ok()?)
                    .ok()?
                    .to_zoned_datetime(TimeZone::system()),
            )
        };
        let machine = || rustix::system::uname().nodename().to_string_lossy().into_owned();
        Some(match name {
            "template_path" | "template_fullpath" => text_of(path).into(),
            "template_host" => machine().into(),
            "template_uid" => owner()?.into(),
            "template_mtime" => changed()?.strftime("%F %T.%6f").to_string().into(),
            "template_run_date" => Chance::get()
                .now
                .to_zoned_datetime(TimeZone::system())
                .strftime("%F %T.%6f")
                .to_string()
                .into(),
            "ansible_managed" => {
                let Some(pattern) = &self.variables.invocation().managed else {
                    return Some("Ansible managed".into());
                };
                let dated =
                    changed().and_then(|time| jiff::fmt::strtime::format(pattern, &time).ok());
                let file = self.of_template_argument("template_path").unwrap_or(text_of(path));
                let text = dated.unwrap_or(pattern.clone()).replace("{host}", &machine());
                text.replace("{uid}", &owner().unwrap_or_default()).replace("{file}", &file).into()
            }
            _ => return None,
        })
    }

    fn of_template_argument(&self, name: &str) -> Option<String> {
        Some(self.variable(name).ok()??.0.as_str()?.to_owned())
    }
}
