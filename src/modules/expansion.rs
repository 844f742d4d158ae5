//! Expands `$NAME` and `~` in the words of a `command`, but only where the playbook wrote them. In the
//! value of a variable, both stay text.

use serde_json::Value;

use crate::host::command::Program;
use crate::remote::Script;
use crate::render::{RenderError, Renderer, jinja, texts_in};
use crate::sh;
use crate::source::{Node, NodeKind};

/// These are not characters of any text. They mark the signs of the playbook through a render.
const DOLLAR: char = '\u{fdd0}';
const TILDE: char = '\u{fdd1}';

/// Renders an argument again with its own signs marked. Returns `None` if it has none.
pub fn with_marks(
    node: &Node,
    rendered: &Value,
    renderer: &Renderer,
) -> Result<Option<Value>, RenderError> {
    let marked = mark(node);
    let has_marks = |value: &Value| texts_in(value).iter().any(|it| it.contains([DOLLAR, TILDE]));
    if !has_marks(&marked.to_value()) || has_marks(rendered) {
        return Ok(None);
    }
    // A filter such as `b64encode` may have turned a mark into other text.
    let texts = |value: &Value| Vec::from_iter(texts_in(value).iter().map(|it| unmarked(it)));
    Ok(Some(renderer.node(&marked)?).filter(|marked| texts(marked) == texts(rendered)))
}

fn mark(node: &Node) -> Node {
    let signs =
        |text: &str| text.replace('$', &DOLLAR.to_string()).replace('~', &TILDE.to_string());
    let kind = match &node.kind {
        NodeKind::Text(text) => NodeKind::Text(jinja::map_plain_text(text, signs).into()),
        NodeKind::Verbatim(text) => NodeKind::Verbatim(signs(text).into()),
        NodeKind::List(items) => NodeKind::List(items.iter().map(mark).collect()),
        other => other.clone(),
    };
    Node { span: node.span.clone(), kind }
}

fn unmarked(text: &str) -> String {
    text.replace(DOLLAR, "$").replace(TILDE, "~")
}

pub fn program(marked: &[String]) -> Program {
    let words: Vec<String> = marked.iter().map(|word| unmarked(word)).collect();
    let (mut line, mut shown, mut expands) = (Script::default(), Vec::new(), false);
    for word in marked {
        let mut written = Word::default();
        written.add(word);
        expands |= written.expands;
        line.part(&written.code).code(" ");
        shown.push(written.shown);
    }
    if expands {
        Program::Expanded { words, line, shown: shown.join(" ") }
    } else {
        Program::Arguments(words)
    }
}

#[derive(Default)]
struct Word {
    code: Script,
    /// The word as someone would type it.
    shown: String,
    expands: bool,
}

impl Word {
    fn add(&mut self, word: &str) {
        let mut pieces = self.home(word).split(DOLLAR);
        self.text(pieces.next().unwrap_or_default());
        for piece in pieces {
            let is_in_a_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
            let braced = piece.strip_prefix('{').and_then(|rest| rest.split_once('}'));
            let bare = piece.split_at(piece.find(|it| !is_in_a_name(it)).unwrap_or(piece.len()));
            let (name, rest) = braced.unwrap_or(bare);
            if !name.chars().all(is_in_a_name) || !name.starts_with(|it: char| !it.is_ascii_digit())
            {
                self.text(&format!("${piece}"));
                continue;
            }
            // As in Ansible, a name that is not in the environment stays as it is written. The shell's
            // own variables, such as `IFS`, may be meant for another shell.
            let written =
                if braced.is_some() { format!("${{{name}}}") } else { format!("${name}") };
            let value = sh!("\"$(command -p printenv ", name, " || printf %s ", written, ")\"");
            self.expansion(value, &format!("\"${name}\""));
            self.text(rest);
        }
        if self.shown.is_empty() {
            (self.code, self.shown) = (sh!("''"), "''".into());
        }
    }

    /// Adds a leading `~` or `~user` with its slash, and returns the rest.
    fn home<'a>(&mut self, word: &'a str) -> &'a str {
        let Some(after) = word.strip_prefix(TILDE) else { return word };
        let (user, rest) =
            after.split_once('/').map_or((after, None), |(user, it)| (user, Some(it)));
        let is_plain = user.chars().all(|it| it.is_ascii_alphanumeric() || "_.-@".contains(it));
        // To some shells, `~-` and `~1` are entries of the stack of folders.
        if !is_plain || user.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
            return word;
        }
        let user = if user.is_empty() { Script::default() } else { sh!(user) };
        let code = sh!("~", user, if rest.is_some() { sh!("/") } else { Script::default() });
        self.expansion(code.clone(), code.as_str());
        rest.unwrap_or_default()
    }

    fn expansion(&mut self, code: Script, shown: &str) {
        self.code.part(&code);
        self.shown.push_str(shown);
        self.expands = true;
    }

    fn text(&mut self, text: &str) {
        if !text.is_empty() {
            let quoted = sh!(unmarked(text));
            self.code.part(&quoted);
            self.shown.push_str(quoted.as_str());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_marked_signs_expand_and_nothing_runs() {
        let written = [
            "$HOME/.kube",
            "${HOME}x",
            "$NOPE$IFS",
            "${NOPE}",
            "$1 $(id) ${a b}",
            "~",
            "~/a b",
            "a~",
            "~root",
            "",
        ];
        let marked = written.map(|it| it.replace('$', "\u{fdd0}").replace('~', "\u{fdd1}"));
        let words =
            [&["printf".into(), "%s|".into()], &marked[..], &["$HOME".into(), "~".into()]].concat();
        let Program::Expanded { line, .. } = program(&words) else { panic!("nothing expands") };
        for shell in ["dash", "bash"] {
            let mut command = std::process::Command::new(shell);
            let output = command.args(["-c", line.as_str()]).env("HOME", "/h; *").output().unwrap();
            assert_eq!(
                String::from_utf8_lossy(&output.stdout),
                "/h; */.kube|/h; *x|$NOPE$IFS|${NOPE}|$1 $(id) ${a b}|/h; *|/h; */a b|a~|/root||$HOME|~|",
            );
        }
    }
}
