//! `enlist trust`.

use std::path::{Path, PathBuf};

use futures_util::{StreamExt, stream};

use super::exit::Exit;
use super::flags::{ChangeFlags, RunFlags};
use super::{CommandResult, Display, session};
use crate::engine::Status;
use crate::playbook::PlaybookFile;
use crate::remote::trust::{self, Client, HostKeyStatus, PublicKey};
use crate::report::trust::{Finding, HostTrust, TrustReport};
use crate::report::{Format, Kind, output, prompt};
use crate::source::{InputError, Source};

/// Show and record each host's key, and install your public key as ssh-copy-id does
#[derive(clap::Args)]
#[command(after_help = "Example:\n  enlist trust -i inventory.toml -l new_nodes")]
#[command(mut_args = hide_playbook_flags)]
pub struct Arguments {
    /// The key to install [default: the .pub file of the first key that ssh would log in with]
    #[arg(long, value_name = "FILE")]
    public_key: Option<PathBuf>,

    /// Only record the host keys, and do not install your key
    #[arg(long, conflicts_with = "public_key")]
    host_keys_only: bool,

    #[command(flatten)]
    change: ChangeFlags,

    #[command(flatten)]
    run: RunFlags,
}

/// These flags do nothing here. They are accepted so that the command line of a scale-up can be reused.
fn hide_playbook_flags(flag: clap::Arg) -> clap::Arg {
    let for_tasks = ["diff", "show_private_diffs", "gather_timeout", "task_timeout"];
    let for_sudo = ["elevate", "become_user", "ask_become_pass"];
    let id = flag.get_id().as_str();
    let is_unused =
        for_tasks.contains(&id) || for_sudo.contains(&id) || id == "accept_new_host_keys";
    flag.hide(is_unused)
}

struct Host<'a> {
    name: &'a str,
    client: Client<'a>,
    known_hosts: Option<PathBuf>,
    key: Option<PublicKey>,
}

pub async fn run(mut arguments: Arguments, display: Display) -> CommandResult {
    arguments.run.hosts.trust_unless_checking(&arguments.change);
    tokio::select! {
        biased;
        Ok(()) = tokio::signal::ctrl_c() => Ok(Exit::Interrupted),
        result = plan_and_apply(&arguments, display.format) => result,
    }
}

async fn plan_and_apply(arguments: &Arguments, format: Format) -> CommandResult {
    let Arguments { change, run, .. } = arguments;
    let playbook = PlaybookFile::built_in("trust", "[{hosts: all}]");
    let job = run.job_for(run.hosts.inventory()?, &playbook, None)?;
    let (destinations, options) = (job.destinations()?, run.ssh_options()?);
    session::check_can_confirm(change)?;

    let mut hosts = Vec::new();
    for (host, destination) in &destinations {
        let (name, client) = (job.inventory.name(*host), Client { options: &options, destination });
        let config = client.config().await.map_err(InputError::new)?;
        let key = arguments.key_for(name, &config.identities)?;
        hosts.push(Host { name, client, known_hosts: config.known_hosts, key });
    }
    let contacts = stream::iter(&hosts).map(|host| host.client.inspect(host.key.as_ref()));
    let contacts: Vec<HostKeyStatus> = contacts.buffered(job.settings.forks).collect().await;
    let planned = hosts.iter().zip(&contacts).map(|(host, contact)| host.plan(contact));
    let mut report = TrustReport { kind: Kind::Plan, hosts: planned.collect() };
    let is_pending = report.count(Status::Changed) > 0;

    if is_pending && !change.check && !change.yes {
        report.print_to_stderr();
        let question = "Check new fingerprints against the hosts' consoles. Apply this plan?";
        if !matches!(tokio::task::spawn_blocking(|| prompt::confirm(question)).await, Ok(true)) {
            output::stderr("Nothing was changed.\n");
            if format == Format::Json {
                report.print(format);
            }
            return Ok(Exit::BadInput);
        }
    }
    if !change.check {
        report.kind = Kind::Apply;
        // One at a time, since ssh may ask for each host's password.
        for ((host, contact), row) in hosts.iter().zip(&contacts).zip(&mut report.hosts) {
            host.apply(contact, row).await;
        }
    }
    report.print(format);
    let conditions = [
        (Exit::Failed, report.count(Status::Failed) > 0),
        (Exit::Unreachable, report.count(Status::Unreachable) > 0),
        (Exit::ChangesPending, change.detailed_exitcode && is_pending),
    ];
    Ok(Exit::first_of(conditions))
}

impl Arguments {
    fn key_for(&self, host: &str, identities: &[PathBuf]) -> Result<Option<PublicKey>, InputError> {
        if self.host_keys_only {
            return Ok(None);
        }
        let public = |identity: &PathBuf| {
            let name = identity.to_string_lossy();
            PathBuf::from(format!("{}.pub", name.trim_end_matches(".pub")))
        };
        let usual = || identities.iter().map(public).find(|path| path.exists());
        let path = self.public_key.clone().or_else(usual).ok_or_else(|| {
            InputError::new(format!("there is not a valid public key to install on {host}"))
                .hint("create one with `ssh-keygen`, or pass --public-key FILE or --host-keys-only")
        })?;
        read_key(&path).map(Some)
    }
}

/// The error shows no snippet: the file may be a private key.
fn read_key(path: &Path) -> Result<PublicKey, InputError> {
    let source = Source::read(path)?;
    let line = Some(source.text().trim()).filter(|text| !text.contains(['\n', '\0']));
    line.and_then(PublicKey::parse).ok_or_else(|| {
        InputError::new(format!("{} is not a valid public key", path.display()))
            .hint("give a `.pub` file that contains one key")
    })
}

impl Host<'_> {
    fn plan(&self, contact: &HostKeyStatus) -> HostTrust {
        let finding = |status, fingerprint: Option<&String>, summary: &str| Finding {
            status,
            fingerprint: fingerprint.cloned(),
            summary: summary.to_owned(),
        };
        let host_key = match (contact, &self.known_hosts) {
            (HostKeyStatus::Known { host_key, .. }, _) => {
                finding(Status::Ok, Some(host_key), "known")
            }
            (HostKeyStatus::Unknown(key), Some(file)) => {
                let summary = format!("new, will be recorded in {}", file.display());
                finding(Status::Changed, Some(&key.fingerprint), &summary)
            }
            (HostKeyStatus::Unknown(key), None) => {
                let summary = "new, and the ssh config has no UserKnownHostsFile to record it in";
                finding(Status::Failed, Some(&key.fingerprint), summary)
            }
            (HostKeyStatus::Changed(why), _) => finding(Status::Failed, None, why),
            (HostKeyStatus::Unreachable(why), _) => finding(Status::Unreachable, None, why),
        };
        let (status, summary) = match contact {
            HostKeyStatus::Known { has_our_key: true, .. } => (Status::Ok, "already installed"),
            HostKeyStatus::Known { .. } => (Status::Changed, "will be installed"),
            _ => (Status::Changed, "will be installed, unless it is there already"),
        };
        let key = self.key.as_ref().filter(|_| !host_key.status.stops_the_host());
        let public_key = key.map(|key| finding(status, Some(&key.fingerprint), summary));
        HostTrust { name: self.name.to_owned(), host_key, public_key }
    }

    async fn apply(&self, contact: &HostKeyStatus, row: &mut HostTrust) {
        if let (HostKeyStatus::Unknown(key), Some(file)) = (contact, &self.known_hosts) {
            let (finding, place) = (&mut row.host_key, file.display());
            if let Err(error) = trust::record(key, file) {
                (finding.status, row.public_key) = (Status::Failed, None);
                finding.summary = format!("cannot write {place}: {error}");
                return;
            }
            finding.summary = format!("recorded in {place}");
        }
        if let (Some(key), Some(finding)) = (&self.key, &mut row.public_key)
            && finding.status == Status::Changed
        {
            (finding.status, finding.summary) = self.install(key).await;
        }
    }

    async fn install(&self, key: &PublicKey) -> (Status, String) {
        let is_admitted = async || {
            matches!(
                self.client.inspect(Some(key)).await,
                HostKeyStatus::Known { has_our_key: true, .. }
            )
        };
        if is_admitted().await {
            return (Status::Ok, "already installed".into());
        }
        match self.client.install(key).await {
            Err(said) => (Status::Failed, format!("not installed\n{said}")),
            Ok(()) if is_admitted().await => (Status::Changed, "installed".into()),
            Ok(()) => {
                let advice =
                    "Add the key to ssh-agent, and check who may write to the home directory.";
                (Status::Changed, format!("installed, but a login with it still fails\n{advice}"))
            }
        }
    }
}
