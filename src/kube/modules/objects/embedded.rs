//! Settings in a YAML document that is itself one key of a ConfigMap.

use serde_json::{Map, Value};

use super::comments;
use crate::kube::api::patch::{self, Merging};
use crate::modules::Diff;
use crate::render::jinja::to_yaml;
use crate::source::{Source, yaml};

#[derive(Default)]
pub struct Rewritten {
    /// This has the new text of each key that changes.
    pub data: Map<String, Value>,
    pub diffs: Vec<Diff>,
}

pub fn merge(
    live: &Value,
    wanted: &Map<String, Value>,
    merging: &Merging,
) -> Result<Rewritten, String> {
    let mut rewritten = Rewritten::default();
    for (key, settings) in wanted {
        let (place, text) =
            (patch::field("data", key), live["data"][key].as_str().unwrap_or_default());
        let document = yaml::parse(&Source::new(key, text)).map_err(|error| {
            let line = error.span.map(|it| format!(", at line {}", it.line())).unwrap_or_default();
            format!("{place} is not YAML{line}: {}", error.message)
        })?;
        let before = document.to_value();
        if !before.is_object() && !before.is_null() {
            return Err(format!("{place} contains no YAML map to merge into"));
        }
        let Some(patch) = merging.patch(&before, settings) else { continue };
        let after = patch::applied(&before, &patch);
        let changes = patch::changes(&place, &before, &after).into_iter();
        rewritten.diffs.extend(changes.map(|change| super::field_diff("ConfigMap", "", change)));
        let bare = yaml::parse(&Source::new(key, &to_yaml(&after)))
            .map_err(|error| format!("{place} cannot be written: {}", error.message))?;
        rewritten.data.insert(key.clone(), comments::carry_over(&document, &bare).into());
    }
    Ok(rewritten)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn other_settings_stay_and_a_document_that_has_all_is_not_rewritten() {
        let wanted = json!({ "c.yaml": { "a": { "selector": { "x/y": "" } } } });
        let merge = |text: &str| {
            merge(
                &json!({ "data": { "c.yaml": text } }),
                wanted.as_object().unwrap(),
                &Merging::default(),
            )
        };
        let first = merge("# why\nz: 'no'\na:\n  retention: 24h\n").unwrap();
        let text = first.data["c.yaml"].as_str().unwrap();
        assert_eq!(text, "# why\nz: 'no'\na:\n  retention: 24h\n  selector:\n    x/y: ''\n");
        assert_eq!(
            first.diffs,
            [Diff::value(r#"data["c.yaml"].a.selector["x/y"]"#, "none", "\"\"")]
        );
        assert!(merge(text).unwrap().data.is_empty());
        assert!(merge("").is_ok());
        assert!(merge("a: [").err().unwrap().contains("is not YAML"));
        assert!(merge("plain words").err().unwrap().contains("no YAML map"));
    }

    #[test]
    fn every_comment_stays_at_its_setting() {
        let before = "\
# Ask the storage team first.
a:   # the agent
  # in hours
  keep: 24  # not more
  gone: {b: 1}  # an old flag
  url: 'http://a.test/ #top'
  hosts:
  # the first
  - one
  - {name: two}  # the second
script: |
  # no comment
# the end
";
        let after = "\
# Ask the storage team first.
# an old flag
a: # the agent
  # in hours
  keep: 48 # not more
  url: 'http://a.test/ #top'
  hosts:
  # the first
  - one
  - name: two # the second
script: \"# no comment\\n\"
# the end
";
        let wanted = json!({ "c": { "a": { "keep": 48, "gone": null } } });
        let live = json!({ "data": { "c": before } });
        let rewritten = merge(&live, wanted.as_object().unwrap(), &Merging::default()).unwrap();
        assert_eq!(rewritten.data["c"], after);
    }
}
