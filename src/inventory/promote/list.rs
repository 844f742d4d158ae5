//! A TOML list of names, in which each name owns the comments above it and beside it.

use toml_edit::{Array, RawString, Value};

#[derive(Clone, Default)]
pub struct Comments {
    pub above: Vec<String>,
    /// The comment on the same line, including the space before it.
    pub beside: String,
}

pub fn text(raw: Option<&RawString>) -> &str {
    raw.and_then(RawString::as_str).unwrap_or_default()
}

impl Comments {
    pub fn new(above: &str, beside: &str) -> Self {
        let above = above.lines().map(str::trim).filter(|line| line.starts_with('#'));
        let beside = if beside.contains('#') { beside } else { "" };
        Self { above: above.map(str::to_owned).collect(), beside: beside.to_owned() }
    }

    pub fn is_empty(&self) -> bool {
        self.above.is_empty() && self.beside.is_empty()
    }

    pub fn lines_above(&self) -> String {
        self.above.iter().map(|line| format!("{line}\n")).collect()
    }
}

#[derive(Clone)]
pub struct Slot {
    pub value: Value,
    /// The whitespace and comments between the end of the previous line and the name.
    lead: String,
    beside: String,
}

impl Slot {
    pub fn name(&self) -> &str {
        self.value.as_str().unwrap_or_default()
    }

    pub fn comments(&self) -> Comments {
        Comments::new(&self.lead, &self.beside)
    }
}

pub struct List {
    pub slots: Vec<Slot>,
    opening: String,
    closing: String,
    first_lead: String,
    /// The text to put before a name that is added.
    default_lead: String,
}

/// Splits the text between two names at the end of its first line.
fn cut(gap: &str) -> (String, String) {
    let (end_of_line, rest) = gap.split_at(gap.find('\n').unwrap_or(0));
    (end_of_line.to_owned(), rest.to_owned())
}

impl List {
    pub fn read(array: &Array) -> Self {
        let (mut slots, mut opening) = (Vec::<Slot>::new(), String::new());
        for value in array {
            let (beside, lead) = cut(text(value.decor().prefix()));
            *slots.last_mut().map_or(&mut opening, |last| &mut last.beside) = beside;
            slots.push(Slot { value: value.clone(), lead, beside: String::new() });
        }
        let mut end = String::new();
        if let Some(last) = slots.last_mut().filter(|_| !array.trailing_comma()) {
            end.push_str(text(last.value.decor().suffix()));
            last.value.decor_mut().set_suffix("");
        }
        let (beside, closing) = cut(&(end + text(Some(array.trailing()))));
        *slots.last_mut().map_or(&mut opening, |last| &mut last.beside) = beside;
        let default_lead = match slots.last().and_then(|last| last.lead.rsplit_once('\n')) {
            Some((_, indent)) => format!("\n{indent}"),
            None if slots.is_empty() && closing.contains('\n') => "\n  ".into(),
            None => " ".into(),
        };
        let first_lead =
            slots.first().map(|first| first.lead.clone()).filter(|lead| !lead.contains('\n'));
        Self { slots, opening, closing, first_lead: first_lead.unwrap_or_default(), default_lead }
    }

    /// Returns the comments that do not belong to any name.
    pub fn loose_comments(&self) -> Comments {
        Comments::new(&format!("{}{}", self.opening, self.closing), "")
    }

    pub fn push(&mut self, name: &str, comments: &Comments) {
        let new_line = if self.default_lead.contains('\n') { &self.default_lead } else { "\n  " };
        let above: String = comments.above.iter().map(|line| format!("{new_line}{line}")).collect();
        let lead = above + if comments.is_empty() { &self.default_lead } else { new_line };
        self.slots.push(Slot { value: name.into(), lead, beside: comments.beside.clone() });
    }

    pub fn write(self, array: &mut Array) {
        let after = |beside: &str, lead: &str, new_line: &str| match beside.contains('#')
            && !lead.starts_with('\n')
        {
            true => format!("{beside}{new_line}"),
            false => format!("{beside}{lead}"),
        };
        let mut beside = self.opening;
        array.clear();
        for mut slot in self.slots {
            let lead = if array.is_empty() && !slot.lead.contains('\n') {
                &self.first_lead
            } else {
                &slot.lead
            };
            slot.value.decor_mut().set_prefix(after(&beside, lead, "\n  "));
            array.push_formatted(slot.value);
            beside = slot.beside;
        }
        array.set_trailing(after(&beside, &self.closing, "\n"));
    }
}
