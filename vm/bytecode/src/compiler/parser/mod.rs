//! A recursive-descent parser (manual §9). This file holds its state and parses function bodies.

mod expr;
mod labels;
mod scope;
mod stmt;

use std::cell::Cell;

use labels::Labels;
use scope::Variables;

use super::ast::{Block, Expr, ExprId, List, Tree};
use super::codegen::{self, Failure, Scratch};
use super::lexer::Lexer;
use super::source::Source;
use super::symbols::{Symbol, Symbols};
use super::tables::memory;
use super::token::Token;
use super::{Parsed, SyntaxError, error_at};
use crate::allowance::Allowance;
use crate::{Chunk, Function, Reg};

/// How deeply statements and expressions may nest.
const MAX_DEPTH: usize = 200;

/// How much source is read between two looks at the allowance.
const SOURCE_PER_CHECK: usize = 4 << 10;

/// The workspace of a longer source is not worth keeping.
const MAX_RECYCLED_SOURCE: usize = 16 << 10;
/// Nor is the memory of functions that nest more deeply than this.
const MAX_RECYCLED_FUNCTIONS: usize = 4;

/// The memory that a parser works in. See [`Parser`] and [`Lexer`] for the parts.
#[derive(Default)]
struct Workspace {
    symbols: Symbols,
    buffer: Vec<u8>,
    variables: Variables,
    enclosing: OpenFunctions,
    spare: OpenFunctions,
    items: Vec<ExprId>,
    keys: Vec<ExprId>,
    scratch: Scratch,
}

/// They are boxed so that moving one does not enlarge the recursive frames.
type OpenFunctions = Vec<Box<OpenFunction>>;

thread_local! {
    /// The workspace of the previous chunk. Growing a new one is much of the work for a short chunk.
    static RECYCLED: Cell<Option<Box<Workspace>>> = const { Cell::new(None) };
}

pub(super) fn parse(source: Source<'_>, chunk_name: &[u8], allowance: Allowance<'_>) -> Parsed<Chunk> {
    // A finalizer may load code while its thread ends, when nothing can be kept any more.
    let mut workspace = RECYCLED.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let (functions, length) = Parser::new(source, chunk_name, allowance, &mut workspace).main_function()?;
    let strings = if length <= MAX_RECYCLED_SOURCE {
        let strings = workspace.symbols.strings.clone();
        workspace.symbols.clear();
        let _ = RECYCLED.try_with(|kept| kept.set(Some(workspace)));
        strings
    } else {
        workspace.symbols.strings
    };
    Ok(Chunk { source: Some(chunk_name.into()), strings, functions })
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    variables: &'a mut Variables,
    current: Box<OpenFunction>,
    /// The functions around `current`, outermost first.
    enclosing: &'a mut OpenFunctions,
    /// Functions that have ended, whose memory the next ones reuse.
    spare: &'a mut OpenFunctions,
    finished: Vec<Function>,
    /// The items of the expression lists being parsed, innermost last.
    items: &'a mut Vec<ExprId>,
    /// For each symbol, a node of the current tree that spells it, if that node agrees.
    keys: &'a mut Vec<ExprId>,
    depth: usize,
    scratch: &'a mut Scratch,
    allowance: Allowance<'a>,
    /// The position in the source at which to look at the allowance.
    next_check: usize,
    /// The memory of `finished`, and what trees of this chunk have left for later ones.
    settled_memory: usize,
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
    /// The most memory that an earlier function has used here, and left allocated.
    inherited_memory: usize,
}

impl OpenFunction {
    /// The memory that it uses beyond what it inherited.
    fn new_memory(&self) -> usize {
        (self.tree.memory() + self.labels.memory()).saturating_sub(self.inherited_memory)
    }

    /// Becomes ready for the next function, and gives the memory that has been added for good.
    fn clear(&mut self) -> usize {
        let added = self.new_memory();
        self.inherited_memory += added;
        self.tree.clear();
        self.labels.clear();
        self.upvalue_variables.clear();
        added
    }
}

impl<'a> Parser<'a> {
    fn new(
        source: Source<'a>,
        chunk_name: &'a [u8],
        allowance: Allowance<'a>,
        workspace: &'a mut Workspace,
    ) -> Self {
        let Workspace { symbols, buffer, variables, enclosing, spare, items, keys, scratch } = workspace;
        Self {
            lexer: Lexer::new(source, chunk_name, symbols, buffer),
            variables,
            current: spare.pop().unwrap_or_default(),
            enclosing,
            spare,
            finished: Vec::new(),
            items,
            keys,
            depth: 0,
            scratch,
            allowance,
            next_check: SOURCE_PER_CHECK,
            settled_memory: 0,
        }
    }

    /// Parses all of the source, and gives its functions and its length.
    /// Success leaves the stacks of the workspace empty.
    fn main_function(mut self) -> Parsed<(Vec<Function>, usize)> {
        self.declare_environment();
        self.current.tree.function.is_vararg = true;
        self.advance()?;
        let body = self.block()?;
        if self.lexer.token != Token::Eof {
            return Err(self.expected(Token::Eof));
        }
        self.finish_function(&body)?;
        self.forget_variables(0);
        self.spare.truncate(MAX_RECYCLED_FUNCTIONS - 1);
        self.spare.push(self.current);
        Ok((self.finished, self.lexer.position()))
    }

    /// Consumes the current token.
    #[inline(always)]
    fn advance(&mut self) -> Parsed {
        if self.lexer.position() >= self.next_check {
            self.check_allowance()?;
        }
        self.lexer.advance()
    }

    #[cold]
    fn check_allowance(&mut self) -> Parsed {
        self.next_check = self.lexer.position() + SOURCE_PER_CHECK;
        if (self.allowance)(self.memory()) { Ok(()) } else { Err(self.stopped()) }
    }

    /// All that the compilation holds, but for the code generator's part.
    fn memory(&self) -> usize {
        let open = self.enclosing.iter().chain([&self.current]);
        self.settled_memory
            + open.map(|function| function.new_memory()).sum::<usize>()
            + self.lexer.memory()
            + self.variables.memory()
            + memory(self.items)
            + memory(self.keys)
    }

    #[cold]
    fn stopped(&self) -> Box<SyntaxError> {
        self.lexer.error("compilation was stopped")
    }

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
        let enclosing = self.enclosing.pop().expect("only the main chunk has no enclosing function");
        self.spare.push(std::mem::replace(&mut self.current, enclosing));
        let nested = &mut self.current.tree.function.functions;
        nested.push(self.finished.len() as u32 - 1);
        let index = nested.len() as u32 - 1;
        self.add(Expr::Closure(index))
    }

    #[inline(never)]
    fn open_function(&mut self, line: u32) {
        let function = self.spare.pop().unwrap_or_default();
        self.enclosing.push(std::mem::replace(&mut self.current, function));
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
        let (header, held) = (self.current.tree.take_function(), self.memory());
        let (tree, allowance) = (&self.current.tree, |bytes| (self.allowance)(held + bytes));
        let function =
            match codegen::generate(header, tree, body, self.lexer.symbols, self.scratch, &allowance) {
                Ok(function) => function,
                Err(Failure::Stopped) => return Err(self.stopped()),
                Err(Failure::Registers { line }) => {
                    let message = b"function or expression needs too many registers";
                    return Err(error_at(self.lexer.chunk_name, line, message));
                }
            };
        self.settled_memory += function.memory() + self.current.clear();
        self.finished.push(function);
        Ok(())
    }

    /// Adds a node on the line of the last token.
    #[inline]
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
            self.advance()?;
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
        self.advance()?;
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
