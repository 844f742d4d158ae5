//! `blockinfile` manages the lines between two markers in a file.

use super::Writer;
use super::lines::{self, Anchor};
use crate::host::files::RemotePath;
use crate::host::{Halt, View};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const BLOCKINFILE: Module = Module {
    names: &["blockinfile"],
    about: "Keep a block of lines between two markers in a file",
    params: with_writer![
        Param::required(&["path", "dest", "destfile", "name"], Type::Path).about("The file."),
        Param::optional(&["state"], Type::Choice(&["present", "absent"]))
            .by_default("`present`")
            .about("`absent` removes the block."),
        Param::optional(&["block", "content"], Type::Text)
            .by_default("empty")
            .about("The lines of the block. An empty value removes the block."),
        Param::optional(&["marker"], Type::Line)
            .by_default("`# {mark} ANSIBLE MANAGED BLOCK`")
            .about("The line above and below the block."),
        Param::optional(&["marker_begin"], Type::Line)
            .by_default("`BEGIN`")
            .about("The text that replaces `{mark}` above the block."),
        Param::optional(&["marker_end"], Type::Line)
            .by_default("`END`")
            .about("The text that replaces `{mark}` below the block."),
        Param::optional(&["insertafter"], Type::Text)
            .by_default("`EOF`")
            .about("A new block goes after the last line that matches this."),
        Param::optional(&["insertbefore"], Type::Text).about(
            "A new block goes before the last line that matches this. `BOF` is the start \
                 of the file."
        ),
        Param::optional(&["append_newline"], Type::Bool)
            .by_default("`false`")
            .about("Keep a blank line below the block."),
        Param::optional(&["prepend_newline"], Type::Bool)
            .by_default("`false`")
            .about("Keep a blank line above the block."),
        Param::optional(&["create"], Type::Bool)
            .by_default("`false`")
            .about("Create the file and its directories."),
    ],
    kind: ModuleKind::FileEdit { text: &["block"] },
    shown: Shown::all_but(&["backup", "validate"]),
    build,
};

struct BlockInFile {
    path: RemotePath,
    writer: Writer,
    markers: [String; 2],
    /// The block with its markers, or `None` to remove it.
    block: Option<String>,
    anchor: Anchor,
    blank_before: bool,
    blank_after: bool,
    needs_file: bool,
}

fn build(args: &Args<'_>) -> Built {
    let flag = |name| args.flag(name).unwrap_or(false);
    let marker = args.text("marker").unwrap_or("# {mark} ANSIBLE MANAGED BLOCK");
    let [begin, end] = [("marker_begin", "BEGIN"), ("marker_end", "END")]
        .map(|(name, default)| marker.replace("{mark}", args.text(name).unwrap_or(default)));
    if begin == end {
        let error = args.error("marker", "the block would begin and end with the same line");
        return Err(error.hint("put `{mark}` in `marker`").into());
    }
    let is_present = args.text("state") != Some("absent");
    let block = args.text("block").filter(|block| is_present && !block.is_empty());
    if block.is_some_and(|block| block.lines().any(|line| line == begin || line == end)) {
        return Err(args.error("block", "the block contains one of its own markers").into());
    }
    let block = block.map(|block| block.strip_suffix('\n').unwrap_or(block));
    Work::on_host(BlockInFile {
        path: args.need("path", Args::path)?,
        writer: Writer::from_args(args)?.with_parents(),
        block: block.map(|block| format!("{begin}\n{block}\n{end}\n")),
        markers: [begin, end],
        anchor: Anchor::from_args(args)?,
        blank_before: flag("prepend_newline"),
        blank_after: flag("append_newline"),
        needs_file: is_present && !flag("create"),
    })
}

impl Resource for BlockInFile {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let decision = self.writer.edit_bytes(host, &self.path, |before| match before {
            None if self.needs_file => Err(lines::missing(&self.path)),
            None if self.block.is_none() => Ok(None),
            _ => self.edit(lines::split(before.unwrap_or_default())).map(Some),
        })?;
        let message = match self.block {
            _ if decision.actions.is_empty() => "",
            Some(_) => "Block inserted",
            None => "Block removed",
        };
        Ok(decision.result("msg", message))
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.decide(host)?.adding().map(Decision::needing_new_files)
    }
}

impl BlockInFile {
    fn edit<'a>(&'a self, mut lines: Vec<&'a [u8]>) -> Result<Vec<u8>, Halt> {
        let find = |marker: &String| lines.iter().rposition(|line| lines::is(line, marker));
        let old = match self.markers.each_ref().map(find) {
            [Some(begin), Some(end)] if begin < end => begin..end + 1,
            [None, None] => self.anchor.index(&lines, false).map(|at| at..at)?,
            // Guessing where the block ends could delete the user's own lines.
            _ => {
                let ([begin, end], path) = (&self.markers, &self.path);
                return Err(Halt::Fail(format!(
                    "{path} does not have `{begin}` followed by `{end}`; add the missing \
                     marker, or remove the unmatched one"
                )));
            }
        };
        let mut new: Vec<&[u8]> = Vec::new();
        if let Some(block) = &self.block {
            let is_text = |at: Option<usize>| {
                at.and_then(|at| lines.get(at)).is_some_and(|line| !lines::is(line, ""))
            };
            let blank = |wanted: bool, beside| (wanted && is_text(beside)).then_some(&b"\n"[..]);
            new.extend(blank(self.blank_before, old.start.checked_sub(1)));
            new.push(block.as_bytes());
            new.extend(blank(self.blank_after, Some(old.end)));
        }
        lines.splice(old, new);
        Ok(lines::join(&lines))
    }
}
