//! Holds RPMs by excluding them in the manager's configuration, which needs no plugin.

use super::ini;
use crate::host::files::{Follow, RemotePath};
use crate::host::guard::Guarded;
use crate::host::{Halt, View};
use crate::modules::Decision;
use crate::modules::files::Writer;
use crate::sh;

pub fn decide(host: &View<'_>, names: &[String], held: bool) -> Result<Decision, Halt> {
    let [dnf, yum] = ["/etc/dnf/dnf.conf", "/etc/yum.conf"].map(RemotePath::fixed);
    let path = if host.find(&dnf, Follow::Yes)?.entry.is_some() { dnf } else { yum };
    let decision = Writer::default()
        .edit(host, &path, |text| Ok(edit(text.unwrap_or_default(), names, held)))?;
    let verb = if held { "hold" } else { "release" };
    Ok(Decision { summary: format!("{verb} {}", names.join(", ")), ..decision })
}

pub fn for_script(name: &str) -> Guarded {
    let find = sh!("name=", name, " file=/etc/dnf/dnf.conf; [ -f $file ] || file=/etc/yum.conf\n");
    let is_held =
        sh!(find, "sed -n 's/^exclude *=//p' $file | tr ', ' '\\n' | grep -qxF -e \"$name\"");
    let hold = sh! {
        find, "keep_file $file; grep -qs '^.main.' $file || echo '[main]' >>$file\n",
        "grep -q '^exclude *=' $file || sed -i --follow-symlinks '/^.main./a exclude=' $file\n",
        "text=$(awk -v name=\"$name\" '/^exclude *=/ && !done++ { $0 = $0 \" \" name } 1' $file) && printf '%s\\n' \"$text\" >$file",
    };
    Guarded::step(format!("hold {name}"), is_held, hold)
}

/// Returns `None` if the text needs no change.
fn edit(text: &str, names: &[String], held: bool) -> Option<String> {
    let Some(main) = ini::section(text, "main") else {
        return edit(&format!("[main]\n{text}"), names, held);
    };
    let (range, value) =
        ini::setting(text, main.clone(), "exclude").unwrap_or((main.end..main.end, ""));
    let before: Vec<&str> =
        value.split([',', ' ', '\t', '\r', '\n']).filter(|word| !word.is_empty()).collect();
    let mut after = before.clone();
    for name in names {
        if !held {
            after.retain(|listed| listed != name);
        } else if !after.contains(&name.as_str()) {
            after.push(name);
        }
    }
    let line =
        if after.is_empty() { String::new() } else { format!("exclude={}\n", after.join(" ")) };
    (after != before).then(|| ini::splice(text, range, &line))
}

#[cfg(test)]
mod tests {
    use super::edit;

    #[test]
    fn a_hold_keeps_the_operator_s_excludes_and_a_release_undoes_it() {
        let names = ["kubelet".to_owned()];
        let held = edit("[main]\nexclude = a*,\n  b\n[x]\nexclude=c\n", &names, true).unwrap();
        assert_eq!(held, "[main]\nexclude=a* b kubelet\n[x]\nexclude=c\n");
        assert_eq!(edit(&held, &names, true), None);
        let held = edit("[main]\nbest=1", &names, true).unwrap();
        assert_eq!(edit(&held, &names, false).unwrap(), "[main]\nbest=1\n");
    }
}
