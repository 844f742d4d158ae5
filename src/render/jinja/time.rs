//! Python's dates and the differences between them, for `now`, `to_datetime` and `strftime`.

use std::sync::Arc;

use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use minijinja::value::{Kwargs, Object, ObjectRepr};
use minijinja::{State, Value};

use super::call::{Call, Entry};
use super::error::{Result, invalid};
use super::value;

/// The name under which a context gives the run's time, in microseconds since 1970.
pub const NOW: &str = "$now";
const DAY_MICROS: i128 = 86_400_000_000;

pub const TABLE: &[Entry] = &[
    Entry::new("to_datetime", &["format"], to_datetime),
    Entry::with_state("strftime", &["second", "utc"], |state, c| {
        let out_of_range = || invalid("`second` must be a number of seconds since 1970");
        let time = match c.optional("second").map(value::text).transpose()? {
            None => run_time(state)?,
            Some(text) => (text.trim().parse::<f64>().ok())
                .and_then(|seconds| Timestamp::from_microsecond((seconds * 1e6) as i64).ok())
                .ok_or_else(out_of_range)?,
        };
        format(&time.to_zoned_datetime(zone(c.flag("utc", false))), &c.input_text()?)
    }),
];

/// A date and a time of day. Without an offset, it is in the controller's time zone.
#[derive(Debug)]
struct Date {
    civil: DateTime,
    offset: Option<jiff::tz::Offset>,
}

#[derive(Debug)]
struct Difference(SignedDuration);

fn zone(is_utc: bool) -> TimeZone {
    if is_utc { TimeZone::UTC } else { TimeZone::system() }
}

fn run_time(state: &State) -> Result<Timestamp> {
    let micros = state.lookup(NOW).and_then(|now| now.as_i64());
    let time = micros.and_then(|micros| Timestamp::from_microsecond(micros).ok());
    time.ok_or_else(|| invalid("the time is not known here"))
}

pub fn now(state: &State, utc: Option<bool>, fmt: Option<String>, named: Kwargs) -> Result<Value> {
    let (utc, fmt) = (utc.or(named.get("utc")?), fmt.or(named.get("fmt")?));
    named.assert_all_used()?;
    let civil = zone(utc == Some(true)).to_datetime(run_time(state)?);
    let date = Date { civil, offset: None };
    match fmt {
        Some(pattern) => date.format(&pattern),
        None => Ok(Value::from_object(date)),
    }
}

fn to_datetime(call: &Call) -> Result<Value> {
    let pattern = call.text_or("format", "%Y-%m-%d %H:%M:%S")?;
    let mismatch = |_| invalid("the text does not match the format");
    let text = call.input_text()?;
    // Python's `%z` also takes `Z` and a colon, and its `%Z` takes a name that it then ignores.
    let name = ["UTC", "GMT"].into_iter().find(|name| text.contains(name)).unwrap_or("%Z");
    let parse = |offset| strtime::parse(pattern.replace("%z", offset).replace("%Z", name), &text);
    let parsed = parse("%z").or_else(|_| parse("%:z")).or_else(|_| parse("Z")).map_err(mismatch)?;
    let date = parsed.to_date().or_else(|_| {
        let (month, day) = (parsed.month().unwrap_or(1), parsed.day().unwrap_or(1));
        jiff::civil::Date::new(parsed.year().unwrap_or(1900), month, day)
    });
    let civil = date.map_err(mismatch)?.to_datetime(parsed.to_time().map_err(mismatch)?);
    let offset = parsed.offset().or(pattern.contains("%z").then_some(jiff::tz::Offset::UTC));
    Ok(Value::from_object(Date { civil, offset }))
}

fn format(time: &ZonedDateTime, pattern: &str) -> Result<Value> {
    value::check_size(pattern.len().saturating_mul(128))?;
    // Python's `%f` is always six digits, and its `%c` and `%x` are those of the C locale.
    let translate =
        |part: &str| part.replace("%f", "%6f").replace("%c", "%a %b %e %T %Y").replace("%x", "%D");
    let pattern = pattern.split("%%").map(translate).collect::<Vec<_>>().join("%%");
    Ok(strtime::format(pattern, time).map_err(|_| invalid("the time format is not valid"))?.into())
}

impl Date {
    fn zoned(&self) -> Result<ZonedDateTime> {
        let zone = self.offset.map_or_else(TimeZone::system, TimeZone::fixed);
        zone.to_zoned_datetime(self.civil).map_err(|_| invalid("the date is out of range"))
    }

    fn format(&self, pattern: &str) -> Result<Value> {
        match self.offset {
            Some(_) => format(&self.zoned()?, pattern),
            None => format(&self.zoned()?, &pattern.replace("%z", "").replace("%Z", "")),
        }
    }

    fn text(&self, separator: char) -> String {
        let fraction = if self.civil.subsec_nanosecond() == 0 { "" } else { ".%6f" };
        let offset = self.offset.and_then(|_| self.zoned().ok());
        let offset = offset.map(|it| it.strftime("%:z").to_string()).unwrap_or_default();
        format!("{}{offset}", self.civil.strftime(&format!("%F{separator}%T{fraction}")))
    }

    fn since(&self, other: &Self) -> SignedDuration {
        let east = |it: &Self| i64::from(it.offset.map_or(0, |offset| offset.seconds()));
        self.civil.duration_since(other.civil) - SignedDuration::from_secs(east(self) - east(other))
    }
}

impl Object for Date {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let civil = self.civil;
        Some(match key.as_str()? {
            "year" => civil.year().into(),
            "month" => civil.month().into(),
            "day" => civil.day().into(),
            "hour" => civil.hour().into(),
            "minute" => civil.minute().into(),
            "second" => civil.second().into(),
            "microsecond" => (civil.subsec_nanosecond() / 1000).into(),
            _ => return None,
        })
    }

    fn call_method(self: &Arc<Self>, _: &mut State, name: &str, args: &[Value]) -> Result<Value> {
        match (name, args) {
            ("strftime", [pattern]) => self.format(&value::text(pattern)?),
            ("isoformat", []) => Ok(self.text('T').into()),
            ("timestamp", []) => {
                Ok((self.zoned()?.timestamp().as_microsecond() as f64 / 1e6).into())
            }
            ("weekday", []) => Ok(self.civil.weekday().to_monday_zero_offset().into()),
            ("isoweekday", []) => Ok(self.civil.weekday().to_monday_one_offset().into()),
            _ => Err(minijinja::ErrorKind::UnknownMethod.into()),
        }
    }
}

impl Difference {
    /// Returns the days, seconds and microseconds. Only the days can be negative.
    fn parts(&self) -> [i128; 3] {
        let micros = self.0.as_micros();
        let rest = micros.rem_euclid(DAY_MICROS);
        [micros.div_euclid(DAY_MICROS), rest / 1_000_000, rest % 1_000_000]
    }

    fn text(&self) -> String {
        let [days, seconds, micros] = self.parts();
        let days = match days {
            0 => String::new(),
            1 | -1 => format!("{days} day, "),
            _ => format!("{days} days, "),
        };
        let fraction = if micros == 0 { String::new() } else { format!(".{micros:06}") };
        format!("{days}{}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
    }
}

impl Object for Difference {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let mut parts = ["days", "seconds", "microseconds"].into_iter().zip(self.parts());
        parts.find(|(name, _)| key.as_str() == Some(name)).map(|(_, part)| part.into())
    }

    fn call_method(self: &Arc<Self>, _: &mut State, name: &str, args: &[Value]) -> Result<Value> {
        match (name, args) {
            ("total_seconds", []) => Ok(self.0.as_secs_f64().into()),
            _ => Err(minijinja::ErrorKind::UnknownMethod.into()),
        }
    }
}

/// Returns a date or a difference as Python prints it, and `None` for any other value.
pub fn text(value: &Value) -> Option<String> {
    let date = value.downcast_object_ref::<Date>().map(|date| date.text(' '));
    date.or_else(|| value.downcast_object_ref().map(Difference::text))
}

/// Returns `None` unless both are dates, or both are differences.
pub fn between(left: &Value, right: &Value) -> Option<SignedDuration> {
    if let Some(Difference(left)) = left.downcast_object_ref() {
        return left.checked_sub(right.downcast_object_ref::<Difference>()?.0);
    }
    Some(left.downcast_object_ref::<Date>()?.since(right.downcast_object_ref()?))
}

/// Implements `-` in a template that may have dates.
pub fn minus(left: &Value, right: &Value) -> Result<Value> {
    if let Some(duration) = between(left, right) {
        return Ok(Value::from_object(Difference(duration)));
    }
    if left.is_integer() && right.is_integer() {
        let rest = i128::try_from(left.clone())?.checked_sub(right.clone().try_into()?);
        return rest.map(Value::from).ok_or_else(|| invalid("a number is out of range"));
    }
    if !left.is_number() || !right.is_number() {
        return Err(invalid(format!("cannot use - on {} and {}", left.kind(), right.kind())));
    }
    Ok((f64::try_from(left.clone())? - f64::try_from(right.clone())?).into())
}
