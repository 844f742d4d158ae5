//! A play's `serial`, `order` and `max_fail_percentage`.

use std::sync::Arc;

use serde_json::Value;

use super::{Play, before_any_task};
use crate::inventory::{BatchSize, Batches, HostId};
use crate::render::{Renderer, Variables, jinja};
use crate::source::{InputError, Node, sha256};
use crate::types::Type;

const ORDER: Type =
    Type::Choice(&["inventory", "reverse_inventory", "sorted", "reverse_sorted", "shuffle"]);

/// How a play splits its hosts into batches, and how many hosts of a batch may fail.
pub struct Rollout {
    pub batches: Arc<Batches>,
    pub max_fail_percentage: Option<f64>,
}

impl Rollout {
    pub fn of(
        play: &Play,
        hosts: &[HostId],
        variables: &Arc<Variables>,
    ) -> Result<Self, InputError> {
        let render = |node: &Node, keyword| {
            before_any_task(node, keyword, &play.scope, hosts.first().copied(), variables)
        };
        let sizes = play.serial.as_ref().map(|node| sizes(render(node, "serial")?, node));
        let limit = (play.max_fail_percentage.as_ref())
            .map(|node| percentage(&render(node, "max_fail_percentage")?, node));
        let is_share =
            |node: &&Node| render(node, "serial").is_ok_and(|it| it.to_string().contains('%'));
        if let Some(node) =
            play.max_fail_percentage.as_ref().or(play.serial.as_ref().filter(is_share))
            && play.regrouped.as_ref().is_some_and(|it| it.certain.len() < it.possible.len())
        {
            let error = node.span.error("a percentage needs the play's hosts, which depend on a `group_by` that only the run decides");
            return Err(error.hint("give `serial` a number, or put the group into the inventory"));
        }
        let mut hosts = hosts.to_vec();
        if let Some(node) = &play.order {
            let order = ORDER.check("order", render(node, "order")?, node, None)?;
            sort(&mut hosts, order.as_str().unwrap_or_default(), node, play, variables);
        }
        Ok(Self {
            batches: Arc::new(Batches::new(&hosts, &sizes.transpose()?.unwrap_or_default())),
            max_fail_percentage: limit.transpose()?.flatten(),
        })
    }
}

fn sort(hosts: &mut [HostId], order: &str, node: &Node, play: &Play, variables: &Arc<Variables>) {
    match order {
        "sorted" | "reverse_sorted" => hosts.sort_by_key(|host| variables.inventory.name(*host)),
        "shuffle" => hosts.sort_by_cached_key(|host| {
            sha256(Renderer::new(variables, *host, &play.scope).seed(&node.span).as_bytes())
        }),
        _ => {}
    }
    if order.starts_with("reverse_") {
        hosts.reverse();
    }
}

fn sizes(value: Value, node: &Node) -> Result<Vec<BatchSize>, InputError> {
    let size = |value: &Value| {
        let text = jinja::to_text(value);
        BatchSize::parse(&text).ok_or_else(|| {
            let error = node.span.error(format!("`{text}` is not a valid batch size"));
            error.hint("use a whole number, a percentage such as \"25%\", or a list of those")
        })
    };
    match value {
        Value::Null => Ok(Vec::new()),
        Value::Array(values) => values.iter().map(size).collect(),
        value => Ok(vec![size(&value)?]),
    }
}

fn percentage(value: &Value, node: &Node) -> Result<Option<f64>, InputError> {
    if value.is_null() {
        return Ok(None);
    }
    let text = jinja::to_text(value);
    let number = text.trim().trim_end_matches('%').trim().parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).map(Some).ok_or_else(|| {
        node.span
            .error(format!("`{text}` is not a valid percentage"))
            .hint("use a number from 0 to 100")
    })
}
