//! Loads images into a runtime, from a registry or from an archive on the controller.

use serde::Serialize;

use super::{DOCKER, ImageName, Runtime, cri};
use crate::host::files::{Content, RemotePath};
use crate::host::journal::record::{Details, Record};
use crate::host::{Effect, Footprint, Halt, Input, View};
use crate::remote::Script;
use crate::sh;

/// Images are deleted with the runtime's data, so the journal records only the runtime.
#[derive(Debug, Clone, Serialize)]
pub struct ImageAction {
    pub runtime: Runtime,
    #[serde(skip)]
    pub op: ImageOp,
}

#[derive(Debug, Clone)]
pub enum ImageOp {
    /// The archive is streamed into the runtime, and is never a file on the host.
    Import { name: String, archive: Content, is_gzip: bool },
    /// The pull stops at the first of `needed` that fails. The task's recheck then reports the
    /// failure.
    Pull { needed: Vec<ImageName>, optional: Vec<ImageName>, auth_folder: Option<RemotePath> },
}

/// This file has a line for each failed pull, with the image, a space, and the runtime's error.
const FAILURES: &str = "/run/enlist-failed-pulls";
const PULL_SECONDS: u32 = 1800;

impl Effect for ImageAction {
    fn describe(&self) -> String {
        match &self.op {
            ImageOp::Import { name, .. } => format!("import {name}"),
            ImageOp::Pull { needed, optional, .. } => {
                let names: Vec<_> = needed.iter().chain(optional).map(ImageName::as_str).collect();
                format!("pull {}", names.join(", "))
            }
        }
    }

    fn script(&self) -> Script {
        match &self.op {
            ImageOp::Import { is_gzip, .. } => {
                let unpack = Script::from_code(if *is_gzip { "gzip -dc" } else { "cat" });
                // A reader may stop at the archive's end marker, before its padding.
                sh!(unpack, " | { ", self.importer(), " && cat >/dev/null; }")
            }
            ImageOp::Pull { needed, optional, auth_folder } => {
                let mut script = sh! {
                    self.fetcher(auth_folder.as_ref()), "umask 077; : >", FAILURES, " || exit\n",
                    "pull() { said=$(fetch \"$@\" 2>&1 >/dev/null </dev/null) && return\n",
                    "printf '%s %s\\n' \"$1\" \"$(printf %s \"$said\" | tr '\\r\\n' '  ')\" >>",
                    FAILURES, "; return 1; }\n",
                };
                let pull =
                    |image: &ImageName| sh!("pull ", image.as_str(), " ", cri::pull_request(image));
                needed.iter().for_each(|image| _ = script.line(sh!(pull(image), " || exit 0")));
                optional.iter().for_each(|image| _ = script.line(pull(image)));
                sh!(script, "[ -s ", FAILURES, " ] || rm ", FAILURES)
            }
        }
    }

    fn record(&self) -> Option<Record> {
        Some(Record::Image(Details::of(self)))
    }

    fn footprint(&self) -> Footprint {
        Footprint::Exact
    }

    /// A pull also has an input, so that it gets its own shell for as long as it takes.
    fn input(&self) -> Option<Input> {
        Some(Input::Content(match &self.op {
            ImageOp::Import { archive, .. } => archive.clone(),
            ImageOp::Pull { .. } => String::new().into(),
        }))
    }
}

impl ImageAction {
    /// Returns a script that fails if a pull does, for use where there is no recheck.
    pub fn failing_script(&self) -> Script {
        sh!(
            "(\n",
            self.script(),
            "\n) || exit\n[ ! -s ",
            FAILURES,
            " ] || { cat ",
            FAILURES,
            "; exit 1; }"
        )
    }

    fn importer(&self) -> Script {
        match self.runtime {
            Runtime::Containerd => sh!("ctr --namespace k8s.io images import -"),
            Runtime::Docker => sh!(Script::from_code(DOCKER), " load"),
            // CRI-O has no command of its own for this, and shares podman's storage.
            Runtime::Crio => sh!("podman load"),
        }
    }

    /// Defines `fetch IMAGE REQUEST`. Docker's daemon has no logins, so its client supplies them.
    fn fetcher(&self, auth_folder: Option<&RemotePath>) -> Script {
        match self.runtime {
            Runtime::Docker => sh! {
                "fetch() { timeout ", PULL_SECONDS.to_string(), " ", Script::from_code(DOCKER), " ",
                Script::words(auth_folder.into_iter().flat_map(|it| ["--config", it.as_str()])),
                " pull \"$1\"; }\n",
            },
            runtime => sh! {
                cri::client(runtime, PULL_SECONDS),
                "fetch() { if [ $client = curl ]; then call PullImage \"$2\"\n",
                "else timeout $patience crictl -r \"unix://$socket\" pull \"$1\"; fi; }\n",
            },
        }
    }
}

impl View<'_> {
    /// Returns the runtime's error from the last failed pull of this image.
    pub fn pull_failure(&self, image: &ImageName) -> Result<Option<String>, Halt> {
        let lines = self.query(sh!("cat ", FAILURES))?.text();
        let said =
            lines.lines().find_map(|line| line.strip_prefix(image.as_str())?.strip_prefix(' '));
        Ok(said.map(|said| cri::decoded(said.trim())))
    }
}
