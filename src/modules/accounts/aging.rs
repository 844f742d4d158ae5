//! When a user's password and account expire.

use crate::host::program::{ProgramAction, Reversal};
use crate::host::{Footprint, Halt, View};
use crate::modules::{Args, Decision, Diff};
use crate::remote::Script;
use crate::sh;
use crate::source::InputError;

/// Each parameter, with its option of `chage` and its field in `/etc/shadow`.
const FIELDS: [(&str, &str, &str); 5] = [
    ("password_expire_min", "-m", "4"),
    ("password_expire_max", "-M", "5"),
    ("password_expire_warn", "-W", "6"),
    ("password_expire_account_disable", "-I", "7"),
    ("expires", "-E", "8"),
];

/// The days that the task gives for each of the fields. A negative number empties the field.
pub struct Aging(Vec<((&'static str, &'static str, &'static str), i64)>);

impl Aging {
    pub fn from_args(args: &Args<'_>) -> Result<Self, InputError> {
        const DAY: f64 = 86_400.0;
        let mut wanted = Vec::new();
        for field @ (name, ..) in FIELDS {
            let days = match args.text(name).map(|seconds| seconds.trim().parse::<f64>()) {
                None => args.number::<i32>(name)?.map(i64::from),
                Some(Ok(seconds)) if seconds.abs() < 1e12 => Some((seconds / DAY).floor() as i64),
                Some(_) => return Err(args.error(name, "`expires` must be seconds since 1970")),
            };
            wanted.extend(days.map(|days| (field, days.max(-1))));
        }
        Ok(Self(wanted))
    }

    pub fn decide(&self, host: &View<'_>, user: &str) -> Result<Decision, Halt> {
        let set = |option: &str, days: &str| {
            Script::words(["chage", option, if days.is_empty() { "-1" } else { days }, user])
        };
        let parts = self.0.iter().map(|((name, option, field), days)| {
            let query = sh!("getent shadow ", user, " | cut -d: -f", field);
            let listed = host.query(query.clone())?.text();
            let before = listed.trim().to_owned();
            let after = if *days < 0 { String::new() } else { days.to_string() };
            // A new user has no line yet, and gets the host's defaults.
            if before == after && !listed.is_empty() {
                return Ok(Decision::default());
            }
            let subject = format!("{name} of {user}");
            let shown =
                |days: &str| if days.is_empty() { "none".into() } else { format!("{days} days") };
            let diff = Diff::value(&subject, shown(&before), shown(&after));
            let restore = set(option, &before);
            let reversal = Reversal { query: query.clone(), before, after: after.clone(), restore };
            let action = ProgramAction::new(
                format!("set {subject}"),
                set(option, &after),
                Footprint::Service,
            )
            .changing(&subject, Some(reversal).filter(|_| !listed.is_empty()));
            let mut decision = Decision::change(format!("set {subject}"), vec![action.into()]);
            decision.leave_output(query, after + "\n");
            Ok(decision.diff(diff))
        });
        Ok(Halt::all(parts)?.into_iter().fold(Decision::default(), Decision::and))
    }
}
