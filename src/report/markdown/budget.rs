//! Keeps a comment within GitHub's size, by leaving out what matters least and saying so.

use crate::report::words::counted;

/// GitHub counts characters, of which there are never more than bytes.
const MAX_COMMENT: usize = 65_536;
const ROOM_FOR_NOTICE: usize = 500;

#[derive(Clone, Copy, PartialEq)]
pub enum Rank {
    /// Few and of bounded size, so never cut.
    Frame,
    Alert,
    Failure,
    Touch,
    Warning,
    Summary,
    Odd,
    Heading,
    Change,
}

pub struct Part {
    rank: Rank,
    brief: String,
    /// With its details.
    pub full: Option<String>,
}

impl Part {
    pub fn new(rank: Rank, brief: String) -> Self {
        Self { rank, brief, full: None }
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Form {
    Cut,
    Brief,
    Full,
}

/// The order in which parts get room. The number divides the remaining room. Alerts start with
/// half, so that they cannot crowd out the failures, and the failures leave as much to the alerts.
const CLAIMS: [(Rank, Form, usize); 13] = [
    (Rank::Frame, Form::Brief, 1),
    (Rank::Alert, Form::Brief, 2),
    (Rank::Failure, Form::Brief, 1),
    (Rank::Alert, Form::Brief, 1),
    (Rank::Touch, Form::Brief, 1),
    (Rank::Failure, Form::Full, 1),
    (Rank::Warning, Form::Brief, 2),
    (Rank::Summary, Form::Brief, 2),
    (Rank::Heading, Form::Brief, 2),
    (Rank::Odd, Form::Brief, 1),
    (Rank::Odd, Form::Full, 2),
    (Rank::Change, Form::Brief, 1),
    (Rank::Change, Form::Full, 1),
];

fn text(part: &Part, form: Form) -> &str {
    match form {
        Form::Cut => "",
        Form::Brief => &part.brief,
        Form::Full => part.full.as_ref().unwrap_or(&part.brief),
    }
}

/// The first part is the title, and the notice of what was cut follows it.
pub fn fit(parts: &[Part]) -> String {
    let whole: String = parts.iter().map(|part| text(part, Form::Full)).collect();
    if whole.len() <= MAX_COMMENT {
        return whole;
    }
    let (mut forms, mut left) = (vec![Form::Cut; parts.len()], MAX_COMMENT - ROOM_FOR_NOTICE);
    for (rank, wanted, divisor) in CLAIMS {
        let mut room = left / divisor;
        for (part, form) in parts.iter().zip(&mut forms).filter(|(part, _)| part.rank == rank) {
            let cost = text(part, wanted).len().saturating_sub(text(part, *form).len());
            if *form < wanted && cost <= room {
                (*form, room, left) = (wanted, room - cost, left - cost);
            }
        }
    }
    let mut texts: Vec<&str> = parts.iter().zip(&forms).map(|(it, form)| text(it, *form)).collect();
    let notice = notice(parts, &forms);
    texts.insert(texts.len().min(1), &notice);
    texts.concat()
}

fn notice(parts: &[Part], forms: &[Form]) -> String {
    let all = || parts.iter().zip(forms);
    let cut = |ranks: &[Rank]| {
        all().filter(|(part, form)| **form == Form::Cut && ranks.contains(&part.rank)).count()
    };
    let shortened = all().filter(|(part, form)| **form == Form::Brief && part.full.is_some());
    let losses = [
        ("", cut(&[Rank::Alert]), "alert"),
        ("", cut(&[Rank::Failure]), "failure"),
        ("", cut(&[Rank::Touch]), "cluster or controller task"),
        ("", cut(&[Rank::Warning]), "warning"),
        ("", cut(&[Rank::Summary]), "summary line"),
        ("", cut(&[Rank::Heading]), "heading"),
        ("", cut(&[Rank::Odd, Rank::Change]), "result"),
        ("the details of ", shortened.count(), "result"),
    ];
    let losses = losses.iter().filter(|(_, count, _)| *count > 0);
    let losses: Vec<_> =
        losses.map(|(of, count, noun)| format!("{of}{}", counted(*count, noun))).collect();
    format!(
        "> [!WARNING]\n> **Cut to fit a comment.** Left out: {}. `--format html` has everything.\n\n",
        losses.join(", ")
    )
}
