//! Lowers expressions. A result may be a `missing` marker unless it came from `defined`.

use minijinja::machinery::Span;
use minijinja::machinery::ast::UnaryOpKind::{Neg, Not};
use minijinja::machinery::ast::{self, BinOpKind, CallArg, Expr, Spanned};

use super::super::SUPER;
use super::super::call::{Entry, Family, Takes};
use super::super::missing::{self, Origin};
use super::super::scan::range;
use super::super::{JinjaError, mutable, runtime};
use super::{Lowered, Lowerer, Need, constant, helper, node, unpacked};
use crate::render::lookup;

impl<'s> Lowerer<'s> {
    /// Lowers an expression whose value is used, so that an undefined one is an error.
    pub(super) fn defined(&mut self, expr: &Expr<'s>) -> Lowered<Expr<'s>> {
        let lowered = self.expression(expr, Need::Whole)?;
        Ok(match expr {
            Expr::Const(_) | Expr::UnaryOp(_) | Expr::BinOp(_) | Expr::Compare(_) => lowered,
            _ => unpacked(helper(runtime::REQUIRE, lowered, [], expr.span())),
        })
    }

    pub(super) fn expressions(&mut self, exprs: &[Expr<'s>], need: Need) -> Lowered<Vec<Expr<'s>>> {
        exprs.iter().map(|expr| self.expression(expr, need)).collect()
    }

    pub(super) fn expression(&mut self, expr: &Expr<'s>, need: Need) -> Lowered<Expr<'s>> {
        let span = expr.span();
        let lowered = match expr {
            Expr::Const(literal) => {
                let verbatim = self.scanned.verbatim(span).map(Into::into);
                return Ok(constant(verbatim.unwrap_or_else(|| literal.value.clone()), span));
            }
            Expr::UnaryOp(operation) => return self.unary(operation),
            Expr::BinOp(operation) => return self.binary(operation),
            Expr::Compare(chain) => return self.comparisons(chain),
            Expr::IfExpr(choice) => return self.choice(choice),
            Expr::Slice(slice) => return self.slice(slice),
            Expr::List(list) => {
                return self.list(&list.items, need, span).map(|it| self.changeable(it));
            }
            Expr::Tuple(tuple) => return self.tuple(&tuple.items, need, span),
            Expr::Map(map) => return self.map(map, need).map(|it| self.changeable(it)),
            Expr::Var(variable) => Ok(self.changeable_variable(variable, need)),
            Expr::GetAttr(field) => self.attribute(field, need),
            Expr::GetItem(item) => self.item(item, need),
            Expr::Call(call) => self.call(call, need).map(Expr::Call),
            Expr::Filter(filter) => {
                let input = filter.expr.as_ref();
                self.apply(Family::Filter, filter.name, input, &filter.args, need, span)
            }
            Expr::Test(test) => {
                self.apply(Family::Test, test.name, Some(&test.expr), &test.args, need, span)
            }
        };
        lowered.map(|lowered| located(lowered, expr))
    }

    fn variable(&mut self, variable: &Spanned<ast::Var<'s>>, need: Need) -> Expr<'s> {
        let id = variable.id;
        let is_own = self.bound.contains(id) || runtime::globals().any(|global| global == id);
        if need != Need::Nothing && !self.conditional && !is_own {
            self.required.insert(id);
        }
        Expr::Var(node(ast::Var { id }, variable.span()))
    }

    fn changeable_variable(&mut self, variable: &Spanned<ast::Var<'s>>, need: Need) -> Expr<'s> {
        let (lowered, span) = (self.variable(variable, need), variable.span());
        if !self.scanned.changes_in_place || self.bound.contains(variable.id) {
            return lowered;
        }
        unpacked(helper(runtime::THAW_VARIABLE, lowered, [constant(variable.id, span)], span))
    }

    /// Lets the template change a list or a map in place, if it may try to.
    pub(super) fn changeable(&self, lowered: Expr<'s>) -> Expr<'s> {
        let span = lowered.span();
        if self.scanned.changes_in_place {
            unpacked(helper(runtime::THAW, lowered, [], span))
        } else {
            lowered
        }
    }

    fn attribute(&mut self, field: &Spanned<ast::GetAttr<'s>>, need: Need) -> Lowered<Expr<'s>> {
        let expr = self.expression(&field.expr, need.min(Need::Itself))?;
        Ok(Expr::GetAttr(node(ast::GetAttr { expr, name: field.name }, field.span())))
    }

    fn item(&mut self, item: &Spanned<ast::GetItem<'s>>, need: Need) -> Lowered<Expr<'s>> {
        let lowered = ast::GetItem {
            expr: self.expression(&item.expr, need.min(Need::Itself))?,
            subscript_expr: self.defined(&item.subscript_expr)?,
        };
        Ok(Expr::GetItem(node(lowered, item.span())))
    }

    fn slice(&mut self, slice: &Spanned<ast::Slice<'s>>) -> Lowered<Expr<'s>> {
        let expr = self.defined(&slice.expr)?;
        let mut bound = |at: &Option<Expr<'s>>| at.as_ref().map(|at| self.defined(at)).transpose();
        let (start, stop, step) = (bound(&slice.start)?, bound(&slice.stop)?, bound(&slice.step)?);
        Ok(Expr::Slice(node(ast::Slice { expr, start, stop, step }, slice.span())))
    }

    fn list(&mut self, items: &[Expr<'s>], need: Need, span: Span) -> Lowered<Expr<'s>> {
        let items = self.expressions(items, of_items(need))?;
        Ok(helper(runtime::SEAL, Expr::List(node(ast::List { items }, span)), [], span))
    }

    fn tuple(&mut self, items: &[Expr<'s>], need: Need, span: Span) -> Lowered<Expr<'s>> {
        let items = self.expressions(items, of_items(need))?;
        Ok(helper(runtime::SEAL, Expr::Tuple(node(ast::Tuple { items }, span)), [], span))
    }

    fn map(&mut self, map: &Spanned<ast::Map<'s>>, need: Need) -> Lowered<Expr<'s>> {
        let keys = self.expressions(&map.keys, Need::Whole)?;
        let values = self.expressions(&map.values, of_items(need))?;
        let lowered = Expr::Map(node(ast::Map { keys, values }, map.span()));
        Ok(helper(runtime::SEAL, lowered, [], map.span()))
    }

    fn unary(&mut self, operation: &Spanned<ast::UnaryOp<'s>>) -> Lowered<Expr<'s>> {
        let expr = self.defined(&operation.expr)?;
        let op = if matches!(operation.op, Not) { Not } else { Neg };
        Ok(Expr::UnaryOp(node(ast::UnaryOp { op, expr }, operation.span())))
    }

    fn binary(&mut self, operation: &Spanned<ast::BinOp<'s>>) -> Lowered<Expr<'s>> {
        let (op, span) = (operation.op, operation.span());
        let left = self.defined(&operation.left)?;
        let right = match op {
            BinOpKind::ScAnd | BinOpKind::ScOr => {
                self.maybe_skipped(|this| this.defined(&operation.right))?
            }
            _ => self.defined(&operation.right)?,
        };
        let test = match op {
            BinOpKind::Concat => return Ok(helper(runtime::CONCAT, left, [right], span)),
            BinOpKind::Sub if self.scanned.has_dates => {
                return Ok(helper(runtime::MINUS, left, [right], span));
            }
            BinOpKind::Rem => return Ok(helper(runtime::PERCENT, left, [right], span)),
            // minijinja would order values of different types, which Python refuses to do.
            BinOpKind::Lt => "<",
            BinOpKind::Lte => "<=",
            BinOpKind::Gt => ">",
            BinOpKind::Gte => ">=",
            // The limits are checked in `LOCATE`, and a product may be large.
            BinOpKind::Mul => {
                let product = Expr::BinOp(node(ast::BinOp { op, left, right }, span));
                let nowhere = constant(missing::at(Origin::Unknown), span);
                return Ok(unpacked(helper(runtime::LOCATE, product, [nowhere], span)));
            }
            _ => return Ok(Expr::BinOp(node(ast::BinOp { op, left, right }, span))),
        };
        Ok(helper(runtime::TEST, left, [constant(test, span), right], span))
    }

    fn comparisons(&mut self, chain: &Spanned<ast::Compare<'s>>) -> Lowered<Expr<'s>> {
        let expr = self.defined(&chain.expr)?;
        let ops = chain.ops.iter().enumerate().map(|(index, step)| {
            let expr = match index {
                0 => self.defined(&step.expr)?,
                _ => self.maybe_skipped(|this| this.defined(&step.expr))?,
            };
            Ok(ast::CompareOp { op: step.op, expr })
        });
        let ops = ops.collect::<Lowered<_>>()?;
        Ok(Expr::Compare(node(ast::Compare { expr, ops }, chain.span())))
    }

    fn choice(&mut self, choice: &Spanned<ast::IfExpr<'s>>) -> Lowered<Expr<'s>> {
        let test_expr = self.defined(&choice.test_expr)?;
        self.maybe_skipped(|this| {
            let true_expr = this.expression(&choice.true_expr, Need::Nothing)?;
            let false_expr = Some(match &choice.false_expr {
                Some(otherwise) => this.expression(otherwise, Need::Nothing)?,
                None => constant("", choice.span()),
            });
            Ok(Expr::IfExpr(node(ast::IfExpr { test_expr, true_expr, false_expr }, choice.span())))
        })
    }

    pub(super) fn call(
        &mut self,
        call: &Spanned<ast::Call<'s>>,
        need: Need,
    ) -> Lowered<Spanned<ast::Call<'s>>> {
        let (expr, is_macro) = match &call.expr {
            // minijinja would compile a call of this name for its own kind of blocks.
            Expr::Var(function) if function.id == "super" => {
                (Expr::Var(node(ast::Var { id: SUPER }, function.span())), false)
            }
            Expr::Var(function) => {
                self.functions.push((function.id, function.span()));
                if let Some(CallArg::Pos(Expr::Const(name))) = call.args.first()
                    && lookup::FUNCTIONS.contains(&function.id)
                    && !self.bound.contains(function.id)
                    && !is_of_a_collection(&name.value.to_string())
                    && let Err(error) = lookup::Lookup::find(&name.value.to_string())
                {
                    let refusal = JinjaError::syntax(error.message, range(name.span()));
                    return Err(refusal.with_hint(error.hint.unwrap_or_default()));
                }
                (self.variable(function, Need::Nothing), self.bound.contains(function.id))
            }
            Expr::GetAttr(method) if mutable::METHODS.contains(&method.name) => {
                let subject = self.expression(&method.expr, need.min(Need::Itself))?;
                let lowered = ast::GetAttr { expr: self.changeable(subject), name: method.name };
                (Expr::GetAttr(node(lowered, method.span())), false)
            }
            Expr::GetAttr(method) => (self.attribute(method, need)?, false),
            other => (self.defined(other)?, false),
        };
        let args = self.arguments(&call.args, is_macro.then_some(Need::Nothing))?;
        Ok(node(ast::Call { expr, args }, call.span()))
    }

    /// If `need` is given, an argument may be undefined.
    fn arguments(&mut self, args: &[CallArg<'s>], need: Option<Need>) -> Lowered<Vec<CallArg<'s>>> {
        let value = |this: &mut Self, expr| match need {
            Some(need) => this.expression(expr, need),
            None => this.defined(expr),
        };
        args.iter()
            .map(|arg| match arg {
                CallArg::Pos(expr) => value(self, expr).map(CallArg::Pos),
                CallArg::Kwarg(name, expr) => value(self, expr).map(|e| CallArg::Kwarg(name, e)),
                CallArg::PosSplat(expr) => self.defined(expr).map(CallArg::PosSplat),
                CallArg::KwargSplat(expr) => self.defined(expr).map(CallArg::KwargSplat),
            })
            .collect()
    }

    /// Lowers a filter or test. There is no `input` at the start of a `{% filter %}` block.
    fn apply(
        &mut self,
        family: Family,
        name: &str,
        input: Option<&Expr<'s>>,
        args: &[CallArg<'s>],
        need: Need,
        span: Span,
    ) -> Lowered<Expr<'s>> {
        let entry = known(family, name, span)?;
        entry.map_or(Ok(()), |entry| self.check_named_by(entry, args))?;
        let (name, takes) = entry.map_or((name, Takes::Defined), |entry| (entry.name, entry.takes));
        let (of_input, of_args) = match (takes, need) {
            _ if name == "mandatory" => (Need::Itself, Need::Nothing),
            (Takes::Undefined, _) | (_, Need::Nothing) => (Need::Nothing, Need::Nothing),
            (Takes::UndefinedItems, _) => (Need::Itself, Need::Nothing),
            (Takes::Defined, _) => (Need::Whole, Need::Whole),
        };
        let expr = input.map(|input| self.expression(input, of_input)).transpose()?;
        let mut args = self.arguments(args, Some(of_args))?;
        args.insert(0, CallArg::Pos(constant(name, span)));
        let name = match family {
            Family::Filter => runtime::FILTER,
            Family::Test => runtime::TEST,
        };
        Ok(Expr::Filter(node(ast::Filter { name, expr, args }, span)))
    }

    /// Checks the filter or test that `map('upper')` or `select('odd')` names.
    fn check_named_by(&self, entry: &Entry, args: &[CallArg]) -> Lowered<()> {
        let (family, index) = match entry.name {
            "map" => (Family::Filter, 0),
            "select" | "reject" => (Family::Test, 0),
            "selectattr" | "rejectattr" => (Family::Test, 1),
            _ => return Ok(()),
        };
        if let Some(CallArg::Pos(Expr::Const(literal))) = args.get(index)
            && let Some(name) = literal.value.as_str()
        {
            let verbatim = self.scanned.verbatim(literal.span());
            known(family, verbatim.as_deref().unwrap_or(name), literal.span())?;
        }
        Ok(())
    }
}

/// Returns `None` for what a collection has and enlist lacks, which is an error only where it is used.
fn known(family: Family, name: &str, span: Span) -> Lowered<Option<&'static Entry>> {
    match family.find(name) {
        None if !is_of_a_collection(name) => {
            Err(JinjaError::unknown(family.noun(), name, family.names(), range(span)))
        }
        entry => Ok(entry),
    }
}

fn is_of_a_collection(name: &str) -> bool {
    name.matches('.').count() >= 2 && !name.starts_with("ansible.builtin.")
}

fn of_items(need: Need) -> Need {
    if need == Need::Whole { Need::Whole } else { Need::Nothing }
}

/// Makes `lowered` yield a marker that points at `written` when it has no value.
fn located<'s>(lowered: Expr<'s>, written: &Expr) -> Expr<'s> {
    let span = written.span();
    let origin = match path_start(written) {
        Some(start) => Origin::Path(start..range(span).end),
        None => Origin::Result(range(span)),
    };
    unpacked(helper(runtime::LOCATE, lowered, [constant(missing::at(origin), span)], span))
}

/// Returns the offset at which `a.b[c]` begins. The parser's span covers only its last parts.
fn path_start(expr: &Expr) -> Option<usize> {
    match expr {
        Expr::Var(variable) => Some(range(variable.span()).start),
        Expr::GetAttr(field) => path_start(&field.expr),
        Expr::GetItem(item) => path_start(&item.expr),
        _ => None,
    }
}
