//! Declares filters and tests, looks them up, and binds their arguments.

use std::collections::HashMap;
use std::sync::LazyLock;

use minijinja::value::Kwargs;
use minijinja::{State, Value};

use super::error::{Result, invalid};
use super::{filters, meter, missing, predicates, shape, value};

#[derive(Clone, Copy)]
pub enum Family {
    Filter,
    Test,
}

/// Which undefined operands a filter or test accepts. Any other undefined operand becomes its
/// result.
#[derive(Clone, Copy, PartialEq)]
pub enum Takes {
    Defined,
    /// The items of the input, and the arguments, may be undefined.
    UndefinedItems,
    Undefined,
}

#[derive(Clone, Copy)]
enum Run {
    Plain(fn(&Call) -> Result<Value>),
    WithState(fn(&mut State, &Call) -> Result<Value>),
    /// minijinja's implementation, which has the same name and behaves as Jinja's does.
    Engine,
}

pub struct Entry {
    pub name: &'static str,
    /// The parameter names in order. `*` takes any further positional arguments, and `**` any other
    /// keywords.
    params: &'static [&'static str],
    run: Run,
    pub takes: Takes,
    /// Whether it puts its operands into new lists or maps.
    wraps: bool,
}

impl Entry {
    pub const fn new(
        name: &'static str,
        params: &'static [&'static str],
        run: fn(&Call) -> Result<Value>,
    ) -> Self {
        Self { name, params, run: Run::Plain(run), takes: Takes::Defined, wraps: false }
    }

    pub const fn with_state(
        name: &'static str,
        params: &'static [&'static str],
        run: fn(&mut State, &Call) -> Result<Value>,
    ) -> Self {
        Self { name, params, run: Run::WithState(run), takes: Takes::Defined, wraps: false }
    }

    pub const fn engine(name: &'static str) -> Self {
        Self { name, params: &[], run: Run::Engine, takes: Takes::Defined, wraps: false }
    }

    pub const fn wrapping(self) -> Self {
        Self { wraps: true, ..self }
    }

    pub const fn taking(self, takes: Takes) -> Self {
        Self { takes, ..self }
    }
}

type Index = HashMap<&'static str, &'static Entry>;

fn index(tables: &[&'static [Entry]], aliases: &[(&'static str, &str)]) -> Index {
    let mut index: Index = tables.iter().copied().flatten().map(|e| (e.name, e)).collect();
    for (alias, name) in aliases {
        index.extend(index.get(name).copied().map(|entry| (*alias, entry)));
    }
    index
}

impl Family {
    fn index(self) -> &'static Index {
        static FILTERS: LazyLock<Index> =
            LazyLock::new(|| index(filters::TABLES, filters::ALIASES));
        static TESTS: LazyLock<Index> = LazyLock::new(|| {
            index(&[predicates::TABLE, filters::address::TESTS], predicates::ALIASES)
        });
        match self {
            Self::Filter => &FILTERS,
            Self::Test => &TESTS,
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Filter => "filter",
            Self::Test => "test",
        }
    }

    /// The names are sorted, so that a suggestion is the same on every run.
    pub fn names(self) -> Vec<&'static str> {
        let mut names: Vec<_> = self.index().keys().copied().collect();
        names.sort_unstable();
        names
    }

    pub fn find(self, name: &str) -> Option<&'static Entry> {
        self.index().get(super::without_collection(name)).copied()
    }

    pub fn apply(
        self,
        state: &mut State,
        name: &str,
        input: &Value,
        args: &[Value],
    ) -> Result<Value> {
        let entry = self
            .find(name)
            .ok_or_else(|| invalid(format!("this {} is not supported", self.noun())))?;
        let call = Call::new(entry, input, args)?;
        if let Some(marker) = call.undefined_operand() {
            return Ok(marker);
        }
        let text = input.as_str().map_or(0, str::len);
        value::check_size(text).and_then(|()| meter::visit(text))?;
        let result = match entry.run {
            Run::Plain(run) => call.check_arguments().and_then(|()| run(&call)),
            Run::WithState(run) => call.check_arguments().and_then(|()| run(state, &call)),
            Run::Engine => {
                let args = [std::slice::from_ref(input), args].concat();
                match self {
                    // The filter may turn a whole list into text.
                    Self::Filter => (args.iter().try_for_each(|arg| shape::check(arg).map(drop)))
                        .and_then(|()| state.apply_filter(entry.name, &args)),
                    Self::Test => state.perform_test(entry.name, &args).map(Value::from),
                }
            }
        };
        let result = result.and_then(|result| match entry.wraps {
            true => shape::check(&result).map(|_| result),
            false => Ok(result),
        });
        result.map_err(|error| match error.detail() {
            Some(detail) if error.kind() == minijinja::ErrorKind::InvalidOperation => {
                invalid(format!("`{}`: {detail}", entry.name))
            }
            _ => error,
        })
    }
}

/// One call of a filter or test.
pub struct Call<'a> {
    entry: &'a Entry,
    pub input: &'a Value,
    /// The arguments as minijinja passed them, with the keywords together in the last value.
    args: &'a [Value],
    positional: &'a [Value],
    keywords: Vec<(Value, Value)>,
}

impl<'a> Call<'a> {
    fn new(entry: &'a Entry, input: &'a Value, args: &'a [Value]) -> Result<Self> {
        let (positional, keywords) = match args.split_last() {
            Some((last, rest)) if last.is_kwargs() => (rest, value::pairs(last)?),
            _ => (args, Vec::new()),
        };
        Ok(Self { entry, input, args, positional, keywords })
    }

    fn undefined_operand(&self) -> Option<Value> {
        match self.entry.takes {
            Takes::Undefined => None,
            Takes::UndefinedItems => missing::is_undefined(self.input).then(|| self.input.clone()),
            Takes::Defined => std::iter::once(self.input)
                .chain(self.positional)
                .chain(self.keywords.iter().map(|(_, value)| value))
                .find_map(missing::within),
        }
    }

    fn check_arguments(&self) -> Result<()> {
        let params = self.entry.params;
        let too_many = self.positional.len() > params.len() && !params.contains(&"*");
        let mut keywords = self.keywords.iter().filter_map(|(key, _)| key.as_str());
        let unknown = keywords.any(|key| !params.contains(&key)) && !params.contains(&"**");
        match (too_many || unknown, params) {
            (false, _) => Ok(()),
            (true, []) => Err(invalid("takes no arguments")),
            (true, _) => Err(invalid(format!("takes only the arguments ({})", params.join(", ")))),
        }
    }

    /// Returns the argument for a parameter, even if it is null.
    pub fn given(&self, name: &str) -> Option<&Value> {
        let mut leading = self.entry.params.iter().take_while(|param| **param != "*");
        let by_position = leading.position(|param| *param == name);
        by_position.and_then(|index| self.positional.get(index)).or_else(|| {
            self.keywords.iter().find(|(key, _)| key.as_str() == Some(name)).map(|(_, value)| value)
        })
    }

    pub fn optional(&self, name: &str) -> Option<&Value> {
        self.given(name).filter(|value| !value.is_none())
    }

    pub fn required(&self, name: &str) -> Result<&Value> {
        self.given(name).ok_or_else(|| invalid(format!("requires the argument `{name}`")))
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.given(name).map_or(default, Value::is_true)
    }

    pub fn text_or(&self, name: &str, default: &str) -> Result<String> {
        self.optional(name).map_or_else(|| Ok(default.to_owned()), value::text)
    }

    pub fn count(&self, name: &str) -> Result<Option<usize>> {
        let wrong = || invalid(format!("`{name}` must be a whole number, 0 or more"));
        self.optional(name).map(|value| value.as_usize().ok_or_else(wrong)).transpose()
    }

    /// Returns the positional arguments that `*` took.
    pub fn rest(&self) -> &'a [Value] {
        self.positional.get(self.leading()..).unwrap_or_default()
    }

    /// Returns the arguments that `*` and `**` took, to forward to another filter or test.
    pub fn forwarded(&self) -> &'a [Value] {
        self.args.get(self.leading()..).unwrap_or_default()
    }

    fn leading(&self) -> usize {
        self.entry.params.iter().take_while(|param| **param != "*").count()
    }

    /// Returns the named arguments as keywords, for a minijinja filter that accepts only those.
    pub fn as_keywords(&self) -> Value {
        let given = |name: &&'static str| Some((*name, self.optional(name)?.clone()));
        self.entry.params.iter().filter_map(given).collect::<Kwargs>().into()
    }

    pub fn input_text(&self) -> Result<String> {
        value::text(self.input)
    }

    pub fn input_items(&self) -> Result<Vec<Value>> {
        value::items(self.input)
    }
}
