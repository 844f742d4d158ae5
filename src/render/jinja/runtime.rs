//! Runs a program in the shared environment, which has the helpers that lowered templates call.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use minijinja::machinery::{self};
use minijinja::value::{Kwargs, Object, ObjectRepr, Rest, ValueKind, ValueOrKwargs};
use minijinja::{AutoEscape, Environment, State, Value};

use super::call::Family;
use super::error::{Result, invalid};
use super::lower::Program;
use super::{meter, methods, missing, mutable, shape, time, value};
use crate::limits::{CALL_DEPTH, STEPS};

// A template cannot name these, because `lower` accepts only the filters in its own tables.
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
pub const MINUS: &str = "$minus";
pub const THAW: &str = "$thaw";
pub const THAW_VARIABLE: &str = "$thaw_variable";

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut env = Environment::new();
    env.set_debug(false);
    env.set_fuel(Some(STEPS));
    env.set_recursion_limit(CALL_DEPTH);
    env.set_unknown_method_callback(method);
    env.remove_global("debug");
    env.add_function("dict", dict);
    env.add_function("namespace", namespace);
    env.add_function("now", time::now);
    env.add_function("undef", |_: Rest<ValueOrKwargs>| missing::at(missing::Origin::Unknown));
    env.add_function("cycler", |items: Rest<Value>| minijinja_contrib::globals::cycler(items.0));
    env.add_function("joiner", minijinja_contrib::globals::joiner);
    env.add_filter(MINUS, time::minus);
    env.add_filter(THAW, |value: &Value| mutable::thaw(value).map(|it| pass(&it)));
    env.add_filter(THAW_VARIABLE, |state: &mut State, value: &Value, name: &str| {
        mutable::variable(state, value, name).map(|it| pass(&it))
    });
    env.add_global("omit", value::omit());
    env.add_filter(LOCATE, |state: &State, value: &Value, here: &Value| {
        meter::note_fuel(state).map(|()| pass(&missing::locate(value, here)))
    });
    env.add_filter(REQUIRE, |value: &Value| missing::require(value).map(pass));
    env.add_filter(ITERATE, |value: &Value| value::iterable(value).map(pass));
    env.add_filter(STORE, |value: &Value| shape::check_stored(value).map(|_| pass(value)));
    env.add_filter(SEAL, |value: Value| shape::check(&value).and_then(|_| missing::seal(value)));
    env.add_filter(PRINT, value::printed);
    env.add_filter(EMIT, emit);
    env.add_filter(PERCENT, percent);
    env.add_filter(CONCAT, |left: &Value, right: &Value| -> Result<String> {
        let (left, right) = (value::text(left)?, value::text(right)?);
        value::check_size(left.len() + right.len()).map(|()| left + &right)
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
    run_and_then(program, context, |outcome, _| Ok(outcome))
}

/// `then` can use the template's variables and macros, which last only as long as its state.
pub fn run_and_then<T>(
    program: &Program,
    context: Value,
    then: impl FnOnce(Outcome, &mut State) -> Result<T>,
) -> Result<T> {
    let blocks = BTreeMap::new();
    let mut text = String::new();
    let (result, mut state) = {
        let mut output = machinery::make_string_output(&mut text);
        machinery::eval(
            &ENVIRONMENT,
            &program.instructions,
            context,
            &blocks,
            &mut output,
            AutoEscape::None,
        )?
    };
    meter::note_fuel(&state)?;
    let outcome = match (program.is_expression, state.get_extension::<Emitted>()) {
        (true, _) => Outcome::Native(result.unwrap_or_default()),
        (_, Some(Emitted::One { value, bytes })) if *bytes == text.len() => {
            Outcome::Native(value.clone())
        }
        (_, None) if text.is_empty() => Outcome::Native(().into()),
        _ => Outcome::Text(text),
    };
    then(outcome, &mut state)
}

/// Wraps the result of a helper. minijinja charges fuel by size for what a filter returns, which
/// would make every mention of a long list expensive.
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

/// What the template's `{{ }}` tags have printed, apart from nulls.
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

fn method(state: &mut State, value: &Value, name: &str, args: &[Value]) -> Result<Value> {
    match name {
        "split" => value::check_pieces(value, args.first())?,
        "splitlines" => value::check_pieces(value, Some(&"\n".into()))?,
        "join" => args.iter().try_for_each(|arg| shape::check(arg).map(drop))?,
        "format" => check_format(value.as_str().unwrap_or_default(), args)?,
        _ => meter::visit(value.as_str().map_or(0, str::len))?,
    }
    if let Some(result) = methods::call(value, name, args) {
        return result;
    }
    minijinja_contrib::pycompat::unknown_method_callback(state, value, name, args)
}

/// Bounds the result, because minijinja pads a field to any width and repeats an argument any
/// number of times.
fn check_format(format: &str, args: &[Value]) -> Result<()> {
    let largest = args.iter().try_fold(0, |most, arg| shape::check(arg).map(|it| it.max(most)))?;
    let mut bytes = 0_usize;
    for field in format.split('{').skip(1) {
        let spec = field.split('}').next().and_then(|field| field.split_once(':'));
        let numbers = spec.unwrap_or_default().1.split(|letter: char| !letter.is_ascii_digit());
        let widths = numbers.filter(|it| !it.is_empty()).map(|it| it.parse().unwrap_or(usize::MAX));
        bytes = widths.fold(bytes.saturating_add(largest), usize::saturating_add);
    }
    value::check_size(bytes)
}

fn namespace(state: &mut State, start: Rest<ValueOrKwargs>) -> Result<Value> {
    let start = start.into_values();
    for map in &start {
        shape::check_stored(&Value::from_pairs(value::pairs(map)?))?;
    }
    Value::from_function(minijinja::functions::namespace).call(state, &start)
}

/// Returns the entries of a map, or of a list of pairs.
pub fn pairs_in(source: &Value) -> Result<Vec<(Value, Value)>> {
    let pair = |item: &Value| match <[Value; 2]>::try_from(value::items(item)?) {
        Ok([key, value]) => Ok((key, value)),
        Err(_) => Err(invalid("expected a map or a list of pairs")),
    };
    if value::is_map(source) {
        value::pairs(source)
    } else {
        value::items(source)?.iter().map(pair).collect()
    }
}

/// Implements Python's `dict()`, which also takes a list of pairs.
fn dict(start: Option<Value>, more: Kwargs) -> Result<Value> {
    let mut pairs = start.as_ref().map_or(Ok(Vec::new()), pairs_in)?;
    pairs.extend(value::pairs(&more.into())?);
    let map = Value::from_pairs(pairs);
    shape::check(&map).map(|_| map)
}

/// Implements Python's `%`, which formats text, and whose remainder has the sign of the divisor.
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
