//! Joins the steps that simply follow each other within a template into one card, which keeps a
//! picture of a hundred tasks readable. A handler goes on the card that notifies it, if only one does.

use std::collections::{BTreeMap, BTreeSet};

use crate::report::output::inert;
use crate::report::words::{clipped, some_of};
use crate::review::{Link, Outline, Role, Stop, Wait};

const MAX_LABEL: usize = 56;

pub struct Picture<'a> {
    pub cards: Vec<Card<'a>>,
    /// By the cards that they lead from and to.
    pub arrows: BTreeMap<(usize, usize), Wait>,
}

pub struct Card<'a> {
    /// The index of the step that starts its play.
    pub play: usize,
    pub first: &'a Stop,
    /// None for the card that opens a play.
    pub tasks: Vec<&'a Stop>,
}

impl<'a> Picture<'a> {
    pub fn of(outline: &'a Outline) -> Self {
        let (steps, plays) = (&outline.steps, outline.plays());
        let mut followers = vec![0; steps.len()];
        for link in steps.iter().flat_map(|it| &it.after).filter(|it| it.kind != Wait::Notify) {
            followers.get_mut(link.step).into_iter().for_each(|count| *count += 1);
        }
        let (mut cards, mut card_of) = (Vec::<Card<'a>>::new(), Vec::<usize>::new());
        for (at, stop) in steps.iter().enumerate() {
            let notifiers = stop.after.iter().filter(|link| link.kind == Wait::Notify);
            let notifiers: BTreeSet<usize> =
                notifiers.filter_map(|it| card_of.get(it.step).copied()).collect();
            if let (Some(card), 1) = (notifiers.first(), notifiers.len()) {
                cards[*card].tasks.push(stop);
                card_of.push(*card);
                continue;
            }
            let continues = |card: &&mut Card<'a>| {
                let chain = [Link { step: at - 1, kind: Wait::Follows }];
                let is_next = stop.after == chain && followers[at - 1] == 1;
                (card.first.kind, &card.first.template) == (stop.kind, &stop.template)
                    && (stop.kind == Role::Handler || stop.kind == Role::Task && is_next)
            };
            match cards.last_mut().filter(continues) {
                Some(card) => card.tasks.push(stop),
                None => {
                    let tasks = Vec::from_iter((stop.kind != Role::Play).then_some(stop));
                    cards.push(Card { play: plays[at], first: stop, tasks });
                }
            }
            card_of.push(cards.len() - 1);
        }
        let mut arrows = BTreeMap::new();
        for (stop, to) in steps.iter().zip(&card_of) {
            for link in &stop.after {
                if let Some(from) = card_of.get(link.step).filter(|from| *from != to) {
                    let kind = arrows.entry((*from, *to)).or_insert(link.kind);
                    *kind = link.kind.max(*kind);
                }
            }
        }
        Self { cards, arrows }
    }

    /// The cards of each play, with their indexes.
    pub fn by_play(&self) -> BTreeMap<usize, Vec<(usize, &Card<'a>)>> {
        let mut plays = BTreeMap::<_, Vec<_>>::new();
        self.cards.iter().enumerate().for_each(|it| plays.entry(it.1.play).or_default().push(it));
        plays
    }
}

impl Card<'_> {
    pub fn title(&self) -> Option<String> {
        Some(label(&match (self.first.kind, &self.first.template) {
            (Role::Play, _) => self.first.name.clone(),
            (Role::Handler, Some(template)) => format!("{template}: handlers"),
            (Role::Handler, None) => "handlers".to_owned(),
            (Role::Task, template) => template.clone()?,
        }))
    }

    pub fn lines(&self) -> Vec<String> {
        match self.first.kind {
            Role::Play => {
                let hosts = label(&format!("on {}", some_of(&self.first.hosts, 2)));
                [hosts].into_iter().chain(in_batches(self.first)).collect()
            }
            _ => self.tasks.iter().map(|task| label(&numbered(task))).collect(),
        }
    }
}

pub fn in_batches(play: &Stop) -> Option<String> {
    (!play.batches.is_empty()).then(|| format!("in {} batches", play.batches.len()))
}

pub fn numbered(stop: &Stop) -> String {
    let number = match stop.number {
        _ if stop.kind == Role::Handler => "↻ ".to_owned(),
        Some(number) => format!("{number}. "),
        None => String::new(),
    };
    let rescue = if stop.rescue { "rescue: " } else { "" };
    format!("{number}{rescue}{}{}", stop.name, if stop.once { " (once)" } else { "" })
}

fn label(text: &str) -> String {
    clipped(&inert(text).replace(['\n', '\t'], " "), MAX_LABEL)
}

/// What stands beside an arrow.
pub fn caption(wait: Wait) -> &'static str {
    match wait {
        Wait::Follows => "",
        Wait::Notify => "notifies",
        Wait::AfterPlay => "then, on all hosts",
        Wait::Needs => "needed by",
    }
}
