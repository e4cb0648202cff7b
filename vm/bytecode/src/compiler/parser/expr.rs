//! Parses expressions by precedence climbing, and folds constant ones.

use super::Parser;
use crate::CompareOp;
use crate::compiler::Parsed;
use crate::compiler::ast::{Expr, ExprId, List, Literal, Node, Packed, UnaryOp};
use crate::compiler::symbols::Symbol;
use crate::compiler::tables::slot;
use crate::compiler::token::Token;
use crate::number::{ArithOp, Number, arith};

#[derive(Clone, Copy)]
enum Infix {
    Logic { stop_on: bool },
    Compare { op: CompareOp, negated: bool },
    Concat,
    Arith(ArithOp),
}

const UNARY_PRECEDENCE: u8 = 11;

/// The binary operator that a token is, and its precedence (manual §3.4.8).
fn infix(token: Token) -> Option<(Infix, u8)> {
    let compare = |op| Infix::Compare { op, negated: false };
    Some(match token {
        Token::Or => (Infix::Logic { stop_on: true }, 1),
        Token::And => (Infix::Logic { stop_on: false }, 2),
        Token::Equal => (compare(CompareOp::Eq), 3),
        Token::NotEqual => (Infix::Compare { op: CompareOp::Eq, negated: true }, 3),
        Token::Less => (compare(CompareOp::Lt), 3),
        Token::LessEqual => (compare(CompareOp::Le), 3),
        Token::Greater => (compare(CompareOp::Gt), 3),
        Token::GreaterEqual => (compare(CompareOp::Ge), 3),
        Token::Bar => (Infix::Arith(ArithOp::BOr), 4),
        Token::Tilde => (Infix::Arith(ArithOp::BXor), 5),
        Token::Ampersand => (Infix::Arith(ArithOp::BAnd), 6),
        Token::ShiftLeft => (Infix::Arith(ArithOp::Shl), 7),
        Token::ShiftRight => (Infix::Arith(ArithOp::Shr), 7),
        Token::Concat => (Infix::Concat, 8),
        Token::Plus => (Infix::Arith(ArithOp::Add), 9),
        Token::Minus => (Infix::Arith(ArithOp::Sub), 9),
        Token::Star => (Infix::Arith(ArithOp::Mul), 10),
        Token::Slash => (Infix::Arith(ArithOp::Div), 10),
        Token::DoubleSlash => (Infix::Arith(ArithOp::IDiv), 10),
        Token::Percent => (Infix::Arith(ArithOp::Mod), 10),
        Token::Caret => (Infix::Arith(ArithOp::Pow), 12),
        _ => return None,
    })
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Parsed<ExprId> {
        self.expression_above(0)
    }

    /// Parses `expression {',' expression}` onto `items`, and says where they begin.
    pub(super) fn push_expressions(&mut self) -> Parsed<usize> {
        let first = self.items.len();
        loop {
            let item = self.expression()?;
            self.items.push(item);
            if !self.accept(Token::Comma)? {
                return Ok(first);
            }
            self.use_here(item);
        }
    }

    pub(super) fn expression_list(&mut self) -> Parsed<List> {
        let first = self.push_expressions()?;
        Ok(self.finish_list(first))
    }

    /// Notes that the token just consumed is the one that needs the value of `id`. In PUC Lua a
    /// plain load takes that token's line, which hooks and error messages show.
    pub(super) fn use_here(&mut self, mut id: ExprId) {
        let (tree, line) = (&mut self.current.tree, self.lexer.last_line);
        while tree[id].line != line {
            match tree[id].expr {
                Expr::Literal(_) | Expr::Local(_) | Expr::Upvalue(_) | Expr::Index { .. } => {
                    tree[id].line = line
                }
                Expr::Logic { operands, .. } => {
                    tree[id].line = line;
                    id = *tree.list(operands).last().expect("a chain has operands");
                }
                _ => return,
            }
        }
    }

    /// Makes `id` a condition that is tested on the line of the token just consumed.
    pub(super) fn test_here(&mut self, id: ExprId) -> ExprId {
        self.use_here(id);
        if self.current.tree[id].line == self.lexer.last_line { id } else { self.add(Expr::Single(id)) }
    }

    /// Parses an expression whose operators bind more tightly than `floor`.
    fn expression_above(&mut self, floor: u8) -> Parsed<ExprId> {
        self.descend()?;
        let mut lhs = self.operand()?;
        while let Some((operator, precedence)) = infix(self.lexer.token).filter(|&(_, level)| level > floor) {
            lhs = match operator {
                Infix::Logic { stop_on } => self.logic_chain(lhs, stop_on, precedence)?,
                Infix::Compare { op, negated } => {
                    let (rhs, _) = self.right_operand(lhs, precedence)?;
                    self.add(Expr::Compare { op, negated, lhs, rhs })
                }
                Infix::Concat => {
                    let (rhs, line) = self.right_operand(lhs, precedence - 1)?;
                    self.current.tree.add(Expr::Concat { lhs, rhs }, line)
                }
                Infix::Arith(op) => {
                    let (rhs, line) = self.right_operand(lhs, precedence - u8::from(op == ArithOp::Pow))?;
                    let folded = self.fold(op, lhs, rhs);
                    folded.unwrap_or_else(|| self.current.tree.add(Expr::Arith { op, lhs, rhs }, line))
                }
            };
        }
        self.depth -= 1;
        Ok(lhs)
    }

    /// Consumes a binary operator and what follows. Also gives the operator's line.
    fn right_operand(&mut self, lhs: ExprId, floor: u8) -> Parsed<(ExprId, u32)> {
        let line = self.lexer.line;
        self.advance()?;
        self.use_here(lhs);
        Ok((self.expression_above(floor)?, line))
    }

    /// Parses a run of `and`s, or of `or`s, into one node.
    fn logic_chain(&mut self, mut operand: ExprId, stop_on: bool, precedence: u8) -> Parsed<ExprId> {
        let (first, operator) = (self.items.len(), self.lexer.token);
        while self.accept(operator)? {
            let tested = self.test_here(operand);
            self.items.push(tested);
            operand = self.expression_above(precedence)?;
        }
        self.items.push(operand);
        let operands = self.finish_list(first);
        Ok(self.add(Expr::Logic { stop_on, operands }))
    }

    /// Turns `lhs` into the result, if both are numbers and the operation cannot fail.
    fn fold(&mut self, op: ArithOp, lhs: ExprId, rhs: ExprId) -> Option<ExprId> {
        let tree = &mut self.current.tree;
        let result = arith(op, tree.literal(lhs)?.number()?, tree.literal(rhs)?.number()?).ok()?;
        // The sign of a NaN belongs to the machine that runs the code.
        if matches!(result, Number::Float(float) if float.is_nan()) {
            return None;
        }
        tree[lhs] = Node { expr: Expr::Literal(result.into()), line: self.lexer.last_line };
        Some(lhs)
    }

    fn operand(&mut self) -> Parsed<ExprId> {
        let expr = match self.lexer.token {
            Token::Minus => return self.unary(UnaryOp::Neg),
            Token::Tilde => return self.unary(UnaryOp::BNot),
            Token::Not => return self.unary(UnaryOp::Not),
            Token::Hash => return self.unary(UnaryOp::Len),
            Token::OpenBrace => return self.table(),
            Token::Function => {
                self.advance()?;
                return self.function(false, self.lexer.line);
            }
            Token::Nil => Expr::Literal(Literal::Nil),
            Token::True => Expr::Literal(Literal::Bool(true)),
            Token::False => Expr::Literal(Literal::Bool(false)),
            Token::Int(int) => Expr::Literal(Literal::Int(Packed(int))),
            Token::Float(float) => Expr::Literal(Literal::Float(Packed(float))),
            Token::Str(string) => Expr::Literal(Literal::Str(Packed(string))),
            Token::Ellipsis if self.current.tree.function.is_vararg => Expr::Vararg,
            Token::Ellipsis => {
                return Err(self.lexer.error_near_token("cannot use '...' outside a vararg function"));
            }
            _ => return self.suffixed(),
        };
        self.advance()?;
        Ok(self.add(expr))
    }

    fn unary(&mut self, op: UnaryOp) -> Parsed<ExprId> {
        let line = self.lexer.line;
        self.advance()?;
        let operand = self.expression_above(UNARY_PRECEDENCE)?;
        let folded = match op {
            UnaryOp::Neg => self.fold(ArithOp::Neg, operand, operand),
            UnaryOp::BNot => self.fold(ArithOp::BNot, operand, operand),
            UnaryOp::Not => (self.current.tree.literal(operand))
                .map(|literal| self.add(Expr::Literal(Literal::Bool(!literal.is_truthy())))),
            UnaryOp::Len => None,
        };
        let line = if matches!(op, UnaryOp::Not) { self.lexer.last_line } else { line };
        Ok(folded.unwrap_or_else(|| self.current.tree.add(Expr::Unary { op, operand }, line)))
    }

    /// Parses a name or a parenthesized expression, and the indexing and calls after it.
    pub(super) fn suffixed(&mut self) -> Parsed<ExprId> {
        let mut object = self.primary()?;
        loop {
            object = match self.lexer.token {
                Token::Dot => self.named_suffix(object)?,
                Token::OpenBracket => {
                    let key = self.bracketed_key()?;
                    self.add(Expr::Index { object, key })
                }
                Token::Colon => {
                    self.advance()?;
                    let name = self.expect_name()?;
                    self.use_here(object);
                    let method = self.add(Expr::Method { object, name });
                    self.call(method)?
                }
                Token::OpenParen | Token::OpenBrace | Token::Str(_) => self.call(object)?,
                _ => return Ok(object),
            };
        }
    }

    fn primary(&mut self) -> Parsed<ExprId> {
        let line = self.lexer.line;
        if let Token::Name(name) = self.lexer.token {
            self.advance()?;
            return self.variable(name);
        }
        if !self.accept(Token::OpenParen)? {
            return Err(self.lexer.error_near_token("unexpected symbol"));
        }
        let inner = self.expression()?;
        self.expect_closing(Token::CloseParen, Token::OpenParen, line)?;
        self.use_here(inner);
        Ok(if self.current.tree[inner].expr.is_open() { self.add(Expr::Single(inner)) } else { inner })
    }

    /// Consumes a `.` or `:` and the name after it.
    pub(super) fn named_suffix(&mut self, object: ExprId) -> Parsed<ExprId> {
        self.advance()?;
        let name = self.expect_name()?;
        Ok(self.field(object, name))
    }

    pub(super) fn field(&mut self, object: ExprId, name: Symbol) -> ExprId {
        let key = self.key(name);
        self.add(Expr::Index { object, key })
    }

    /// A name as a key. The line of such a node is never used, so one serves the whole function.
    fn key(&mut self, name: Symbol) -> ExprId {
        let (node, tree) = (slot(self.keys, name), &mut self.current.tree);
        if !tree.is_string(*node, name) {
            *node = tree.add(Expr::Literal(Literal::Str(Packed(name))), self.lexer.last_line);
        }
        *node
    }

    fn bracketed_key(&mut self) -> Parsed<ExprId> {
        self.advance()?;
        let key = self.expression()?;
        self.expect(Token::CloseBracket)?;
        Ok(key)
    }

    fn call(&mut self, callee: ExprId) -> Parsed<ExprId> {
        let (line, first) = (self.lexer.line, self.items.len());
        if self.accept(Token::OpenParen)? {
            if self.lexer.token != Token::CloseParen {
                self.push_expressions()?;
            }
            self.expect_closing(Token::CloseParen, Token::OpenParen, line)?;
            if let Some(&last) = self.items[first..].last() {
                self.use_here(last);
            }
        } else if matches!(self.lexer.token, Token::OpenBrace | Token::Str(_)) {
            let argument = self.operand()?;
            self.items.push(argument);
        } else {
            return Err(self.lexer.error_near_token("function arguments expected"));
        }
        let args = self.finish_list(first);
        Ok(self.current.tree.add(Expr::Call { callee, args }, line))
    }

    /// The node takes the line of the token before `{`, as the table's creation does in PUC Lua.
    fn table(&mut self) -> Parsed<ExprId> {
        let (line_before, line, first) = (self.lexer.last_line, self.lexer.line, self.items.len());
        self.advance()?;
        while self.lexer.token != Token::CloseBrace {
            let item = self.table_item()?;
            self.items.push(item);
            if !(self.accept(Token::Comma)? || self.accept(Token::Semicolon)?) {
                break;
            }
            self.use_here(item);
        }
        self.expect_closing(Token::CloseBrace, Token::OpenBrace, line)?;
        if let Some(&last) = self.items[first..].last() {
            self.use_here(last);
        }
        let items = self.finish_list(first);
        Ok(self.current.tree.add(Expr::Table(items), line_before))
    }

    fn table_item(&mut self) -> Parsed<ExprId> {
        let token = self.lexer.token;
        let key = match token {
            Token::Name(name) if self.lexer.assign_follows()? => {
                self.advance()?;
                self.key(name)
            }
            Token::OpenBracket => self.bracketed_key()?,
            _ => return self.expression(),
        };
        self.expect(Token::Assign)?;
        let value = self.expression()?;
        Ok(self.add(Expr::Entry { key, value }))
    }
}
