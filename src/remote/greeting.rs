//! The first script of a shell, which sets up the framing and tells whom the shell runs as.

use super::Script;
use crate::sh;

/// Whom a shell runs as.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Identity {
    pub uid: u32,
    pub user: String,
    pub gid: u32,
    pub group: String,
    pub umask: u32,
    pub home: String,
    pub can_write_home: bool,
    /// The user that logged in, before any `sudo`.
    pub login: String,
}

/// Does what `id` does, but starts no process for root.
const ID: &str = r#"enlist_id() { { enlist_ids=
while read -r enlist_key enlist_real enlist_effective _; do case $enlist_key in
Uid:) enlist_ids=$enlist_real$enlist_effective;; Gid:) enlist_ids=$enlist_ids$enlist_real$enlist_effective; break;; esac
done </proc/$$/status; read -r enlist_user </etc/passwd; read -r enlist_group </etc/group; } 2>/dev/null
case $enlist_ids/$enlist_user/$enlist_group in 0000/root:x:0:*/root:x:0:*) echo 'uid=0(root) gid=0(root)';; *) id;; esac; }
"#;

/// What a new shell is sent before it has answered, and what so costs no round trip.
pub struct Greeting {
    query: Script,
    requests: Vec<Script>,
}

impl Greeting {
    /// The output of `query` becomes the shell's `query_output`.
    pub fn new(query: Script) -> Self {
        Self { query, requests: Vec::new() }
    }

    /// Adds the first of these scripts, and returns how many. Their replies follow the greeting's.
    ///
    /// They must be safe to repeat, since they may have run in a shell that failed to open.
    pub fn add_reads(&mut self, scripts: &[&Script]) -> usize {
        /// No reply is read until all is written, so it has to fit into a pipe.
        const MAX_BYTES: usize = 32 << 10;
        let mut bytes = 0;
        let fits = |request: &Script| {
            bytes += request.as_str().len();
            bytes <= MAX_BYTES
        };
        self.requests = scripts.iter().map(|script| request(script)).take_while(fits).collect();
        self.requests.len()
    }

    pub(super) fn script(&self, marker: &str) -> Script {
        let mut script = sh! {
            "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin${PATH:+:$PATH}\n",
            "LC_ALL=C; export PATH LC_ALL; unset LANGUAGE CDPATH\n",
            "enlist_start() { printf '%s<' ", marker, "; printf '%s<' ", marker, " >&2; }\n",
            "enlist_end() { printf '%s>%s\\n' ", marker, " $?; printf '%s>\\n' ", marker,
            " >&2; }\n",
            "enlist_run() { enlist_start; (eval \"$1\") </dev/null; enlist_end; }\n",
            Script::from_code(ID), "enlist_start; enlist_id; umask; read -r _ _ _ _ enlist_group _ </proc/$$/stat; ",
            "printf '%s\\n' \"$enlist_group\" \"${SUDO_USER:-${USER:-$(id -un 2>/dev/null)}}\" \"$HOME\"; ",
            "[ -w \"$HOME\" ]; echo $?; eval ", self.query.as_str(), "; enlist_end\n",
        };
        for request in &self.requests {
            script.part(request);
        }
        script
    }
}

/// As one quoted word, a script that a broken connection cuts short does not run at all.
pub(super) fn request(script: &Script) -> Script {
    sh!("enlist_run ", script.as_str(), "\n")
}

pub(super) const GREETING_LINES: usize = 6;

pub(super) fn parse_greeting(text: &str) -> Option<(Identity, String)> {
    let [id, umask, process_group, login, home, home_test, ..] =
        text.lines().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    // The line looks like `uid=0(root) gid=0(root)`. A name may contain spaces, and an id may have no name.
    let field = |key: &str| {
        let rest = id.split_once(key)?.1;
        let (number, rest) =
            rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
        let name = rest.strip_prefix('(').and_then(|rest| rest.split_once(')'));
        Some((number.parse().ok()?, name.map_or(number, |(name, _)| name).to_owned()))
    };
    let ((uid, user), (gid, group)) = (field("uid=")?, field("gid=")?);
    let umask = u32::from_str_radix(umask, 8).ok()?;
    // Signalling group 1 would reach every process on the host.
    let process_group = process_group.parse::<u32>().ok().filter(|group| *group > 1)?.to_string();
    Some((
        Identity {
            uid,
            user,
            gid,
            group,
            umask,
            home: home.into(),
            can_write_home: home_test == "0",
            login: login.into(),
        },
        process_group,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::remote::{Connection, RunAs};

    #[tokio::test]
    async fn reads_answer_in_order_whether_or_not_they_fit_into_the_greeting() {
        let long = "x".repeat(100_000);
        let scripts = [sh!("echo 1"), sh!("exit 2"), sh!("printf %s ", long), sh!("echo 4")];
        let scripts = Vec::from_iter(&scripts);
        let mut greeting = Greeting::new(sh!("echo asked"));
        let sent = greeting.add_reads(&scripts);
        let mut shell = Connection::Local.shell(&RunAs::Login, greeting).await.unwrap();
        let replies = shell.run_all(&scripts, sent).await.unwrap();
        let replies = Vec::from_iter(replies.iter().map(|it| (it.status, it.stdout.len())));
        assert_eq!((sent, replies), (2, vec![(0, 2), (2, 0), (0, 100_000), (0, 2)]));
        assert_eq!(shell.query_output, ["asked"]);
        let Identity { uid, user, gid, group, .. } = shell.identity.clone();
        let id = shell.run(&sh!("id")).await.unwrap();
        assert!(id.text().starts_with(&format!("uid={uid}({user}) gid={gid}({group})")), "{id:?}");
    }

    #[test]
    fn a_directory_account_and_a_nameless_group_are_understood() {
        let text = "uid=1601(corp\\ann lee) gid=513 groups=513\n0027\n812\nops\n/home/ann\n0\n";
        let (identity, group) = parse_greeting(text).unwrap();
        assert_eq!((identity.uid, identity.user.as_str()), (1601, "corp\\ann lee"));
        assert_eq!((identity.gid, identity.group.as_str()), (513, "513"));
        assert_eq!((identity.umask, group.as_str()), (0o027, "812"));
    }
}
