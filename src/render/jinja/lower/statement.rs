//! Lowers statements.

use std::collections::BTreeSet;

use minijinja::machinery::Span;
use minijinja::machinery::ast::{self, Expr, Spanned, Stmt};

use super::super::scan::range;
use super::super::{IMPORT, INCLUDE, JinjaError, missing, runtime};
use super::{Lowered, Lowerer, Need, constant, helper, node, unpacked};

impl<'s> Lowerer<'s> {
    pub(super) fn statements(&mut self, statements: &[Stmt<'s>]) -> Lowered<Vec<Stmt<'s>>> {
        statements.iter().map(|statement| self.statement(statement)).collect()
    }

    fn statement(&mut self, statement: &Stmt<'s>) -> Lowered<Stmt<'s>> {
        let unsupported = |keyword: &str, span: Span| {
            Err(JinjaError::syntax(format!("`{{% {keyword} %}}` is not supported"), range(span)))
        };
        match statement {
            Stmt::EmitRaw(_)
            | Stmt::EmitExpr(_)
            | Stmt::FilterBlock(_)
            | Stmt::CallBlock(_)
            | Stmt::Include(_)
            | Stmt::Block(_)
            | Stmt::Extends(_)
                if self.is_silent =>
            {
                Ok(Stmt::EmitRaw(node(ast::EmitRaw { raw: "" }, Span::default())))
            }
            Stmt::EmitRaw(raw) => Ok(literal_text(raw)),
            Stmt::EmitExpr(emit) => self.emit(emit),
            Stmt::ForLoop(each) => self.for_loop(each),
            Stmt::IfCond(branch) => self.branch(branch),
            Stmt::WithBlock(with) => self.with_block(with),
            Stmt::Set(set) => self.set(set),
            Stmt::SetBlock(set) => self.set_block(set),
            Stmt::FilterBlock(block) => self.filter_block(block),
            Stmt::Macro(definition) => self.macro_definition(definition).map(Stmt::Macro),
            Stmt::CallBlock(block) => self.call_block(block),
            Stmt::Continue(jump) => Ok(Stmt::Continue(node(ast::Continue, jump.span()))),
            Stmt::Break(jump) => Ok(Stmt::Break(node(ast::Break, jump.span()))),
            Stmt::Template(other) => unsupported("template", other.span()),
            Stmt::AutoEscape(other) => unsupported("autoescape", other.span()),
            Stmt::Block(block) => self.block(block),
            Stmt::Import(import) => self.import(import),
            Stmt::FromImport(import) => self.import_names(import),
            Stmt::Extends(other) => Err(JinjaError::syntax(
                "`{% extends %}` cannot be inside another statement",
                range(other.span()),
            )),
            Stmt::Include(include) => self.include(include),
            Stmt::Do(statement) => {
                let call = self.call(&statement.call, Need::Whole)?;
                Ok(Stmt::Do(node(ast::Do { call }, statement.span())))
            }
        }
    }

    fn emit(&mut self, emit: &Spanned<ast::EmitExpr<'s>>) -> Lowered<Stmt<'s>> {
        let value = self.expression(&emit.expr, Need::Whole)?;
        let name = if self.captured { runtime::PRINT } else { runtime::EMIT };
        let expr = helper(name, value, [], emit.span());
        Ok(Stmt::EmitExpr(node(ast::EmitExpr { expr }, emit.span())))
    }

    /// Calls the context's function for another template, which sees this one's own variables.
    pub(super) fn other_template(
        &mut self,
        function: &'static str,
        name: &Expr<'s>,
        option: Expr<'s>,
        span: Span,
    ) -> Lowered<Expr<'s>> {
        let variable = |id| Expr::Var(node(ast::Var { id }, span));
        let names: BTreeSet<&str> = self.bound.iter().copied().collect();
        let keys = names.iter().map(|name| constant(*name, span)).collect();
        let own = Expr::Map(node(
            ast::Map { keys, values: names.into_iter().map(variable).collect() },
            span,
        ));
        let args = [self.defined(name)?, own, option].into_iter().map(ast::CallArg::Pos).collect();
        let call = Expr::Call(node(ast::Call { expr: variable(function), args }, span));
        Ok(unpacked(helper(
            runtime::LOCATE,
            call,
            [constant(missing::at(missing::Origin::Result(range(span))), span)],
            span,
        )))
    }

    fn include(&mut self, include: &Spanned<ast::Include<'s>>) -> Lowered<Stmt<'s>> {
        let span = include.span();
        let text = self.other_template(
            INCLUDE,
            &include.name,
            constant(include.ignore_missing, span),
            span,
        )?;
        Ok(self.printed(text, span))
    }

    pub(super) fn printed(&self, text: Expr<'s>, span: Span) -> Stmt<'s> {
        let expr =
            helper(if self.captured { runtime::PRINT } else { runtime::EMIT }, text, [], span);
        Stmt::EmitExpr(node(ast::EmitExpr { expr }, span))
    }

    fn import(&mut self, import: &Spanned<ast::Import<'s>>) -> Lowered<Stmt<'s>> {
        let span = import.span();
        let expr = self.other_template(IMPORT, &import.expr, constant((), span), span)?;
        Ok(Stmt::Set(node(ast::Set { target: self.target(&import.name)?, expr }, span)))
    }

    fn import_names(&mut self, import: &Spanned<ast::FromImport<'s>>) -> Lowered<Stmt<'s>> {
        let span = import.span();
        let names =
            import.names.iter().map(|(name, _)| if let Expr::Var(it) = name { it.id } else { "" });
        let list = self.other_template(
            IMPORT,
            &import.expr,
            constant(Vec::from_iter(names.map(str::to_owned)), span),
            span,
        )?;
        let items =
            import.names.iter().map(|(name, alias)| self.target(alias.as_ref().unwrap_or(name)));
        let target = Expr::List(node(ast::List { items: items.collect::<Lowered<_>>()? }, span));
        Ok(Stmt::Set(node(
            ast::Set { target, expr: unpacked(helper(runtime::REQUIRE, list, [], span)) },
            span,
        )))
    }

    fn for_loop(&mut self, each: &Spanned<ast::ForLoop<'s>>) -> Lowered<Stmt<'s>> {
        let items = self.expression(&each.iter, Need::Itself)?;
        let iter = unpacked(helper(runtime::ITERATE, items, [], each.iter.span()));
        self.maybe_skipped(|this| {
            this.bound.insert("loop");
            let lowered = ast::ForLoop {
                iter,
                target: this.target(&each.target)?,
                filter_expr: each.filter_expr.as_ref().map(|e| this.defined(e)).transpose()?,
                recursive: each.recursive,
                body: this.statements(&each.body)?,
                else_body: this.statements(&each.else_body)?,
            };
            Ok(Stmt::ForLoop(node(lowered, each.span())))
        })
    }

    fn branch(&mut self, branch: &Spanned<ast::IfCond<'s>>) -> Lowered<Stmt<'s>> {
        let lowered = ast::IfCond {
            expr: self.defined(&branch.expr)?,
            true_body: self.maybe_skipped(|this| this.statements(&branch.true_body))?,
            false_body: self.maybe_skipped(|this| this.statements(&branch.false_body))?,
        };
        Ok(Stmt::IfCond(node(lowered, branch.span())))
    }

    fn with_block(&mut self, with: &Spanned<ast::WithBlock<'s>>) -> Lowered<Stmt<'s>> {
        let assignments = with.assignments.iter().map(|(to, value)| self.assignment(to, value));
        let assignments = assignments.collect::<Lowered<_>>()?;
        let lowered = ast::WithBlock { assignments, body: self.statements(&with.body)? };
        Ok(Stmt::WithBlock(node(lowered, with.span())))
    }

    fn set(&mut self, set: &Spanned<ast::Set<'s>>) -> Lowered<Stmt<'s>> {
        let (target, expr) = self.assignment(&set.target, &set.expr)?;
        Ok(Stmt::Set(node(ast::Set { target, expr }, set.span())))
    }

    fn set_block(&mut self, set: &Spanned<ast::SetBlock<'s>>) -> Lowered<Stmt<'s>> {
        let lowered = ast::SetBlock {
            body: self.capture(&set.body)?,
            filter: set.filter.as_ref().map(|filter| self.defined(filter)).transpose()?,
            target: self.target(&set.target)?,
        };
        Ok(Stmt::SetBlock(node(lowered, set.span())))
    }

    fn filter_block(&mut self, block: &Spanned<ast::FilterBlock<'s>>) -> Lowered<Stmt<'s>> {
        let lowered = ast::FilterBlock {
            body: self.capture(&block.body)?,
            filter: helper(runtime::PRINT, self.defined(&block.filter)?, [], block.filter_span),
            filter_span: block.filter_span,
        };
        Ok(Stmt::FilterBlock(node(lowered, block.span())))
    }

    fn call_block(&mut self, block: &Spanned<ast::CallBlock<'s>>) -> Lowered<Stmt<'s>> {
        let lowered = ast::CallBlock {
            call: self.call(&block.call, Need::Whole)?,
            call_expr_span: block.call_expr_span,
            macro_decl: self.macro_definition(&block.macro_decl)?,
        };
        Ok(Stmt::CallBlock(node(lowered, block.span())))
    }

    fn macro_definition(
        &mut self,
        definition: &Spanned<ast::Macro<'s>>,
    ) -> Lowered<Spanned<ast::Macro<'s>>> {
        self.bound.insert(definition.name);
        self.maybe_skipped(|this| {
            let lowered = ast::Macro {
                name: definition.name,
                args: this.targets(&definition.args)?,
                defaults: this.expressions(&definition.defaults, Need::Nothing)?,
                body: this.capture(&definition.body)?,
            };
            Ok(node(lowered, definition.span()))
        })
    }

    fn capture(&mut self, body: &[Stmt<'s>]) -> Lowered<Vec<Stmt<'s>>> {
        let outer = std::mem::replace(&mut self.captured, true);
        let was_silent = std::mem::take(&mut self.is_silent);
        let lowered = self.statements(body);
        (self.captured, self.is_silent) = (outer, was_silent);
        lowered
    }

    /// A variable may be assigned an undefined value, but unpacking requires a defined one.
    fn assignment(&mut self, target: &Expr<'s>, value: &Expr<'s>) -> Lowered<(Expr<'s>, Expr<'s>)> {
        let value = match target {
            Expr::Var(_) => self.expression(value, Need::Nothing)?,
            _ => unpacked(helper(runtime::STORE, self.defined(value)?, [], value.span())),
        };
        Ok((self.target(target)?, self.changeable(value)))
    }

    fn targets(&mut self, targets: &[Expr<'s>]) -> Lowered<Vec<Expr<'s>>> {
        targets.iter().map(|target| self.target(target)).collect()
    }

    fn target(&mut self, target: &Expr<'s>) -> Lowered<Expr<'s>> {
        let span = target.span();
        Ok(match target {
            Expr::Var(variable) => {
                self.bound.insert(variable.id);
                Expr::Var(node(ast::Var { id: variable.id }, span))
            }
            Expr::List(list) => {
                Expr::List(node(ast::List { items: self.targets(&list.items)? }, span))
            }
            Expr::GetAttr(field) => {
                let expr = self.defined(&field.expr)?;
                Expr::GetAttr(node(ast::GetAttr { expr, name: field.name }, span))
            }
            _ => {
                return Err(JinjaError::syntax(
                    "this is not a valid target for an assignment",
                    range(span),
                ));
            }
        })
    }
}

/// Jinja writes every line ending of the template's own text as `\n`.
fn literal_text<'s>(text: &Spanned<ast::EmitRaw<'s>>) -> Stmt<'s> {
    if !text.raw.contains('\r') {
        return Stmt::EmitRaw(node(ast::EmitRaw { raw: text.raw }, text.span()));
    }
    let expr = constant(text.raw.replace("\r\n", "\n").replace('\r', "\n"), text.span());
    Stmt::EmitExpr(node(ast::EmitExpr { expr }, text.span()))
}
