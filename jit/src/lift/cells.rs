//! Captured variables, and the closures that capture them.

use moontide_bytecode::{Capture, Reg, VariableId};
use moontide_heap::memory::Header;
use moontide_heap::object::{CellObject, ClosureObject};
use moontide_heap::watch::Stability;
use moontide_heap::{Proto, Tag, TagSet};

use super::emit::layout::{CELL_STABILITY, Group, PROTO, cell_field};
use super::emit::{Place, Val, Vm, helpers};
use super::{Flow, Lifter};
use crate::reason::Reason;

/// A cell, and its variable. Different variables share a cell only through `debug.upvaluejoin`.
#[derive(Clone, Copy)]
pub(super) struct Variable {
    cell: Val,
    id: VariableId,
}

impl Lifter<'_> {
    fn variable_place(&mut self, Variable { cell, id }: Variable) -> Place {
        let id = if self.heap.has_joined_upvalues() { 0 } else { self.emit.alias_id(id.to_bits()) };
        let classes = (Group::CellTag.class(id), Group::Cell.class(id));
        Place::at(cell.word(), (CellObject::TAG, CellObject::BITS), classes, cell.proof.into_iter().collect())
    }

    pub(super) fn local_cell(&mut self, reg: Reg) -> Flow<Variable> {
        Ok(Variable {
            cell: self.expect(self.get(reg), TagSet::of(Tag::Cell), Reason::Error)?,
            id: VariableId::local(self.scope.proto.index, reg),
        })
    }

    pub(super) fn upvalue(&mut self, index: u8) -> Variable {
        let (proto, closure, position) =
            (self.scope.proto, self.refined(self.scope.closure), usize::from(index));
        self.heap.rely_on_upvalues(proto);
        let cell = if let Some((_, cells)) = self.closures.get(&closure.word()) {
            cells[position]
        } else if let Some(closure) = self.as_constant(closure).and_then(|closure| closure.as_closure()) {
            self.constant(closure.cells()[position].get())
        } else if self.speculation.may_guess
            && let Some(cell) = self.heap.shared_cell(proto, index)
        {
            self.constant(cell)
        } else {
            let address = self.emit.load(closure, cell_field(position));
            self.emit.with_tag(Tag::Cell, address)
        };
        Variable { cell, id: self.scope.history.upvalue_variables(proto)[position] }
    }

    fn variable_value(&mut self, variable: Variable) -> Val {
        let cell = self
            .as_constant(variable.cell)
            .and_then(|cell| cell.as_cell())
            .filter(|_| self.speculation.may_guess);
        if let Some(value) = cell.and_then(|cell| self.heap.constant_cell(cell)) {
            return self.constant(value);
        }
        let place = self.variable_place(variable);
        self.emit.load_value(&place, TagSet::ANY)
    }

    pub(super) fn upvalue_value(&mut self, index: u8) -> Val {
        let variable = self.upvalue(index);
        self.variable_value(variable)
    }

    pub(super) fn read_variable(&mut self, variable: Variable) -> Flow<Val> {
        let val = self.variable_value(variable);
        self.as_profiled(val)
    }

    pub(super) fn write_variable(&mut self, variable: Variable, val: Val) -> Flow {
        if let Some(cell) = self.as_constant(variable.cell).and_then(|cell| cell.as_cell()) {
            self.heap.make_cell_mutable(cell);
        } else if self.guess().trusts_profile() {
            let stability = self.emit.load(variable.cell, CELL_STABILITY);
            let is_unwatched = self.emit.lt_u(stability, usize::from(Stability::WATCHED));
            self.guard(is_unwatched, Reason::Changed)?;
        } else {
            return self.operate(helpers::SET_CELL, (Vm, [variable.cell, val]), TagSet::EMPTY).map(drop);
        }
        let place = self.variable_place(variable);
        self.emit.store_value(&place, val);
        self.barrier(variable.cell, val);
        Ok(())
    }

    pub(super) fn new_cell(&mut self, reg: Reg) -> Val {
        let (val, id) = (self.get(reg), VariableId::local(self.scope.proto.index, reg));
        let cell = self.allocate(Tag::Cell, size_of::<CellObject>(), Header::CELL);
        let place = self.variable_place(Variable { cell, id });
        self.emit.store_value(&place, val);
        self.emit.store(cell, CELL_STABILITY, usize::from(!val.is(Tag::Nil)));
        cell
    }

    pub(super) fn new_closure(&mut self, proto: Proto) -> Flow<Val> {
        self.heap.rely_on_upvalues(proto);
        let mut cells = Vec::new();
        for (index, upvalue) in proto.function().upvalues.iter().enumerate() {
            let variable = match upvalue.capture {
                Capture::Local(reg) => self.local_cell(reg)?,
                Capture::Upvalue(index) => self.upvalue(index),
            };
            let known = self.as_constant(variable.cell).and_then(|cell| cell.as_cell());
            self.heap.note_capture(proto, index, known);
            cells.push(variable.cell);
        }
        let (code, closure) =
            (self.constant(proto), self.allocate(Tag::Closure, ClosureObject::cell_offset(cells.len()), 0));
        self.emit.store(closure, PROTO, code.word());
        cells
            .iter()
            .enumerate()
            .for_each(|(index, cell)| self.emit.store(closure, cell_field(index), cell.word()));
        self.closures.insert(closure.word(), (proto, cells.into()));
        Ok(closure)
    }
}
