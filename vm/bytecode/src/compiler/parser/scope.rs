//! Declares variables, and resolves names to locals, upvalues, constants and globals.

use std::ops::Range;

use super::{OpenFunction, Parser};
use crate::compiler::ast::{Expr, ExprId, Literal};
use crate::compiler::symbols::Symbol;
use crate::compiler::tables::{memory, slot};
use crate::compiler::{Parsed, SyntaxError};
use crate::{Capture, Local, Reg, Upvalue};

const MAX_LOCALS: usize = 200;
const MAX_UPVALUES: usize = 255;

/// The variables of all open functions, in order of declaration.
#[derive(Default)]
pub(super) struct Variables {
    stack: Vec<Variable>,
    /// For each symbol, the variable that it names at this point.
    bindings: Vec<Option<u32>>,
    /// How many variables were ever declared.
    pub(super) declared: u32,
    environment: Symbol,
}

struct Variable {
    name: Symbol,
    storage: Storage,
    is_readonly: bool,
    /// What `name` meant before this variable came into scope.
    shadowed: Option<u32>,
    /// The value of [`Variables::declared`] before this declaration.
    serial: u32,
}

#[derive(Clone, Copy)]
enum Storage {
    /// Declared, but its scope has not begun.
    Pending,
    Register {
        reg: Reg,
        local: u32,
    },
    Constant(Literal),
}

impl Variables {
    pub(super) fn len(&self) -> usize {
        self.stack.len()
    }

    pub(super) fn memory(&self) -> usize {
        memory(&self.stack) + memory(&self.bindings)
    }

    /// The first of the lowest `count` variables that was declared since `declared` had this value.
    pub(super) fn first_declared_since(&self, declared: u32, count: usize) -> Option<Symbol> {
        let variables = &self.stack[..count];
        let older = variables.partition_point(|variable| variable.serial < declared);
        variables.get(older).map(|variable| variable.name)
    }

    pub(super) fn make_readonly(&mut self, index: usize) {
        self.stack[index].is_readonly = true;
    }

    /// Brings a variable into scope as a value known at compile time.
    pub(super) fn activate_constant(&mut self, index: usize, value: Literal) {
        self.bind(index, Storage::Constant(value));
    }

    fn push(&mut self, name: Symbol) {
        let (storage, serial) = (Storage::Pending, self.declared);
        self.stack.push(Variable { name, storage, is_readonly: false, shadowed: None, serial });
        self.declared += 1;
    }

    fn bind(&mut self, index: usize, storage: Storage) {
        let variable = &mut self.stack[index];
        variable.storage = storage;
        variable.shadowed = slot(&mut self.bindings, variable.name).replace(index as u32);
    }

    fn lookup(&self, name: Symbol) -> Option<usize> {
        self.bindings.get(name as usize)?.map(|index| index as usize)
    }
}

impl Parser<'_> {
    /// Declares `_ENV` outside the main chunk, as its only upvalue.
    pub(super) fn declare_environment(&mut self) {
        let name = self.lexer.symbols.intern(b"_ENV");
        (self.variables.environment, self.variables.declared) = (name, 0);
        self.variables.push(name);
        self.variables.bind(0, Storage::Register { reg: 0, local: 0 });
        self.current.first_variable = 1;
        self.current.upvalue_variables.push(0);
        self.current.tree.function.upvalues.push(Upvalue { capture: Capture::Local(0), name: Some(name) });
    }

    /// Declares a variable whose scope begins at a later `activate`.
    pub(super) fn declare(&mut self, name: Symbol) -> Parsed {
        if self.variables.len() - self.current.first_variable >= MAX_LOCALS {
            return Err(self.too_many("local variables", MAX_LOCALS, &self.current));
        }
        self.variables.push(name);
        Ok(())
    }

    /// Reads a name and declares it.
    pub(super) fn declare_name(&mut self) -> Parsed {
        let name = self.expect_name()?;
        self.declare(name)
    }

    pub(super) fn declare_implicit(&mut self, name: &[u8], count: usize) -> Parsed {
        let name = self.lexer.symbols.intern(name);
        (0..count).try_for_each(|_| self.declare(name))
    }

    /// Brings declared variables into scope, in the next registers.
    pub(super) fn activate(&mut self, variables: Range<usize>) {
        for index in variables {
            let (reg, tree) = (self.current.level, &mut self.current.tree);
            self.variables.bind(index, Storage::Register { reg, local: tree.captured.len() as u32 });
            let name = Some(self.variables.stack[index].name);
            tree.function.locals.push(Local { name, reg, start: 0, end: 0 });
            tree.captured.push(false);
            self.current.level += 1;
        }
    }

    /// Ends the scope of the variables from `first` on.
    pub(super) fn forget_variables(&mut self, first: usize) {
        for variable in self.variables.stack.drain(first..).rev() {
            self.variables.bindings[variable.name as usize] = variable.shadowed;
            if let Storage::Register { reg, .. } = variable.storage {
                self.current.level = reg;
            }
        }
    }

    /// The expression that a name stands for.
    pub(super) fn variable(&mut self, name: Symbol) -> Parsed<ExprId> {
        let Some(index) = self.variables.lookup(name) else {
            let object = self.variable(self.variables.environment)?;
            return Ok(self.field(object, name));
        };
        let expr = match self.variables.stack[index].storage {
            Storage::Constant(literal) => Expr::Literal(literal),
            Storage::Register { reg, .. } if index >= self.current.first_variable => Expr::Local(reg),
            Storage::Register { reg, local } => Expr::Upvalue(self.capture(index, reg, local)?),
            Storage::Pending => unreachable!("a pending variable has no binding"),
        };
        Ok(self.add(expr))
    }

    pub(super) fn check_writable(&self, name: Symbol) -> Parsed {
        if self.variables.lookup(name).is_some_and(|index| self.variables.stack[index].is_readonly) {
            let name = self.lexer.symbols.name(name);
            return Err(self.lexer.error(&format!("attempt to assign to const variable '{name}'")));
        }
        Ok(())
    }

    /// The upvalue for a variable of an enclosing function, passed down through those between.
    fn capture(&mut self, variable: usize, reg: Reg, local: u32) -> Parsed<u8> {
        if let Some(upvalue) = self.current.upvalue_of(variable) {
            return Ok(upvalue);
        }
        let first_user = self.enclosing.partition_point(|function| function.first_variable <= variable);
        if let Some(owner) = self.enclosing[..first_user].last_mut() {
            owner.tree.captured[local as usize] = true;
        }
        let name = Some(self.variables.stack[variable].name);
        let mut upvalue = None;
        for depth in first_user..=self.enclosing.len() {
            let capture = upvalue.map_or(Capture::Local(reg), Capture::Upvalue);
            let user = self.enclosing.get_mut(depth).unwrap_or(&mut self.current);
            upvalue =
                user.upvalue_of(variable).or_else(|| user.add_upvalue(variable, Upvalue { capture, name }));
            if upvalue.is_none() {
                let user = self.enclosing.get(depth).unwrap_or(&self.current);
                return Err(self.too_many("upvalues", MAX_UPVALUES, user));
            }
        }
        Ok(upvalue.expect("the loop ends with the current function"))
    }

    #[cold]
    fn too_many(&self, what: &str, limit: usize, function: &OpenFunction) -> Box<SyntaxError> {
        let place = match function.tree.function.first_line {
            0 => "main function".into(),
            line => format!("function at line {line}"),
        };
        self.lexer.error_near_token(&format!("too many {what} (limit is {limit}) in {place}"))
    }
}

impl OpenFunction {
    fn upvalue_of(&self, variable: usize) -> Option<u8> {
        self.upvalue_variables.iter().position(|&other| other == variable).map(|index| index as u8)
    }

    fn add_upvalue(&mut self, variable: usize, upvalue: Upvalue) -> Option<u8> {
        let index = self.upvalue_variables.len();
        (index < MAX_UPVALUES).then(|| {
            self.upvalue_variables.push(variable);
            self.tree.function.upvalues.push(upvalue);
            index as u8
        })
    }
}
