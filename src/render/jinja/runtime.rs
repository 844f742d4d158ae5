//! The one environment, the helpers that lowered templates call, and running a program.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use minijinja::machinery::{self, CodeGenerator};
use minijinja::value::{Kwargs, Object, ObjectRepr, Rest, ValueKind, ValueOrKwargs};
use minijinja::{AutoEscape, Environment, State, Value};

use super::call::Family;
use super::error::{Result, invalid};
use super::lower::{Body, Program};
use super::{missing, value};

// A template cannot name these: `lower` accepts only the filters in its own tables.
pub const CONCAT: &str = "$concat";
pub const EMIT: &str = "$emit";
pub const FILTER: &str = "$filter";
pub const ITERATE: &str = "$iterate";
pub const LOCATE: &str = "$locate";
pub const PERCENT: &str = "$percent";
pub const PRINT: &str = "$print";
pub const REQUIRE: &str = "$require";
pub const SEAL: &str = "$seal";
pub const STORE: &str = "$store";
pub const TEST: &str = "$test";

/// An instruction costs 1, and so do 64 bytes of text.
const FUEL: u64 = 5_000_000;
const RECURSION_LIMIT: usize = 150;

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut env = Environment::new();
    env.set_debug(false);
    env.set_fuel(Some(FUEL));
    env.set_recursion_limit(RECURSION_LIMIT);
    env.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    env.remove_global("debug");
    env.add_function("dict", dict);
    env.add_global("omit", value::omit());
    env.add_filter(LOCATE, |value: &Value, here: &Value| pass(&missing::locate(value, here)));
    env.add_filter(REQUIRE, |value: &Value| missing::require(value).map(pass));
    env.add_filter(ITERATE, |value: &Value| value::iterable(value).map(pass));
    env.add_filter(STORE, |state: &State, value: &Value| {
        check_storable(state, value, 0).map(|()| pass(value))
    });
    env.add_filter(SEAL, missing::seal);
    env.add_filter(PRINT, value::printed);
    env.add_filter(EMIT, emit);
    env.add_filter(PERCENT, percent);
    env.add_filter(CONCAT, |left: &Value, right: &Value| -> Result<String> {
        Ok(value::text(left)? + &value::text(right)?)
    });
    for (helper, family) in [(FILTER, Family::Filter), (TEST, Family::Test)] {
        env.add_filter(
            helper,
            move |state: &mut State, input: &Value, name: &str, args: Rest<ValueOrKwargs>| {
                family.apply(state, name, input, &args.into_values())
            },
        );
    }
    env
});

pub fn globals<'a>() -> impl Iterator<Item = &'a str> {
    ENVIRONMENT.globals().map(|(name, _)| name)
}

pub enum Outcome {
    Native(Value),
    Text(String),
}

pub fn run(program: &Program, context: Value) -> Result<Outcome> {
    let mut generator = CodeGenerator::new("", "");
    match &program.body {
        Body::Expression(expr) => generator.compile_expr(expr),
        Body::Template(statements) => statements.iter().for_each(|s| generator.compile_stmt(s)),
    }
    let (instructions, _) = generator.finish();
    let blocks = BTreeMap::new();
    let mut text = String::new();
    let (result, state) = {
        let mut output = machinery::make_string_output(&mut text);
        machinery::eval(
            &ENVIRONMENT,
            &instructions,
            context,
            &blocks,
            &mut output,
            AutoEscape::None,
        )?
    };
    Ok(match (&program.body, state.get_extension::<Emitted>()) {
        (Body::Expression(_), _) => Outcome::Native(result.unwrap_or_default()),
        (_, Some(Emitted::One { value, bytes })) if *bytes == text.len() => {
            Outcome::Native(value.clone())
        }
        (_, None) if text.is_empty() => Outcome::Native(().into()),
        _ => Outcome::Text(text),
    })
}

/// Carries a value out of a helper. The engine charges fuel by size for what a filter returns,
/// which would make each mere mention of a long list expensive.
#[derive(Debug)]
struct Passed(Value);

impl Object for Passed {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, _: &Value) -> Option<Value> {
        Some(self.0.clone())
    }
}

fn pass(value: &Value) -> Value {
    Value::from_object(Passed(value.clone()))
}

/// What the template's `{{ }}` tags have printed, leaving out nulls.
enum Emitted {
    One { value: Value, bytes: usize },
    Several,
}

fn emit(state: &mut State, value: &Value) -> Result<String> {
    let text = value::printed(value)?;
    if !value.is_none() {
        if let Some(emitted) = state.get_extension_mut::<Emitted>() {
            *emitted = Emitted::Several;
        } else {
            state.get_or_insert_extension(Emitted::One { value: value.clone(), bytes: text.len() });
        }
    }
    Ok(text)
}

/// Through a namespace, a loop could wrap a value until dropping it overflows the stack. Maps of
/// the context are not entered, since they may be lazy.
fn check_storable(state: &State, value: &Value, nesting: usize) -> Result<()> {
    value::check_nesting(nesting)?;
    let children = match value.downcast_object_ref::<IndexMap<Value, Value>>() {
        Some(map) => map.iter().flat_map(|(key, item)| [key.clone(), item.clone()]).collect(),
        None if value::is_list(value) => value::items(value)?,
        None => return Ok(()),
    };
    state.consume_fuel(1 + children.len() as u64 / 16)?;
    children.iter().try_for_each(|child| check_storable(state, child, nesting + 1))
}

/// Python's `dict()`, which also takes a list of pairs.
fn dict(start: Option<Value>, more: Kwargs) -> Result<Value> {
    let pair = |item: &Value| match <[Value; 2]>::try_from(value::items(item)?) {
        Ok([key, value]) => Ok((key, value)),
        Err(_) => Err(invalid("`dict` takes a map or a list of pairs")),
    };
    let mut pairs = match start {
        Some(map) if value::is_map(&map) => value::pairs(&map)?,
        Some(list) => value::items(&list)?.iter().map(pair).collect::<Result<_>>()?,
        None => Vec::new(),
    };
    pairs.extend(value::pairs(&more.into())?);
    Ok(Value::from_pairs(pairs))
}

/// Python's `%`: it formats text, and a remainder has the sign of the divisor.
fn percent(state: &mut State, left: &Value, right: &Value) -> Result<Value> {
    if left.kind() == ValueKind::String {
        let args = if right.is_tuple() { value::items(right)? } else { vec![right.clone()] };
        return state
            .apply_filter("format", &[std::slice::from_ref(left), args.as_slice()].concat());
    }
    if !left.is_number() || !right.is_number() {
        return Err(invalid(format!("cannot use % on {} and {}", left.kind(), right.kind())));
    }
    if !right.is_true() {
        return Err(invalid("division by zero"));
    }
    if left.is_integer() && right.is_integer() {
        let (left, right) = (i128::try_from(left.clone())?, i128::try_from(right.clone())?);
        let rest = left.wrapping_rem(right);
        return Ok(
            (if rest != 0 && (rest < 0) != (right < 0) { rest + right } else { rest }).into()
        );
    }
    let (left, right) = (f64::try_from(left.clone())?, f64::try_from(right.clone())?);
    Ok((left - right * (left / right).floor()).into())
}
