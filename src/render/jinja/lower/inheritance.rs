//! Lowers `{% block %}` and `{% extends %}`.
//!
//! Each template is compiled by itself, so one cannot jump into the block of another. Instead, a
//! template can be run for just one of its blocks, and the context's functions choose which.

use minijinja::machinery::Span;
use minijinja::machinery::ast::{self, Expr, Spanned, Stmt};

use super::super::{BLOCK, EXTENDS, ONLY_BLOCK};
use super::{Lowered, Lowerer, constant, node};

impl<'s> Lowerer<'s> {
    pub(super) fn template(&mut self, statements: &[Stmt<'s>]) -> Lowered<Vec<Stmt<'s>>> {
        let extends = statements.iter().position(|it| matches!(it, Stmt::Extends(_)));
        let (before, rest) = statements.split_at(extends.unwrap_or(statements.len()));
        let mut whole = self.statements(before)?;
        if let [Stmt::Extends(parent), rest @ ..] = rest {
            whole.extend(self.silently(rest)?);
            let span = parent.span();
            let text = self.other_template(EXTENDS, &parent.name, constant((), span), span)?;
            whole.push(self.printed(text, span));
        }
        let mut blocks = Vec::new();
        find_blocks(statements, &mut blocks);
        let Some(span) = blocks.first().map(|block| block.span()) else { return Ok(whole) };
        let mut one_block = self.silently(statements)?;
        for block in blocks {
            self.blocks.push(block.name);
            let (left, right) = (variable(ONLY_BLOCK, span), constant(block.name, span));
            let is_wanted =
                Expr::BinOp(node(ast::BinOp { op: ast::BinOpKind::Eq, left, right }, span));
            one_block.push(branch(is_wanted, self.body(block)?, Vec::new()));
        }
        Ok(vec![branch(variable(ONLY_BLOCK, span), one_block, whole)])
    }

    pub(super) fn block(&mut self, block: &Spanned<ast::Block<'s>>) -> Lowered<Stmt<'s>> {
        let span = block.span();
        let text =
            self.other_template(BLOCK, &constant(block.name, span), constant((), span), span)?;
        let inherited = vec![self.printed(text, span)];
        // Once the blocks are being lowered one by one, it is certain that the template is extended.
        let own = if self.blocks.is_empty() { self.body(block)? } else { Vec::new() };
        Ok(branch(variable(BLOCK, span), inherited, own))
    }

    /// What a block sets lasts only until its end.
    fn body(&mut self, block: &Spanned<ast::Block<'s>>) -> Lowered<Vec<Stmt<'s>>> {
        let body = self.maybe_skipped(|this| this.statements(&block.body))?;
        Ok(vec![Stmt::WithBlock(node(
            ast::WithBlock { assignments: Vec::new(), body },
            block.span(),
        ))])
    }

    fn silently(&mut self, statements: &[Stmt<'s>]) -> Lowered<Vec<Stmt<'s>>> {
        self.is_silent = true;
        let lowered = self.maybe_skipped(|this| this.statements(statements));
        self.is_silent = false;
        lowered
    }
}

fn variable(id: &str, span: Span) -> Expr<'_> {
    Expr::Var(node(ast::Var { id }, span))
}

fn branch<'s>(expr: Expr<'s>, true_body: Vec<Stmt<'s>>, false_body: Vec<Stmt<'s>>) -> Stmt<'s> {
    let span = expr.span();
    Stmt::IfCond(node(ast::IfCond { expr, true_body, false_body }, span))
}

fn find_blocks<'a, 's>(statements: &'a [Stmt<'s>], found: &mut Vec<&'a Spanned<ast::Block<'s>>>) {
    for statement in statements {
        let bodies: [&[Stmt]; 2] = match statement {
            Stmt::Block(block) => {
                found.push(block);
                [&block.body, &[]]
            }
            Stmt::ForLoop(it) => [&it.body, &it.else_body],
            Stmt::IfCond(it) => [&it.true_body, &it.false_body],
            Stmt::WithBlock(it) => [&it.body, &[]],
            Stmt::SetBlock(it) => [&it.body, &[]],
            Stmt::FilterBlock(it) => [&it.body, &[]],
            _ => continue,
        };
        bodies.into_iter().for_each(|body| find_blocks(body, found));
    }
}
