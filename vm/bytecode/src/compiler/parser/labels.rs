//! Matches each `goto` with its label, and `break` with a loop (manual §3.3.4).

use foldhash::HashMap;

use super::Parser;
use crate::Reg;
use crate::compiler::Parsed;
use crate::compiler::ast::Stmt;
use crate::compiler::chains::Chain;
use crate::compiler::symbols::Symbol;
use crate::compiler::tables::{hashed_memory, memory};
use crate::compiler::token::Token;

/// The labels and unresolved jumps of one function.
#[derive(Default)]
pub(super) struct Labels {
    visible: HashMap<Symbol, Label>,
    /// The keys of `visible`, in order of definition.
    defined: Vec<Symbol>,
    /// Forward jumps by label name, in source order.
    pending: HashMap<Symbol, Vec<Goto>>,
    /// The first `break` outside any loop: its line, and how many `goto`s precede it.
    stray_break: Option<(u32, u32)>,
}

impl Labels {
    /// At the end of a function no label is visible and no jump is unresolved. Only the keys of
    /// `pending` remain.
    pub(super) fn clear(&mut self) {
        if !self.pending.is_empty() {
            self.pending = HashMap::default();
        }
    }

    pub(super) fn memory(&self) -> usize {
        hashed_memory::<(Symbol, Label)>(self.visible.len())
            + memory(&self.defined)
            + hashed_memory::<(Symbol, Vec<Goto>, Goto)>(self.pending.len())
    }
}

struct Label {
    index: u32,
    line: u32,
}

struct Goto {
    index: u32,
    line: u32,
    /// How many variables had been declared before it.
    declared: u32,
}

/// What existed when a block began.
#[derive(Clone, Copy)]
pub(super) struct BlockStart {
    variables: usize,
    level: Reg,
    labels: usize,
    gotos: u32,
}

impl Parser<'_> {
    pub(super) fn enter_block(&self) -> BlockStart {
        BlockStart {
            variables: self.variables.len(),
            level: self.current.level,
            labels: self.current.labels.defined.len(),
            gotos: self.current.tree.goto_labels.len() as u32,
        }
    }

    pub(super) fn leave_block(&mut self, start: &BlockStart) {
        self.forget_variables(start.variables);
        let labels = &mut self.current.labels;
        for name in labels.defined.drain(start.labels..) {
            labels.visible.remove(&name);
        }
    }

    pub(super) fn break_statement(&mut self) -> Parsed<Stmt> {
        let line = self.lexer.line;
        self.advance()?;
        if self.current.loop_depth == 0 {
            self.current.labels.stray_break.get_or_insert((line, self.current.tree.goto_labels.len() as u32));
        }
        Ok(Stmt::Break { line })
    }

    #[inline(never)]
    pub(super) fn goto_statement(&mut self) -> Parsed<Stmt> {
        self.advance()?;
        let line = self.lexer.line;
        let name = self.expect_name()?;
        let function = &mut *self.current;
        let index = function.tree.goto_labels.len() as u32;
        let label = function.labels.visible.get(&name).map(|label| label.index);
        if label.is_none() {
            let goto = Goto { index, line, declared: self.variables.declared };
            function.labels.pending.entry(name).or_default().push(goto);
        }
        function.tree.goto_labels.push(label.unwrap_or_default());
        Ok(Stmt::Goto { goto: index, line })
    }

    /// Parses a run of labels. If it ends the block, it lies outside the scope of the block's locals.
    #[inline(never)]
    pub(super) fn labels(&mut self, block: &BlockStart, statements: &mut Chain) -> Parsed {
        let mut run = Vec::new();
        while self.lexer.token == Token::DoubleColon {
            let line = self.lexer.line;
            self.advance()?;
            run.push((self.expect_name()?, line));
            self.expect(Token::DoubleColon)?;
            while self.accept(Token::Semicolon)? {}
        }
        let is_last = self.at_block_end() && self.lexer.token != Token::Until;
        let scope = if is_last { *block } else { self.enter_block() };
        // Backwards, so that a duplicate is reported at the same line as in PUC Lua.
        for (name, line) in run.into_iter().rev() {
            let label = self.define_label(name, line, &scope, block.gotos)?;
            self.current.tree.statements.append(statements, Stmt::Label { label, line });
        }
        Ok(())
    }

    /// Defines a label that sees the variables of `scope`, for the jumps from `first_goto` on.
    fn define_label(&mut self, name: Symbol, line: u32, scope: &BlockStart, first_goto: u32) -> Parsed<u32> {
        let (function, symbols) = (&mut *self.current, &self.lexer.symbols);
        let index = function.tree.label_levels.len() as u32;
        if let Some(Label { line, .. }) = function.labels.visible.insert(name, Label { index, line }) {
            let name = symbols.name(name);
            return Err(self.lexer.error(&format!("label '{name}' already defined on line {line}")));
        }
        function.labels.defined.push(name);
        function.tree.label_levels.push(scope.level);
        let Some(pending) = function.labels.pending.get_mut(&name) else { return Ok(index) };
        for goto in pending.drain(pending.partition_point(|goto| goto.index < first_goto)..) {
            if let Some(local) = self.variables.first_declared_since(goto.declared, scope.variables) {
                let (name, local, line) = (symbols.name(name), symbols.name(local), goto.line);
                let message = format!("<goto {name}> at line {line} jumps into the scope of local '{local}'");
                return Err(self.lexer.error(&message));
            }
            function.tree.goto_labels[goto.index as usize] = index;
        }
        Ok(index)
    }

    /// At the end of a function, reports the first jump that has no target.
    pub(super) fn check_jumps_resolved(&self) -> Parsed {
        let labels = &self.current.labels;
        let unresolved = labels.pending.iter().filter_map(|(&name, gotos)| Some((name, gotos.first()?)));
        let first = unresolved.min_by_key(|(_, goto)| goto.index);
        let message = match (labels.stray_break, first) {
            (Some((line, gotos)), _) if first.is_none_or(|(_, goto)| goto.index >= gotos) => {
                format!("break outside loop at line {line}")
            }
            (_, Some((name, goto))) => {
                format!(
                    "no visible label '{}' for <goto> at line {}",
                    self.lexer.symbols.name(name),
                    goto.line
                )
            }
            _ => return Ok(()),
        };
        Err(self.lexer.error(&message))
    }
}
