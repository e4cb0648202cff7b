//! Parses blocks and statements.

use super::Parser;
use super::labels::BlockStart;
use crate::compiler::Parsed;
use crate::compiler::ast::{
    Block, Expr, ExprId, ForLoop, GENERIC_FOR_STATE, Guarded, List, Literal, NUMERIC_FOR_STATE, Packed, Stmt,
};
use crate::compiler::chains::Chain;
use crate::compiler::token::Token;

/// The name of the hidden variables of a `for` loop.
const FOR_STATE: &[u8] = b"(for state)";

#[derive(PartialEq)]
enum Attribute {
    Const,
    Close,
}

impl Parser<'_> {
    pub(super) fn block(&mut self) -> Parsed<Block> {
        let start = self.enter_block();
        let block = self.statements(&start)?;
        self.leave_block(&start);
        Ok(block)
    }

    pub(super) fn at_block_end(&self) -> bool {
        matches!(self.lexer.token, Token::End | Token::Else | Token::Elseif | Token::Until | Token::Eof)
    }

    fn statements(&mut self, start: &BlockStart) -> Parsed<Block> {
        let (mut statements, mut has_returned) = (Chain::default(), false);
        while !self.at_block_end() && !has_returned {
            match self.lexer.token {
                Token::Semicolon => self.advance()?,
                Token::DoubleColon => self.labels(start, &mut statements)?,
                _ => {
                    let depth = self.depth;
                    self.descend()?;
                    let statement = self.statement()?;
                    has_returned = matches!(statement, Stmt::Return { .. });
                    self.current.tree.statements.append(&mut statements, statement);
                    self.depth = depth;
                }
            }
        }
        Ok(Block { statements, last_line: self.lexer.last_line })
    }

    // The kinds of statement are not inlined here, so that a level of nesting pays only for its own.
    fn statement(&mut self) -> Parsed<Stmt> {
        let line = self.lexer.line;
        match self.lexer.token {
            Token::If => self.if_statement(line),
            Token::While => self.while_statement(line),
            Token::Repeat => self.repeat_statement(line),
            Token::For => self.for_statement(line),
            Token::Function => self.function_statement(line),
            Token::Local => self.local_statement(),
            Token::Return => self.return_statement(),
            Token::Break => self.break_statement(),
            Token::Goto => self.goto_statement(),
            Token::Do => {
                self.advance()?;
                let block = self.block()?;
                self.expect_closing(Token::End, Token::Do, line)?;
                Ok(Stmt::Do(block))
            }
            _ => self.call_or_assignment(),
        }
    }

    #[inline(never)]
    fn if_statement(&mut self, line: u32) -> Parsed<Stmt> {
        let mut arms = Chain::default();
        loop {
            self.advance()?;
            let condition = self.expression()?;
            self.expect(Token::Then)?;
            let arm = Guarded { condition: self.test_here(condition), body: self.block()? };
            self.current.tree.arms.append(&mut arms, arm);
            if self.lexer.token != Token::Elseif {
                break;
            }
        }
        let otherwise = if self.accept(Token::Else)? { Some(self.block()?) } else { None };
        self.expect_closing(Token::End, Token::If, line)?;
        Ok(Stmt::If { arms, otherwise })
    }

    fn loop_condition(&mut self) -> Parsed<ExprId> {
        let condition = self.expression()?;
        Ok(self.test_here(condition))
    }

    fn loop_body(&mut self, start: &BlockStart) -> Parsed<Block> {
        self.current.loop_depth += 1;
        let body = self.statements(start)?;
        self.current.loop_depth -= 1;
        Ok(body)
    }

    #[inline(never)]
    fn while_statement(&mut self, line: u32) -> Parsed<Stmt> {
        self.advance()?;
        let condition = self.loop_condition()?;
        self.expect(Token::Do)?;
        let start = self.enter_block();
        let body = self.loop_body(&start)?;
        self.leave_block(&start);
        self.expect_closing(Token::End, Token::While, line)?;
        Ok(Stmt::While(Guarded { condition, body }))
    }

    #[inline(never)]
    fn repeat_statement(&mut self, line: u32) -> Parsed<Stmt> {
        self.advance()?;
        let start = self.enter_block();
        let body = self.loop_body(&start)?;
        self.expect_closing(Token::Until, Token::Repeat, line)?;
        let condition = self.loop_condition()?;
        self.leave_block(&start);
        Ok(Stmt::Repeat(Guarded { condition, body }))
    }

    #[inline(never)]
    fn for_statement(&mut self, for_line: u32) -> Parsed<Stmt> {
        self.advance()?;
        let (outer, first) = (self.enter_block(), self.variables.len());
        let name = self.expect_name()?;
        let is_numeric = match self.lexer.token {
            Token::Assign => true,
            Token::Comma | Token::In => false,
            _ => return Err(self.lexer.error_near_token("'=' or 'in' expected")),
        };
        let hidden = usize::from(if is_numeric { NUMERIC_FOR_STATE } else { GENERIC_FOR_STATE });
        self.declare_implicit(FOR_STATE, hidden)?;
        self.declare(name)?;
        let (values, line) = if is_numeric { (self.range()?, for_line) } else { self.iterator()? };
        self.expect(Token::Do)?;
        let do_line = self.lexer.last_line;
        let variables = (self.variables.len() - first - hidden) as u8;
        self.activate(first..self.variables.len());
        let start = self.enter_block();
        let body = self.loop_body(&start)?;
        self.leave_block(&outer);
        self.expect_closing(Token::End, Token::For, for_line)?;
        let end_line = self.lexer.last_line;
        let parts = ForLoop { values, variables, body, line, do_line, end_line };
        Ok(if is_numeric { Stmt::NumericFor(parts) } else { Stmt::GenericFor(parts) })
    }

    /// Parses `= start, limit [, step]` into three expressions.
    fn range(&mut self) -> Parsed<List> {
        self.advance()?;
        let start = self.expression()?;
        self.expect(Token::Comma)?;
        let limit = self.expression()?;
        let step = match self.accept(Token::Comma)? {
            true => self.expression()?,
            false => self.add(Expr::Literal(Literal::Int(Packed(1)))),
        };
        Ok(self.current.tree.add_list(&[start, limit, step]))
    }

    /// Parses `{, name} in values`, and gives the line on which the values begin.
    fn iterator(&mut self) -> Parsed<(List, u32)> {
        while self.accept(Token::Comma)? {
            self.declare_name()?;
        }
        self.expect(Token::In)?;
        let line = self.lexer.line;
        Ok((self.expression_list()?, line))
    }

    #[inline(never)]
    fn function_statement(&mut self, line: u32) -> Parsed<Stmt> {
        self.advance()?;
        let first_token = self.lexer.token;
        let name = self.expect_name()?;
        let mut target = self.variable(name)?;
        let mut is_method = false;
        while !is_method && matches!(self.lexer.token, Token::Dot | Token::Colon) {
            is_method = self.lexer.token == Token::Colon;
            target = self.named_suffix(target)?;
        }
        let function = self.function(is_method, line)?;
        self.check_target(target, first_token)?;
        let tree = &mut self.current.tree;
        Ok(Stmt::Assign { targets: tree.add_list(&[target]), values: tree.add_list(&[function]), line })
    }

    #[inline(never)]
    fn local_statement(&mut self) -> Parsed<Stmt> {
        self.advance()?;
        let first = self.variables.len();
        if self.accept(Token::Function)? {
            self.declare_name()?;
            self.activate(first..first + 1);
            return Ok(Stmt::LocalFunction(self.function(false, self.lexer.line)?));
        }
        let (closable, last_attribute) = self.local_names()?;
        let first_value =
            if self.accept(Token::Assign)? { self.push_expressions()? } else { self.items.len() };
        let mut end = self.variables.len();
        // Only the last variable of a balanced list can become a constant, as in PUC Lua.
        let may_fold =
            last_attribute == Some(Attribute::Const) && self.items.len() - first_value == end - first;
        let constant =
            self.items.last().filter(|_| may_fold).and_then(|&last| self.current.tree.literal(last));
        if constant.is_some() {
            self.items.pop();
            end -= 1;
        }
        self.activate(first..end);
        if let Some(value) = constant {
            self.variables.activate_constant(end, value);
        }
        let values = self.finish_list(first_value);
        Ok(Stmt::Local { count: (end - first) as u8, closable, values, line: self.lexer.last_line })
    }

    /// Declares a list of names. Gives the position of a `<close>` one, and the last one's attribute.
    #[inline(never)]
    fn local_names(&mut self) -> Parsed<(Option<u8>, Option<Attribute>)> {
        let (first, mut closable) = (self.variables.len(), None);
        loop {
            let index = self.variables.len();
            self.declare_name()?;
            let attribute = self.attribute()?;
            if attribute.is_some() {
                self.variables.make_readonly(index);
            }
            if attribute == Some(Attribute::Close) && closable.replace((index - first) as u8).is_some() {
                return Err(self.lexer.error("multiple to-be-closed variables in local list"));
            }
            if !self.accept(Token::Comma)? {
                return Ok((closable, attribute));
            }
        }
    }

    fn attribute(&mut self) -> Parsed<Option<Attribute>> {
        if !self.accept(Token::Less)? {
            return Ok(None);
        }
        let name = self.expect_name()?;
        self.expect(Token::Greater)?;
        match &*self.lexer.symbols.name(name) {
            "const" => Ok(Some(Attribute::Const)),
            "close" => Ok(Some(Attribute::Close)),
            other => Err(self.lexer.error(&format!("unknown attribute '{other}'"))),
        }
    }

    #[inline(never)]
    fn return_statement(&mut self) -> Parsed<Stmt> {
        self.advance()?;
        let first = self.items.len();
        if !self.at_block_end() && self.lexer.token != Token::Semicolon {
            self.push_expressions()?;
        }
        let statement = Stmt::Return { values: self.finish_list(first), line: self.lexer.last_line };
        self.accept(Token::Semicolon)?;
        Ok(statement)
    }

    #[inline(never)]
    fn call_or_assignment(&mut self) -> Parsed<Stmt> {
        let first = self.items.len();
        loop {
            let first_token = self.lexer.token;
            let target = self.suffixed()?;
            if self.items.len() == first && !matches!(self.lexer.token, Token::Assign | Token::Comma) {
                return match self.current.tree[target].expr {
                    Expr::Call { .. } => Ok(Stmt::Call(target)),
                    _ => Err(self.lexer.error_near_token("syntax error")),
                };
            }
            self.check_target(target, first_token)?;
            self.items.push(target);
            if !self.accept(Token::Comma)? {
                break;
            }
            // Targets count as nesting, which bounds their number.
            self.descend()?;
        }
        self.expect(Token::Assign)?;
        let targets = self.finish_list(first);
        Ok(Stmt::Assign { targets, values: self.expression_list()?, line: self.lexer.last_line })
    }

    /// Checks that an expression which began with `first_token` can be assigned to.
    fn check_target(&self, target: ExprId, first_token: Token) -> Parsed {
        // Parentheses leave no node, but they do leave a different last token.
        let is_parenthesized = self.lexer.after_parenthesis;
        match (self.current.tree[target].expr, first_token) {
            (Expr::Index { .. }, _) if !is_parenthesized => Ok(()),
            (Expr::Local(_) | Expr::Upvalue(_) | Expr::Literal(_), Token::Name(name)) => {
                self.check_writable(name)
            }
            _ => Err(self.lexer.error_near_token("syntax error")),
        }
    }
}
