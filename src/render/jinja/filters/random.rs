//! The filters that depend on chance. Without a `seed`, they draw from the run's own.

use minijinja::{State, Value};

use super::super::call::{Call, Entry};
use super::super::error::{Result, invalid};
use super::super::twister::Twister;
use super::super::{crypt, meter, value};

/// The name under which a context gives the text that decides a template's random choices.
pub const SEED: &str = "$seed";

pub const TABLE: &[Entry] = &[
    Entry::with_state("random", &["start", "step", "seed"], random),
    Entry::with_state("shuffle", &["seed"], |state, c| {
        let mut items = c.input_items()?;
        let mut twister = twister(state, c.optional("seed").filter(|seed| seed.is_true()))?;
        for last in (1..items.len()).rev() {
            items.swap(last, twister.below(last as u128 + 1) as usize);
        }
        Ok(items.into())
    }),
    Entry::with_state("password_hash", &["hashtype", "salt", "salt_size", "rounds"], password_hash),
];

/// How often the template has drawn so far, so that each draw differs.
struct Draws(u64);

pub fn next_seed(state: &mut State) -> Result<String> {
    let seed = state.lookup(SEED).ok_or_else(|| invalid("nothing can be random here"))?;
    let draws = state.get_or_insert_extension(Draws(0));
    draws.0 += 1;
    Ok(format!("{seed} {}", draws.0))
}

fn twister(state: &mut State, seed: Option<&Value>) -> Result<Twister> {
    meter::visit(Twister::BYTES)?;
    match seed {
        None => Ok(Twister::from_text(&next_seed(state)?)),
        Some(seed) if seed.is_integer() => {
            Ok(Twister::from_number(i128::try_from(seed.clone())?.unsigned_abs()))
        }
        Some(seed) => (seed.as_str().map(Twister::from_text))
            .ok_or_else(|| invalid("`seed` must be text or a whole number")),
    }
}

fn random(state: &mut State, call: &Call) -> Result<Value> {
    let mut twister = twister(state, call.optional("seed"))?;
    let number = |name| call.optional(name).filter(|it| it.is_true()).cloned().map(i64::try_from);
    let (start, step) = (number("start").transpose()?, number("step").transpose()?);
    let empty = || invalid("there is nothing to choose from");
    if !call.input.is_integer() {
        if start.or(step).is_some() {
            return Err(invalid("`start` and `step` go only with a number"));
        }
        let items = call.input_items()?;
        return items.get(twister.below(items.len() as u128) as usize).cloned().ok_or_else(empty);
    }
    let (start, step) = (i128::from(start.unwrap_or(0)), i128::from(step.unwrap_or(1)));
    let width = i128::try_from(call.input.clone())?.checked_sub(start);
    let width = width.filter(|width| width.signum() == step.signum()).ok_or_else(empty)?;
    let steps = twister.below(width.unsigned_abs().div_ceil(step.unsigned_abs()));
    Ok(start.wrapping_add(step.wrapping_mul(steps as i128)).into())
}

fn password_hash(state: &mut State, call: &Call) -> Result<Value> {
    let scheme = call.given("hashtype").map_or(Ok("sha512".into()), value::text)?;
    let salt = match call.optional("salt") {
        Some(salt) => value::text(salt)?,
        None => {
            let size = call.count("salt_size")?.unwrap_or(crypt::SALT_BYTES);
            crypt::salt(&mut twister(state, None)?, size.min(crypt::SALT_BYTES + 1))
        }
    };
    let hash = crypt::hash(&scheme, &call.input_text()?, &salt, call.count("rounds")?);
    Ok(hash.map_err(invalid)?.into())
}
