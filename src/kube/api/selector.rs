//! Label selectors, and the expressions that they share with node selectors.

use serde::{Deserialize, Serialize};

use super::metadata::Labels;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    match_labels: Labels,
    match_expressions: Vec<Requirement>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    #[serde(other)]
    Unknown,
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|rule| rule.is_met_by(labels))
    }

    pub fn uses_label(&self, name: &str) -> bool {
        let keys = self.match_expressions.iter().map(|rule| &rule.key);
        self.match_labels.keys().chain(keys).any(|key| key.contains(name))
    }

    /// Returns the selector in the syntax of `kubectl --selector`, unless it is empty or has an
    /// unknown operator. Either would make the client select more than was meant.
    pub fn to_argument(&self) -> Option<String> {
        let labels = self.match_labels.iter().map(|(key, value)| Some(format!("{key}={value}")));
        let expressions = self.match_expressions.iter().map(Requirement::to_argument);
        let terms: Vec<String> = labels.chain(expressions).collect::<Option<_>>()?;
        (!terms.is_empty()).then(|| terms.join(","))
    }
}

impl Requirement {
    pub(super) fn is_met_by(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key).map(String::as_str))
    }

    pub(super) fn accepts(&self, value: Option<&str>) -> bool {
        let is_listed = self.values.iter().any(|listed| Some(listed.as_str()) == value);
        let number = |text: Option<&str>| text?.parse::<i64>().ok();
        let numbers = number(value).zip(number(self.values.first().map(String::as_str)));
        match self.operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers.is_some_and(|(found, limit)| found > limit),
            Operator::Lt => numbers.is_some_and(|(found, limit)| found < limit),
            Operator::Unknown => false,
        }
    }

    fn to_argument(&self) -> Option<String> {
        let (key, values) = (&self.key, self.values.join(","));
        match self.operator {
            Operator::In => Some(format!("{key} in ({values})")),
            Operator::NotIn => Some(format!("{key} notin ({values})")),
            Operator::Exists => Some(key.clone()),
            Operator::DoesNotExist => Some(format!("!{key}")),
            Operator::Gt | Operator::Lt | Operator::Unknown => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::kube::api::decode;

    #[test]
    fn a_selector_that_is_empty_or_not_understood_never_reaches_the_client() {
        let argument = |selector: Value| decode::<Selector>(selector, "it").unwrap().to_argument();
        let with = |operator: &str| {
            let rule = json!({ "key": "tier", "operator": operator, "values": ["a", "b"] });
            json!({ "matchLabels": { "app": "web" }, "matchExpressions": [rule] })
        };
        assert_eq!(argument(with("NotIn")).unwrap(), "app=web,tier notin (a,b)");
        assert_eq!(argument(with("Matches")), None);
        assert_eq!(argument(json!({ "matchLabels": null })), None);
    }
}
