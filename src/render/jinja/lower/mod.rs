//! Rewrites a parsed template into one that calls the helpers in `runtime`.
//!
//! The same pass checks the names of filters, tests and functions, and records the variables that
//! are always required. What it inserts takes the span of what it replaces, so errors point into the
//! source.

mod expression;
mod inheritance;
mod statement;

use std::collections::HashSet;

use indexmap::IndexSet;
use minijinja::Value;
use minijinja::machinery::ast::{self, CallArg, Expr, Spanned, Stmt};
use minijinja::machinery::{self, CodeGenerator, Instructions, Span};

use super::scan::{Scanned, SourceKind, range};
use super::{JinjaError, runtime};

type Lowered<T> = Result<T, JinjaError>;

pub struct Program<'s> {
    pub instructions: Instructions<'s>,
    /// Whether the program returns a value instead of printing text.
    pub is_expression: bool,
    pub required: IndexSet<&'s str>,
    pub blocks: Vec<&'s str>,
}

/// How much of a value must be defined for the template to succeed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Nothing,
    /// The value must be defined, but its items need not be.
    Itself,
    Whole,
}

struct Lowerer<'s> {
    scanned: &'s Scanned,
    /// The names that the template has assigned so far.
    bound: HashSet<&'s str>,
    functions: Vec<(&'s str, Span)>,
    required: IndexSet<&'s str>,
    /// Whether some evaluations skip the code that is being lowered.
    conditional: bool,
    /// Whether text that is printed here goes to a macro or block instead of the output.
    captured: bool,
    /// Whether the code that is being lowered only defines names, and prints nothing.
    is_silent: bool,
    blocks: Vec<&'s str>,
}

pub fn lower(scanned: &Scanned) -> Lowered<Program<'_>> {
    let mut lowerer = Lowerer {
        scanned,
        bound: HashSet::new(),
        functions: Vec::new(),
        required: IndexSet::new(),
        conditional: false,
        captured: false,
        is_silent: false,
        blocks: Vec::new(),
    };
    let text = &*scanned.text;
    let unparsed = |error| JinjaError::from_engine(&error, text);
    let mut generator = CodeGenerator::new("", "");
    let is_expression = if scanned.source_kind == SourceKind::Condition {
        let parsed = machinery::parse_expr(text).map_err(|error| match unparsed(error) {
            error if text.contains("{{") => error.with_hint("write a condition without `{{ }}`"),
            error => error,
        })?;
        generator.compile_expr(&lowerer.defined(&parsed)?);
        true
    } else {
        let parsed = machinery::parse(text, "", scanned.syntax.clone()).map_err(unparsed)?;
        let statements = match &parsed {
            Stmt::Template(template) => template.children.as_slice(),
            other => std::slice::from_ref(other),
        };
        if let [Stmt::EmitExpr(only)] = statements {
            generator.compile_expr(&lowerer.defined(&only.expr)?);
            true
        } else {
            lowerer.template(statements)?.iter().for_each(|it| generator.compile_stmt(it));
            false
        }
    };
    lowerer.check_functions()?;
    Ok(Program {
        instructions: generator.finish().0,
        is_expression,
        required: lowerer.required,
        blocks: lowerer.blocks,
    })
}

impl Lowerer<'_> {
    fn maybe_skipped<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.conditional, true);
        let lowered = lower(self);
        self.conditional = outer;
        lowered
    }

    fn check_functions(&self) -> Lowered<()> {
        let known =
            || runtime::globals().chain(["loop", "caller"]).chain(crate::render::lookup::FUNCTIONS);
        let unknown = self
            .functions
            .iter()
            .find(|(name, _)| !self.bound.contains(name) && !known().any(|known| known == *name));
        match unknown {
            None => Ok(()),
            Some(&(name, span)) => Err(JinjaError::unknown("function", name, known(), range(span))),
        }
    }
}

/// Puts every span on line 1. The code generator drops a span that starts on a different line from
/// the previous one, and only offsets matter here.
fn node<T>(inner: T, span: Span) -> Spanned<T> {
    Spanned::new(inner, Span { start_line: 1, end_line: 1, ..span })
}

fn constant<'s>(value: impl Into<Value>, span: Span) -> Expr<'s> {
    Expr::Const(node(ast::Const { value: value.into() }, span))
}

fn helper<'s, const N: usize>(
    name: &'static str,
    input: Expr<'s>,
    args: [Expr<'s>; N],
    span: Span,
) -> Expr<'s> {
    let args = args.into_iter().map(CallArg::Pos).collect();
    Expr::Filter(node(ast::Filter { name, expr: Some(input), args }, span))
}

/// Unpacks the result of a helper that returns a `runtime::Passed`.
fn unpacked(expr: Expr) -> Expr {
    let span = expr.span();
    Expr::GetAttr(node(ast::GetAttr { expr, name: "value" }, span))
}
