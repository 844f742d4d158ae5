//! Users, groups and the keys that may log in.

mod aging;
mod authorized_key;
mod group;
mod ssh_key;
mod user;

pub use authorized_key::AUTHORIZED_KEY;
pub use group::GROUP;
pub use user::USER;

use super::{Args, Param, Type};
use crate::source::InputError;

const STATE: Param = Param::optional(&["state"], Type::Choice(&["present", "absent"]))
    .by_default("`present`")
    .about("Whether it should exist.");

/// Whether a word is safe as a name or an id, both in a command and in the account files.
fn is_account(word: &str) -> bool {
    !word.is_empty() && !word.starts_with(['-', '+']) && !word.contains([':', ',', '/'])
}

fn name(args: &Args<'_>, param: &str) -> Result<String, InputError> {
    let name = args.need(param, Args::string)?;
    // A lookup would treat a number as an id, and find another account.
    if is_account(&name) && name.trim().parse::<u64>().is_err() {
        return Ok(name);
    }
    Err(args
        .error(param, format!("`{name}` is not a valid account name"))
        .hint("a name cannot be a number, start with `-` or `+`, or contain `:`, `,` or `/`"))
}

/// Returns the options whose flag is set.
fn switches<const N: usize>(options: [(bool, &str); N]) -> Vec<String> {
    options.into_iter().filter(|(is_set, _)| *is_set).map(|(_, option)| option.to_owned()).collect()
}
