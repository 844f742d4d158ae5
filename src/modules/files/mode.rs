//! Permission bits as a playbook writes them: `0644` or `u=rw,go=r`.

#[derive(Debug, Clone, PartialEq)]
pub enum Mode {
    Octal(u32),
    Symbolic(Vec<Clause>),
}

/// One operator with what follows it, such as `go-w`.
#[derive(Debug, Clone, PartialEq)]
pub struct Clause {
    /// The bits of the named classes. If none is named, all bits that are not in the umask apply.
    classes: Option<u32>,
    operator: char,
    permissions: String,
}

const OPERATORS: [char; 3] = ['+', '-', '='];
const ALL: u32 = 0o7777;

impl Mode {
    pub fn parse(text: &str) -> Option<Self> {
        if text.starts_with(|first: char| first.is_ascii_digit()) {
            return u32::from_str_radix(text, 8).ok().filter(|bits| *bits <= ALL).map(Self::Octal);
        }
        let mut clauses = Vec::new();
        for part in text.split(',') {
            let (who, rest) = part.split_at(part.find(OPERATORS)?);
            let classes = who.chars().try_fold(0, |bits, class| Some(bits | class_bits(class)?))?;
            let operators = rest.chars().filter(|letter| OPERATORS.contains(letter));
            for (operator, permissions) in operators.zip(rest.split(OPERATORS).skip(1)) {
                if !permissions.chars().all(|letter| "rwxXstugo".contains(letter)) {
                    return None;
                }
                let classes = (classes != 0).then_some(classes);
                clauses.push(Clause { classes, operator, permissions: permissions.to_owned() });
            }
        }
        Some(Self::Symbolic(clauses))
    }

    pub fn apply(&self, bits: u32, is_directory: bool, umask: u32) -> u32 {
        match self {
            Self::Octal(bits) => *bits,
            Self::Symbolic(clauses) => {
                clauses.iter().fold(bits, |bits, clause| clause.apply(bits, is_directory, umask))
            }
        }
    }
}

fn class_bits(class: char) -> Option<u32> {
    match class {
        'u' => Some(0o4700),
        'g' => Some(0o2070),
        'o' => Some(0o1007),
        'a' => Some(ALL),
        _ => None,
    }
}

impl Clause {
    fn apply(&self, bits: u32, is_directory: bool, umask: u32) -> u32 {
        let meaning = |letter| match letter {
            'r' => 0o444,
            'w' => 0o222,
            'x' => 0o111,
            'X' if is_directory || bits & 0o111 != 0 => 0o111,
            's' => 0o6000,
            't' => 0o1000,
            'u' => (bits >> 6 & 7) * 0o111,
            'g' => (bits >> 3 & 7) * 0o111,
            'o' => (bits & 7) * 0o111,
            _ => 0,
        };
        let named = self.permissions.chars().fold(0, |named, letter| named | meaning(letter));
        let named = named & self.classes.unwrap_or(ALL & !umask);
        match self.operator {
            '+' => bits | named,
            '-' => bits & !named,
            _ => bits & !self.classes.unwrap_or(ALL) | named,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_symbolic_mode_means_what_it_does_to_chmod() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for text in ["u=rw,go=r", "a+X", "+w", "=r", "g=u,o=", "u+s,g-r+w", "o+t", "ug=rwX,o-rwx"] {
            for before in [0o600, 0o755, 0o4711] {
                file.as_file().set_permissions(PermissionsExt::from_mode(before)).unwrap();
                let mut chmod = std::process::Command::new("sh");
                chmod.args(["-c", "umask 022; chmod \"$0\" \"$1\"", text]).arg(file.path());
                assert!(chmod.status().unwrap().success());
                let after = file.path().metadata().unwrap().permissions().mode() & ALL;
                let ours = Mode::parse(text).unwrap().apply(before, false, 0o022);
                assert_eq!(ours, after, "{text} on {before:o}");
            }
        }
    }

    #[test]
    fn an_invalid_mode_is_refused() {
        for text in ["", "0999", "17777", "rw", "u=q", "x=r", "u=r,", "-644"] {
            assert_eq!(Mode::parse(text), None, "{text}");
        }
    }
}
