//! `pam_limits` sets one limit in a file of PAM's limits.

use crate::host::files::RemotePath;
use crate::host::{Halt, View};
use crate::modules::files::Writer;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

const ITEMS: &[&str] = &[
    "core",
    "data",
    "fsize",
    "memlock",
    "nofile",
    "rss",
    "stack",
    "cpu",
    "nproc",
    "as",
    "maxlogins",
    "maxsyslogins",
    "priority",
    "locks",
    "sigpending",
    "msgqueue",
    "nice",
    "rtprio",
    "chroot",
];

pub const PAM_LIMITS: Module = Module {
    names: &["pam_limits"],
    about: "Set a resource limit for logins",
    params: &[
        Param::required(&["domain"], Type::Line).about("A user, `@GROUP`, `*` or a range of ids."),
        Param::required(&["limit_type"], Type::Choice(&["soft", "hard", "-"]))
            .about("`-` sets both."),
        Param::required(&["limit_item"], Type::Choice(ITEMS)).about("The resource."),
        Param::required(&["value"], Type::Line).about("A number, `unlimited`, `infinity` or `-1`."),
        Param::optional(&["use_max"], Type::Bool)
            .by_default("`false`")
            .about("Keep a higher limit."),
        Param::optional(&["use_min"], Type::Bool)
            .by_default("`false`")
            .about("Keep a lower limit."),
        Param::optional(&["comment"], Type::Line).about("A comment for a line that is written."),
        Param::optional(&["dest"], Type::Path)
            .by_default("`/etc/security/limits.conf`")
            .about("The file."),
        Param::optional(&["backup"], Type::Bool)
            .by_default("`false`")
            .about("Keep the old file, and register `backup_file`."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::all_but(&["backup"]),
    build,
};

struct Limit {
    /// The domain, the type and the item.
    key: [String; 3],
    value: String,
    keeps_higher: bool,
    keeps_lower: bool,
    comment: Option<String>,
    path: RemotePath,
    writer: Writer,
}

fn is_priority(item: &str) -> bool {
    matches!(item, "nice" | "priority")
}

/// Returns a number by which limits can be compared, or `None` for an invalid value.
fn amount(item: &str, value: &str) -> Option<i128> {
    match value {
        _ if is_priority(item) => value.parse().ok().filter(|it| (-20..=19).contains(it)),
        "unlimited" | "infinity" | "-1" => Some(i128::MAX),
        _ => value.parse::<u64>().ok().map(i128::from),
    }
}

fn build(args: &Args<'_>) -> Built {
    let [domain, kind, item, value] =
        ["domain", "limit_type", "limit_item", "value"].map(|name| args.need(name, Args::string));
    let (domain, item, value) = (domain?, item?, value?);
    let is_word = |text: &str| !text.is_empty() && !text.contains([' ', '\t', '#']);
    if !is_word(&domain) {
        return Err(args.error("domain", format!("`{domain}` is not a valid domain")).into());
    }
    if amount(&item, &value).is_none() && !(item == "chroot" && is_word(&value)) {
        let hint = match is_priority(&item) {
            true => "use a number from -20 to 19",
            false => "use a whole number, or `unlimited`",
        };
        let error = args.error("value", format!("`{value}` is not a valid limit for `{item}`"));
        return Err(error.hint(hint).into());
    }
    let [keeps_higher, keeps_lower] = ["use_max", "use_min"].map(|it| args.flag(it) == Some(true));
    if keeps_higher && keeps_lower {
        return Err(args.error("use_min", "`use_max` and `use_min` cannot both be true").into());
    }
    Work::on_host(Limit {
        key: [domain, kind?, item],
        value,
        keeps_higher,
        keeps_lower,
        comment: args.string("comment").filter(|comment| !comment.is_empty()),
        path: args.path("dest").unwrap_or(RemotePath::fixed("/etc/security/limits.conf")),
        writer: Writer::from_args(args)?,
    })
}

impl Limit {
    fn line(&self, old_comment: Option<&str>) -> String {
        let comment = self.comment.as_deref().or(old_comment).map(|text| format!("\t#{text}"));
        format!("{}\t{}{}", self.key.join("\t"), self.value, comment.unwrap_or_default())
    }

    fn keeps(&self, had: &str) -> bool {
        let [_, _, item] = &self.key;
        had == self.value
            || amount(item, had).zip(amount(item, &self.value)).is_some_and(|(had, new)| {
                self.keeps_higher && had >= new || self.keeps_lower && had <= new
            })
    }

    fn edit(&self, text: &str) -> Option<String> {
        let (mut lines, mut is_found) = (Vec::new(), false);
        for line in text.lines() {
            let (setting, comment) =
                line.split_once('#').map_or((line, None), |it| (it.0, Some(it.1)));
            lines.push(match setting.split_whitespace().collect::<Vec<_>>()[..] {
                [domain, kind, item, had] if self.key == [domain, kind, item] => {
                    is_found = true;
                    if self.keeps(had) { line.to_owned() } else { self.line(comment) }
                }
                _ => line.to_owned(),
            });
        }
        lines.extend((!is_found).then(|| self.line(None)));
        (!text.lines().eq(&lines)).then(|| lines.join("\n") + "\n")
    }
}

impl Resource for Limit {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.writer.edit(host, &self.path, |text| Ok(self.edit(text.unwrap_or_default())))
    }
}
