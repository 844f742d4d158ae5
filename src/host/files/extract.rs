//! Unpacks a tar archive with the host's `tar`.

use std::collections::BTreeSet;
use std::io::{self, Read};

use super::{Content, RealPath};
use crate::host::journal::record::{Details, Record};
use crate::host::{Effect, Footprint, Halt, Input, View};
use crate::remote::Script;
use crate::sh;

/// The files that the members replace are not recorded, so this cannot be undone.
#[derive(Debug, Clone)]
pub struct Extract {
    pub archive: Archive,
    pub into: RealPath,
    pub options: Vec<String>,
    /// For a reviewed plan, the SHA-256 of an archive on the host and of each file that is
    /// replaced.
    pub digests: Vec<String>,
}

#[derive(Debug, Clone)]
pub enum Archive {
    Sent(Content, Compression),
    OnHost(RealPath),
}

/// `tar` detects the compression of a file, but not of a stream.
#[derive(Debug, Clone, Copy)]
pub enum Compression {
    None,
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

impl Compression {
    pub fn of(archive: &Content) -> io::Result<Self> {
        let mut start = Vec::new();
        archive.open()?.take(6).read_to_end(&mut start)?;
        Ok(match start.as_slice() {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [b'B', b'Z', b'h', ..] => Self::Bzip2,
            b"\xfd7zXZ\0" => Self::Xz,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Zstd,
            _ => Self::None,
        })
    }

    fn option(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Gzip => " -z",
            Self::Bzip2 => " -j",
            Self::Xz => " -J",
            Self::Zstd => " --zstd",
        }
    }
}

#[derive(Default)]
pub struct Differences {
    /// The paths that currently have different content.
    pub replaced: BTreeSet<String>,
    pub has_missing: bool,
}

impl Extract {
    fn tar(&self, verb: &str) -> Script {
        let archive = match &self.archive {
            Archive::Sent(_, compression) => sh!("-", Script::from_code(compression.option())),
            Archive::OnHost(path) => sh!(path.as_str()),
        };
        let options = Script::words(&self.options);
        // GNU's `-C` would read a backslash in the name as an escape.
        sh!("cd ", self.into.as_str(), " && tar ", verb, " -f ", archive, " ", options)
    }

    /// Returns the query that prints the names under which GNU `tar` unpacks the members.
    pub fn listing(&self) -> Script {
        sh!(self.tar("-t"), " --show-transformed-names --quoting-style=literal")
    }

    /// Asks GNU `tar` how the contents and links in an archive on the host differ from the existing
    /// files.
    pub fn compare(&self, host: &View<'_>) -> Result<Differences, Halt> {
        const IGNORED: [&str; 4] = ["Mode", "Uid", "Gid", "Mod time"];
        let reply = host.query(self.tar("--compare"))?;
        let (stdout, stderr) = (reply.text(), reply.error_text());
        if stderr.contains("BusyBox") {
            return Err(Halt::Refuse(
                "BusyBox's tar cannot compare an archive with existing files; add `creates`".into(),
            ));
        }
        let is_ignored =
            |line: &str| IGNORED.iter().any(|it| line.ends_with(&format!(": {it} differs")));
        // A member whose whole name is removed by `--strip-components` is reported as missing.
        let is_missing = |line: &str| line.contains("Cannot") && !line.starts_with("tar: : ");
        let different = stdout.lines().filter(|line| !is_ignored(line));
        let names = different.map(|line| line.rsplit_once(": ").map_or(line, |(name, _)| name));
        let into = self.into.as_str().trim_end_matches('/');
        Ok(Differences {
            replaced: names
                .map(|name| format!("{into}/{}", name.trim_start_matches("./")))
                .collect(),
            has_missing: reply.status >= 2 || stderr.lines().any(is_missing),
        })
    }
}

impl Effect for Extract {
    fn describe(&self) -> String {
        self.tar("-x").as_str().trim_end().to_owned()
    }

    /// The whole archive is received first, or a lost connection would leave a member half written.
    fn script(&self) -> Script {
        let Archive::Sent(content, _) = &self.archive else { return self.tar("-x") };
        sh! {
            "new=$(mktemp ", self.into.as_str(), "/.enlist.XXXXXX) || exit\n",
            "exec 3>\"$new\" 4<\"$new\" 5<\"$new\"; rm \"$new\"; cat >&3 || exit\n",
            "[ $(wc -c <&4) = ", content.size().to_string(),
            " ] || { echo 'the archive arrived with another size' >&2; exit 1; }\n",
            "exec <&5 3>&- 4<&- 5<&-; ", self.tar("-x"),
        }
    }

    fn record(&self) -> Option<Record> {
        Some(Record::Extract { into: self.into.clone(), options: Details::of(&self.options) })
    }

    fn footprint(&self) -> Footprint {
        Footprint::Anything
    }

    fn input(&self) -> Option<Input> {
        let Archive::Sent(content, _) = &self.archive else { return None };
        Some(Input::Content(content.clone()))
    }
}
