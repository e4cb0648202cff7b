//! A recursive-descent parser (manual §9). This file holds its state and parses function bodies.

mod expr;
mod labels;
mod scope;
mod stmt;

use std::cell::Cell;

use super::ast::{Block, Expr, ExprId, List, Tree};
use super::codegen::{self, Scratch};
use super::lexer::Lexer;
use super::symbols::Symbol;
use super::token::Token;
use super::{Parsed, SyntaxError, error_at};
use crate::bytecode::{Chunk, Function, Reg};
use labels::Labels;
use scope::Variables;

/// How deeply statements and expressions may nest.
const MAX_DEPTH: usize = 200;

/// The buffers of a longer source are not worth keeping.
const MAX_RECYCLED_SOURCE: usize = 16 << 10;

type Buffers = (Scratch, Tree, Option<Box<OpenFunction>>);

thread_local! {
    /// The emptied buffers of the previous chunk. Growing new ones is much of the work for a short one.
    static RECYCLED: Cell<Option<Buffers>> = const { Cell::new(None) };
}

pub(super) fn parse(source: &[u8], chunk_name: &[u8]) -> Parsed<Chunk> {
    // A finalizer may load code while its thread ends, when nothing can be kept any more.
    let (scratch, tree, spare) = RECYCLED.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let mut parser = Parser {
        lexer: Lexer::new(source, chunk_name),
        variables: Variables::default(),
        current: Box::new(OpenFunction { tree, ..OpenFunction::default() }),
        enclosing: Vec::new(),
        spare,
        finished: Vec::new(),
        items: Vec::new(),
        depth: 0,
        scratch,
    };
    parser.declare_environment();
    parser.current.tree.function.is_vararg = true;
    parser.lexer.advance()?;
    let body = parser.block()?;
    if parser.lexer.token != Token::Eof {
        return Err(parser.expected(Token::Eof));
    }
    parser.finish_function(&body)?;
    if source.len() <= MAX_RECYCLED_SOURCE {
        parser.current.tree.clear();
        let _ = RECYCLED.try_with(|kept| kept.set(Some((parser.scratch, parser.current.tree, parser.spare))));
    }
    let strings = parser.lexer.symbols.into_strings();
    Ok(Chunk { source: Some(chunk_name.into()), strings, functions: parser.finished })
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    variables: Variables,
    current: Box<OpenFunction>,
    /// The functions around `current`, outermost first.
    #[expect(clippy::vec_box, reason = "moving a function must not enlarge the recursive frames")]
    enclosing: Vec<Box<OpenFunction>>,
    /// The function that ended last, whose memory the next one reuses.
    spare: Option<Box<OpenFunction>>,
    finished: Vec<Function>,
    /// The items of the expression lists being parsed, innermost last.
    items: Vec<ExprId>,
    depth: usize,
    scratch: Scratch,
}

/// A function whose `end` is still to come.
#[derive(Default)]
struct OpenFunction {
    tree: Tree,
    labels: Labels,
    /// Where its variables begin among those of all open functions.
    first_variable: usize,
    /// The variable behind each upvalue.
    upvalue_variables: Vec<usize>,
    /// How many registers hold locals.
    level: Reg,
    loop_depth: usize,
}

impl Parser<'_> {
    /// Parses the parameters and body of a function that is defined at `line`.
    fn function(&mut self, is_method: bool, line: u32) -> Parsed<ExprId> {
        self.open_function(line);
        self.parameters(is_method)?;
        let mut body = self.block()?;
        self.current.tree.function.last_line = self.lexer.line;
        self.expect_closing(Token::End, Token::Function, line)?;
        body.last_line = self.lexer.last_line;
        self.finish_function(&body)?;
        Ok(self.close_function())
    }

    /// Returns to the enclosing function, and gives the expression that makes a closure.
    #[inline(never)]
    fn close_function(&mut self) -> ExprId {
        self.forget_variables(self.current.first_variable);
        self.current.tree.clear();
        self.current.upvalue_variables.clear();
        let enclosing = self.enclosing.pop().expect("only the main chunk has no enclosing function");
        self.spare = Some(std::mem::replace(&mut self.current, enclosing));
        let nested = &mut self.current.tree.function.functions;
        nested.push(self.finished.len() as u32 - 1);
        let index = nested.len() as u32 - 1;
        self.add(Expr::Closure(index))
    }

    #[inline(never)]
    fn open_function(&mut self, line: u32) {
        let function = self.spare.take().unwrap_or_default();
        self.enclosing.push(std::mem::replace(&mut self.current, function));
        self.current.labels = Labels::default();
        self.current.first_variable = self.variables.len();
        self.current.tree.function.first_line = line;
    }

    #[inline(never)]
    fn parameters(&mut self, is_method: bool) -> Parsed {
        self.expect(Token::OpenParen)?;
        if is_method {
            self.declare_implicit(b"self", 1)?;
        }
        let mut more = self.lexer.token != Token::CloseParen;
        while more {
            if self.accept(Token::Ellipsis)? {
                self.current.tree.function.is_vararg = true;
                break;
            }
            if !matches!(self.lexer.token, Token::Name(_)) {
                return Err(self.lexer.error_near_token("<name> or '...' expected"));
            }
            self.declare_name()?;
            more = self.accept(Token::Comma)?;
        }
        self.activate(self.current.first_variable..self.variables.len());
        self.current.tree.function.params = self.current.level;
        self.expect(Token::CloseParen)
    }

    #[inline(never)]
    fn finish_function(&mut self, body: &Block) -> Parsed {
        self.check_jumps_resolved()?;
        let tree = &mut self.current.tree;
        let header = std::mem::take(&mut tree.function);
        let function = codegen::generate(header, tree, body, &self.lexer.symbols, &mut self.scratch);
        self.finished.push(function.map_err(|overflow| {
            error_at(self.lexer.chunk_name, overflow.line, b"function or expression needs too many registers")
        })?);
        Ok(())
    }

    /// Adds a node on the line of the last token.
    fn add(&mut self, expr: Expr) -> ExprId {
        self.current.tree.add(expr, self.lexer.last_line)
    }

    /// Makes a list of the items from `first` on.
    fn finish_list(&mut self, first: usize) -> List {
        let list = self.current.tree.add_list(&self.items[first..]);
        self.items.truncate(first);
        list
    }

    /// Goes one level deeper. The caller restores `depth`.
    fn descend(&mut self) -> Parsed {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Box::new(SyntaxError { message: b"C stack overflow".into() }));
        }
        Ok(())
    }

    #[inline(always)]
    fn accept(&mut self, token: Token) -> Parsed<bool> {
        let found = self.lexer.token == token;
        if found {
            self.lexer.advance()?;
        }
        Ok(found)
    }

    #[inline(always)]
    fn expect(&mut self, token: Token) -> Parsed {
        if self.accept(token)? { Ok(()) } else { Err(self.expected(token)) }
    }

    /// Expects the token that matches the `opening` one at `line`.
    #[inline(always)]
    fn expect_closing(&mut self, closing: Token, opening: Token, line: u32) -> Parsed {
        if self.accept(closing)? { Ok(()) } else { Err(self.unclosed(closing, opening, line)) }
    }

    fn expect_name(&mut self) -> Parsed<Symbol> {
        let Token::Name(name) = self.lexer.token else { return Err(self.expected(Token::Name(0))) };
        self.lexer.advance()?;
        Ok(name)
    }

    #[cold]
    #[inline(never)]
    fn expected(&self, token: Token) -> Box<SyntaxError> {
        self.lexer.error_near_token(&format!("{} expected", token.describe()))
    }

    #[cold]
    #[inline(never)]
    fn unclosed(&self, closing: Token, opening: Token, line: u32) -> Box<SyntaxError> {
        if line == self.lexer.line {
            return self.expected(closing);
        }
        let (closing, opening) = (closing.describe(), opening.describe());
        self.lexer.error_near_token(&format!("{closing} expected (to close {opening} at line {line})"))
    }
}
