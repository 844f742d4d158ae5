//! A list of host names that stays short, however many hosts there are.

use crate::report::output::escaped;

/// Names are shown until they are this long together.
const MAX_SHOWN_LENGTH: usize = 40;

/// Shows the first few names. The rest are in the page too, for the search and behind a button.
pub fn hosts(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names: Vec<String> = names.into_iter().map(|name| escaped(name.as_ref())).collect();
    let mut length = 0;
    let shown = names.iter().take_while(|name| {
        let has_room = length < MAX_SHOWN_LENGTH;
        length += name.len() + ", ".len();
        has_room
    });
    let (first, rest) = names.split_at(shown.count());
    let rest = match rest.len() {
        0 => String::new(),
        count => format!(
            r#"<span class="rest">, {}</span><button class="more" data-label=" and {count} more" aria-label="Show {count} more hosts"></button>"#,
            rest.join(", ")
        ),
    };
    format!(r#"<span class="hosts">{}{rest}</span>"#, first.join(", "))
}
