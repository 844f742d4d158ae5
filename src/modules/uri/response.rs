//! Turns what the host prints of an HTTP response into the result of `uri`.

use serde_json::{Map, Value};

use crate::host::files::Download;
use crate::host::program::Outcome;
use crate::remote::Reply;

/// What the task expects of the response.
#[derive(Clone)]
pub struct Expected {
    /// As it may be shown.
    pub url: String,
    pub statuses: Vec<i64>,
    pub returns_content: bool,
    pub saves: bool,
}

/// Returns the status, its reason and the headers of the last response, and how many were redirects.
fn last_response(head: &str) -> (i64, String, Map<String, Value>, usize) {
    let (mut status, mut reason, mut headers, mut redirects) = (-1, String::new(), Map::new(), 0);
    for line in head.lines().map(str::trim) {
        if line.starts_with("HTTP/") {
            redirects += usize::from((300..400).contains(&status));
            let mut words = line.splitn(3, ' ').skip(1);
            status = words.next().and_then(|code| code.parse().ok()).unwrap_or(-1);
            reason = words.next().unwrap_or_default().to_owned();
            headers.clear();
        } else if let Some((name, value)) = line.split_once(':') {
            let name = name.to_lowercase().replace('-', "_");
            let earlier = headers.get(&name).and_then(Value::as_str).map(|it| format!("{it}, "));
            headers.insert(name, (earlier.unwrap_or_default() + value.trim()).into());
        }
    }
    (status, reason, headers, redirects)
}

/// Resolves a `Location` against the URL that gave it.
fn absolute(base: &str, location: &str) -> String {
    let (scheme, rest) = base.split_once("://").unwrap_or_default();
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let (server, path) = rest.split_once('/').unwrap_or((rest, ""));
    match location {
        _ if location.contains("://") => location.to_owned(),
        _ if location.starts_with("//") => format!("{scheme}:{location}"),
        _ if location.starts_with('/') => format!("{scheme}://{server}{location}"),
        _ => {
            let folder = path.rsplit_once('/').map(|(folder, _)| format!("{folder}/"));
            format!("{scheme}://{server}/{}{location}", folder.unwrap_or_default())
        }
    }
}

impl Expected {
    /// The output is a line with the length of the headers and the last URL, a line with the file
    /// that was saved, the headers, and the body. If there was no response, stderr says why.
    pub fn read(&self, reply: &Reply) -> Outcome {
        let mut parts = reply.stdout.splitn(3, |byte| *byte == b'\n');
        let [first, saved, rest] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let (first, saved) = (String::from_utf8_lossy(first), String::from_utf8_lossy(saved));
        let (length, last_url) = first.split_once(' ').unwrap_or_default();
        let (head, body) = rest.split_at(length.parse().unwrap_or(0).min(rest.len()));
        let (status, reason, headers, redirects) = last_response(&String::from_utf8_lossy(head));
        let is_moved = redirects > 0 && !last_url.is_empty();
        let url =
            &if is_moved { Download::of(last_url).public_url() } else { self.url.clone() }[..];
        let text = |name| headers.get(name).and_then(Value::as_str);
        let kind = text("content_type").and_then(|it| it.split(';').next()).unwrap_or_default();
        let is_json =
            ["json", "javascript"].iter().any(|it| kind.trim().to_lowercase().ends_with(it));
        let location = text("location").map(|location| absolute(url, location));
        let message = match status {
            -1 => format!("the request failed: {}", reply.error_text().trim()),
            _ => format!("{status} {reason}").trim().to_owned(),
        };
        // A server must not be able to set the fields that say how the task ended.
        let mut result = headers;
        result.retain(|name, _| {
            !["skipped", "unreachable", "json", "content", "path", "results"]
                .contains(&name.as_str())
        });
        result.extend(location.map(|location| ("location".to_owned(), location.into())));
        let json = is_json.then(|| serde_json::from_slice::<Value>(body).ok()).flatten();
        result.extend(json.map(|json| ("json".to_owned(), json)));
        result.extend(
            self.returns_content
                .then(|| ("content".to_owned(), String::from_utf8_lossy(body).into())),
        );
        result.extend(
            (self.saves && !saved.is_empty()).then(|| ("path".to_owned(), saved.as_ref().into())),
        );
        let failure = (!self.statuses.contains(&status)).then(|| match status {
            -1 => message.clone(),
            _ => format!("the status is {message}, and not one of {:?}", self.statuses),
        });
        Outcome { result, failure, changed_nothing: saved.is_empty(), ..Outcome::default() }
            .result("status", status)
            .result("url", url)
            .result("redirected", redirects > 0)
            .result("msg", message)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Expected;
    use crate::remote::Reply;

    #[test]
    fn any_output_gives_a_result_and_a_header_cannot_set_the_status() {
        let expected = Expected {
            url: "http://a.test/".into(),
            statuses: vec![200],
            returns_content: true,
            saves: false,
        };
        let head = "HTTP/1.1 500 Oops\r\nStatus: 200\r\nSkipped: yes\r\nLocation: b\r\n\r\n";
        let output = format!("{} http://a.test/\n\n{head}body", head.len());
        let outcome = expected.read(&Reply::success(output.clone()));
        assert_eq!(outcome.failure.unwrap(), "the status is 500 Oops, and not one of [200]");
        let fields = ["status", "location", "content", "skipped"].map(|it| outcome.result.get(it));
        assert_eq!(json!(fields), json!([500, "http://a.test/b", "body", null]));
        for end in 0..output.len() {
            assert!(expected.read(&Reply::success(&output[..end])).failure.is_some());
        }
    }
}
