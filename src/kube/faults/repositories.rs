//! Package repositories and keys that make the package manager fail.

use std::collections::BTreeMap;

use super::{Fault, Kind, Stage, Wanted};
use crate::host::config_files::ConfigFile;
use crate::host::files::{RemotePath, sha256};
use crate::host::packages::sources::{Entry, FOLDER, MAIN_FILE, SourceFile};
use crate::host::packages::{Format, Keyring, Rejection, has_only_v3_signatures};
use crate::host::{Halt, View};
use crate::modules::packages::{ini, renewal};
use crate::sh;

const UNREADABLE: Kind = Kind {
    id: "apt-sources-unreadable",
    cause: "apt cannot read its sources, so it can install nothing.",
};
const LISTED: Kind = Kind {
    id: "repository-listed",
    cause: "The host has its own entry for the Kubernetes repository, with which a second one would conflict.",
};
const KEY: Kind = Kind {
    id: "repository-key",
    cause: "A repository's signing key is expired, missing or out of date.",
};
const V3: Kind = Kind {
    id: "repository-v3-signature",
    cause: "A repository has a signature that this host's apt no longer accepts.",
};
const REPEATED: Kind = Kind {
    id: "repository-id-repeated",
    cause: "Two yum repositories have one id. dnf 4 ignores one of them, and dnf 5 stops.",
};

const OWN_FILE: &str = "/etc/apt/sources.list.d/kubernetes.list";

pub(super) fn find(host: &View<'_>, wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    let files = host.config_files(sh!(MAIN_FILE, " ", FOLDER, "/*.list ", FOLDER, "/*.sources"));
    // This only parses the sources. `apt-get indextargets` would also build and write the cache.
    let verdict = host.query(sh!(
        "! command -v apt-get >/dev/null || exec apt-get --print-uris update >/dev/null"
    ));
    let is_doctor = wanted.stage == Stage::Doctor;
    let rest = is_doctor.then(|| Halt::all([signatures(host), rpm(host)])).transpose();
    let parse =
        |ConfigFile { path, text }| Some(SourceFile::parse(RemotePath::parse(&path).ok()?, text));
    let (files, verdict) = (Vec::from_iter(files?.into_iter().filter_map(parse)), verdict?);
    let mut faults = Vec::new();
    if !verdict.succeeded() {
        faults.push(unreadable(&files, &verdict.error_text(), wanted));
    } else if let Some(ours) = own_entry(wanted).filter(|_| !wanted.is_node) {
        faults.extend(files.iter().filter_map(|file| listed(file, &ours)));
    }
    if is_doctor {
        faults.extend(apt_keys(host, &files, wanted)?);
    }
    faults.extend(rest?.into_iter().flatten().flatten());
    Ok(faults)
}

/// apt names the repository of a conflict, but not the files.
fn unreadable(files: &[SourceFile], said: &str, wanted: &Wanted) -> Fault {
    let entries = || files.iter().flat_map(|file| file.entries.iter().map(move |it| (file, it)));
    let disputed = entries().filter(|(_, a)| entries().any(|(_, b)| a.conflicts_with(b)));
    let mut names: Vec<&str> = disputed.map(|(file, _)| file.path.as_str()).collect();
    names.dedup();
    let (file, fix) = match Rejection::shown_by(said) {
        Some(Rejection::ConflictingEntries) if !names.is_empty() => {
            (names.join(" and "), "Keep one entry for that repository, and remove the others.")
        }
        _ => ("/etc/apt".to_owned(), "Correct that, until `apt-get update` works."),
    };
    let error = said.lines().find_map(|line| line.strip_prefix("E: ")).unwrap_or(said.trim());
    match wanted.moves_repo_files {
        true => UNREADABLE.planned(file, error, fix),
        false => UNREADABLE.refusal(file, error, fix),
    }
}

/// Returns an entry for the repository that the scale-up will add.
fn own_entry(wanted: &Wanted) -> Option<Entry> {
    let upstream = || {
        let minor = wanted.cluster.as_ref()?.version.rsplit_once('.')?.0;
        Some(format!("https://pkgs.k8s.io/core:/stable:/v{minor}/deb/"))
    };
    let url = wanted.repository_url.clone().or_else(upstream)?;
    Entry::parse(&format!("deb [signed-by=ours] {url} /"))
}

fn listed(file: &SourceFile, ours: &Entry) -> Option<Fault> {
    let conflicts = |entry: &Entry| entry.conflicts_with(ours);
    let entry = file.entries.iter().find(|it| conflicts(it) && file.path.as_str() != OWN_FILE)?;
    let can_serve = entry.covers(ours) && entry.requires_a_signature() && entry.keyring().is_some();
    let (path, evidence) = (file.path.as_str(), format!("it lists {}", entry.address()));
    Some(match can_serve || file.without(conflicts).is_some() {
        true => LISTED.planned(
            path,
            evidence,
            "A scale-up uses that entry if it has a keyring, and otherwise comments it out.",
        ),
        false => LISTED.refusal(
            path,
            evidence,
            "Take it out of the stanza that it shares with other repositories.",
        ),
    })
}

fn apt_keys(host: &View<'_>, files: &[SourceFile], wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    let mut keyrings = BTreeMap::new();
    for file in files {
        let paths = file.entries.iter().filter_map(Entry::keyring);
        keyrings.extend(paths.map(|path| (path.to_string(), (path, &file.path))));
    }
    let examine = |(path, source): (RemotePath, &RemotePath)| {
        let fault = |evidence: String, fix| Ok(Some(KEY.planned(path.as_str(), evidence, fix)));
        let (found, Some(bytes)) = host.read(&path)? else {
            return fault(
                format!("{source} names it, and it does not exist"),
                "Download the repository's key to it.",
            );
        };
        if let Some(expiry) = Keyring::parse(&bytes).as_ref().and_then(renewal::expiry) {
            return fault(
                format!("{expiry}, so apt refuses the repository of {source}"),
                "Replace it with a newer copy that has the same fingerprint. A scale-up does that \
                 for the repositories that it adds to a new node.",
            );
        }
        match wanted.repository_key_url.as_ref().filter(|_| source.as_str() == OWN_FILE) {
            Some(url) if host.is_from_another_url(&found.path, &sha256(&bytes), url)? => fault(
                "it came from another URL than `kubernetes_repo_key_url`".into(),
                "Download it again. A scale-up does that on a new node.",
            ),
            _ => Ok(None),
        }
    };
    Ok(Halt::all(keyrings.into_values().map(examine))?.into_iter().flatten().collect())
}

/// apt keeps the last `InRelease` that it accepted. Only an apt that verifies with sqv refuses these.
fn signatures(host: &View<'_>) -> Result<Vec<Fault>, Halt> {
    let listing = host
        .query(sh! {
            "[ -x /usr/lib/apt/methods/sqv ] || exit 0\n",
            "for file in /var/lib/apt/lists/*_InRelease; do printf '\\n@%s\\n' \"$file\"; ",
            "sed -n '/^-----BEGIN PGP SIGNATURE/,$p' \"$file\"; done",
        })?
        .text();
    let files = listing.split("\n@").filter_map(|part| part.split_once('\n'));
    let fault = |(file, _): (&str, &str)| {
        let fix = "Ask its owner to sign it again, or use a mirror that you sign yourself.";
        V3.planned(file, "it has a v3 signature, which is refused since 2026-02-01", fix)
    };
    Ok(files.filter(|(_, text)| has_only_v3_signatures(text)).map(fault).collect())
}

fn rpm(host: &View<'_>) -> Result<Vec<Fault>, Halt> {
    let files = host.config_files(sh!("/etc/yum.repos.d/*.repo"))?;
    if files.is_empty() || host.package_format()? != Format::Rpm {
        return Ok(Vec::new());
    }
    let mut faults = Vec::new();
    let mut first_files = BTreeMap::new();
    for file in &files {
        for id in ini::section_names(&file.text) {
            faults.extend(first_files.insert(id, &file.path).map(|other| {
                REPEATED.planned(
                    &file.path,
                    format!("{other} has [{id}] too"),
                    "Remove one of the two sections.",
                )
            }));
        }
    }
    for (package, keyring) in host.imported_keys()? {
        let fix = format!(
            "Run `rpm --erase {package}`, and `rpm --import` a newer copy that has the same fingerprint."
        );
        faults.extend(renewal::expiry(&keyring).map(|expiry| KEY.planned(package, expiry, fix)));
    }
    Ok(faults)
}
