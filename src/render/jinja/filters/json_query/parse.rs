//! Parses JMESPath. An error does not quote the query, which may contain a variable's value.

use std::cmp::Ordering;

use serde_json::Value as Json;

use crate::render::jinja::error::{Result, invalid};

/// This bounds the depth of the query, and of any value that it builds.
const MAX_PARTS: usize = 100;
/// A projection goes on over whatever binds at least as tightly as this.
const PROJECTED: u8 = 10;
const STAR: u8 = 20;
const FILTER: u8 = 21;
const DOT: u8 = 40;

pub enum Query {
    Current,
    Literal(Json),
    Field(String),
    Index(i64),
    Slice([Option<i64>; 3]),
    Values,
    Flatten,
    Pipe(Box<Query>, Box<Query>),
    Project {
        list: Box<Query>,
        filter: Option<Box<Query>>,
        each: Box<Query>,
    },
    List(Vec<Query>),
    Map(Vec<(String, Query)>),
    Not(Box<Query>),
    Or(Box<Query>, Box<Query>),
    And(Box<Query>, Box<Query>),
    Compare(Comparison, Box<Query>, Box<Query>),
    Call(String, Vec<Query>),
    /// `&query`, which a function applies to each item.
    Reference(Box<Query>),
}

pub enum Comparison {
    Equal(bool),
    Order(fn(Ordering) -> bool),
}

/// Each operator that can follow a query, with how tightly it binds. Longer spellings come first.
const OPERATORS: [(&str, u8); 13] = [
    ("||", 2),
    ("|", 1),
    ("&&", 3),
    ("==", 5),
    ("!=", 5),
    ("<=", 5),
    (">=", 5),
    ("<", 5),
    (">", 5),
    ("[]", 9),
    ("[?", FILTER),
    (".", DOT),
    ("[", 55),
];

pub fn parse(text: &str) -> Result<Query> {
    let mut parser = Parser { rest: text, parts: 0 };
    let query = parser.query(0)?;
    if parser.rest.trim().is_empty() { Ok(query) } else { Err(malformed()) }
}

fn malformed() -> minijinja::Error {
    invalid("the query is not valid JMESPath")
}

fn pipe(first: Query, second: Query) -> Query {
    match first {
        Query::Current => second,
        first => Query::Pipe(first.into(), second.into()),
    }
}

struct Parser<'a> {
    rest: &'a str,
    parts: usize,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, sign: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, sign: &str) -> Result<()> {
        if self.eat(sign) { Ok(()) } else { Err(malformed()) }
    }

    fn count(&mut self) -> Result<()> {
        self.parts += 1;
        if self.parts > MAX_PARTS {
            return Err(invalid(format!("the query has more than the limit of {MAX_PARTS} parts")));
        }
        Ok(())
    }

    fn next_operator(&self) -> Option<(&'static str, u8)> {
        OPERATORS.into_iter().find(|(sign, _)| self.rest.trim_start().starts_with(sign))
    }

    fn query(&mut self, tighter_than: u8) -> Result<Query> {
        self.count()?;
        let mut left = self.start()?;
        while let Some((sign, power)) = self.next_operator().filter(|it| it.1 > tighter_than) {
            self.eat(sign);
            left = self.operation(left, sign, power)?;
        }
        Ok(left)
    }

    fn start(&mut self) -> Result<Query> {
        if let Some((sign @ ("[]" | "[?" | "["), power)) = self.next_operator() {
            self.eat(sign);
            let inside = self.rest.trim_start();
            let is_star =
                inside.strip_prefix('*').is_some_and(|it| it.trim_start().starts_with(']'));
            let is_index =
                is_star || inside.starts_with(|it: char| it.is_ascii_digit() || "-:".contains(it));
            if sign == "[" && !is_index {
                return self.several("]", |it| it.query(0)).map(Query::List);
            }
            return self.operation(Query::Current, sign, power);
        }
        Ok(if self.eat("@") {
            Query::Current
        } else if self.eat("*") {
            self.project(Query::Values, None, STAR)?
        } else if self.eat("!") {
            Query::Not(self.query(45)?.into())
        } else if self.eat("&") {
            Query::Reference(self.query(0)?.into())
        } else if self.eat("(") {
            let inner = self.query(0)?;
            self.expect(")").map(|()| inner)?
        } else if self.eat("{") {
            let entry =
                |it: &mut Self| Ok((it.name()?, it.expect(":").and_then(|()| it.query(0))?));
            Query::Map(self.several("}", entry)?)
        } else if self.eat("'") {
            Query::Literal(self.until('\'')?.replace("\\'", "'").into())
        } else if self.eat("`") {
            // Text between backticks need not have quotes of its own.
            let text = self.until('`')?.replace("\\`", "`");
            Query::Literal(serde_json::from_str(&text).unwrap_or_else(|_| text.trim_start().into()))
        } else {
            let name = self.name()?;
            if self.eat("(") {
                Query::Call(name, self.several(")", |it| it.query(0))?)
            } else {
                Query::Field(name)
            }
        })
    }

    fn operation(&mut self, left: Query, sign: &str, power: u8) -> Result<Query> {
        self.count()?;
        let comparison = match sign {
            "|" => return Ok(pipe(left, self.query(power)?)),
            "||" => return Ok(Query::Or(left.into(), self.query(power)?.into())),
            "&&" => return Ok(Query::And(left.into(), self.query(power)?.into())),
            "." if self.eat("*") => return self.project(pipe(left, Query::Values), None, DOT),
            "." => return Ok(pipe(left, self.after_dot(power)?)),
            "[]" => return self.project(pipe(left, Query::Flatten), None, power),
            "[?" => {
                let filter = self.query(0)?;
                return self.expect("]").and_then(|()| self.project(left, Some(filter), power));
            }
            "[" if self.eat("*") => {
                return self.expect("]").and_then(|()| self.project(left, None, STAR));
            }
            "[" => return self.index(left),
            "==" | "!=" => Comparison::Equal(sign == "=="),
            "<" => Comparison::Order(Ordering::is_lt),
            "<=" => Comparison::Order(Ordering::is_le),
            ">" => Comparison::Order(Ordering::is_gt),
            _ => Comparison::Order(Ordering::is_ge),
        };
        Ok(Query::Compare(comparison, left.into(), self.query(power)?.into()))
    }

    fn after_dot(&mut self, power: u8) -> Result<Query> {
        if self.eat("[") {
            return self.several("]", |it| it.query(0)).map(Query::List);
        }
        if self.rest.starts_with('{') { self.start() } else { self.query(power) }
    }

    fn project(&mut self, list: Query, filter: Option<Query>, power: u8) -> Result<Query> {
        let each = match self.next_operator().filter(|(_, next)| *next >= PROJECTED) {
            None => Query::Current,
            Some((".", _)) => self.expect(".").and_then(|()| self.after_dot(power))?,
            Some(_) => self.query(power)?,
        };
        Ok(Query::Project { list: list.into(), filter: filter.map(Box::new), each: each.into() })
    }

    fn index(&mut self, left: Query) -> Result<Query> {
        let number =
            |text: &str| (!text.trim().is_empty()).then(|| text.trim().parse()).transpose();
        let numbers: Result<Vec<Option<i64>>, _> =
            self.until(']')?.splitn(4, ':').map(number).collect();
        let bounds = match numbers.map_err(|_| malformed())?[..] {
            [Some(index)] => return Ok(pipe(left, Query::Index(index))),
            [start, stop] => [start, stop, None],
            [start, stop, step] if step != Some(0) => [start, stop, step],
            _ => return Err(malformed()),
        };
        self.project(pipe(left, Query::Slice(bounds)), None, STAR)
    }

    fn several<T>(&mut self, end: &str, one: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut all = vec![one(self)?];
        while self.eat(",") {
            all.push(one(self)?);
        }
        self.expect(end).map(|()| all)
    }

    fn name(&mut self) -> Result<String> {
        if self.eat("\"") {
            return serde_json::from_str(&format!("\"{}\"", self.until('"')?))
                .map_err(|_| malformed());
        }
        let end = self.rest.find(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let (name, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        if name.starts_with(|it: char| !it.is_ascii_digit()) {
            Ok(name.into())
        } else {
            Err(malformed())
        }
    }

    /// Returns the text up to the next `end` that has no backslash before it, and skips that.
    fn until(&mut self, end: char) -> Result<&'a str> {
        let mut is_escaped = false;
        let at = self.rest.find(|it| {
            !std::mem::replace(&mut is_escaped, false) && {
                is_escaped = it == '\\';
                it == end
            }
        });
        let (text, rest) = self.rest.split_at(at.ok_or_else(malformed)?);
        self.rest = &rest[1..];
        Ok(text)
    }
}
