//! Code that reads, writes and constructs tables.

use super::Generator;
use super::expr::Value;
use crate::compiler::ast::{Expr, ExprId, List, Literal, Node};
use crate::compiler::symbols::Symbol;
use crate::{Instr, MAX_SHORT_STRING, OPEN, Reg};

/// How many positional items of a constructor wait in registers at most.
const ITEMS_PER_BATCH: u8 = 50;

/// A table slot whose object and key are evaluated.
#[derive(Clone, Copy)]
#[rustfmt::skip]
pub(super) enum Place {
    UpField { upvalue: u8, key: u32 },
    Field { object: Value, key: u32 },
    Item { object: Value, index: i32 },
    Index { object: Value, index: Value },
}

impl Generator<'_> {
    pub(super) fn is_short(&self, string: Symbol) -> bool {
        self.symbols.text(string).len() <= MAX_SHORT_STRING
    }

    fn field_name(&self, key: ExprId) -> Option<Symbol> {
        match self.tree.literal(key)? {
            Literal::Str(name) if self.is_short(name.0) => Some(name.0),
            _ => None,
        }
    }

    /// Evaluates an expression that is about to be indexed.
    pub(super) fn object(&mut self, id: ExprId) -> Value {
        match self.tree[id].expr {
            Expr::Upvalue(upvalue) => Value::Upvalue(upvalue),
            _ => self.value(id),
        }
    }

    pub(super) fn place(&mut self, object: Value, key: ExprId, line: u32) -> Place {
        if let Some(name) = self.field_name(key) {
            let key = self.pool.string(name);
            return match object {
                Value::Upvalue(upvalue) => Place::UpField { upvalue, key },
                _ => Place::Field { object, key },
            };
        }
        let index = self.value(key);
        let object = match object {
            Value::Upvalue(_) => Value::Reg(self.push_value(object, line)),
            _ => object,
        };
        match index {
            Value::Literal(Literal::Int(int)) if let Ok(index) = i32::try_from(int.0) => {
                Place::Item { object, index }
            }
            _ => Place::Index { object, index },
        }
    }

    pub(super) fn get(&mut self, place: Place, dst: Reg, line: u32) {
        let instr = match place {
            Place::UpField { upvalue, key } => Instr::GetUpField { dst, upvalue, key },
            Place::Field { object, key } => Instr::GetField { dst, object: self.load(object, line), key },
            Place::Item { object, index } => Instr::GetItem { dst, object: self.load(object, line), index },
            Place::Index { object, index } => {
                Instr::GetIndex { dst, object: self.load(object, line), index: self.load(index, line) }
            }
        };
        self.emit(instr, line);
    }

    pub(super) fn set(&mut self, place: Place, src: Reg, line: u32) {
        let instr = match place {
            Place::UpField { upvalue, key } => Instr::SetUpField { upvalue, src, key },
            Place::Field { object, key } => Instr::SetField { object: self.load(object, line), src, key },
            Place::Item { object, index } => Instr::SetItem { object: self.load(object, line), src, index },
            Place::Index { object, index } => {
                Instr::SetIndex { object: self.load(object, line), index: self.load(index, line), src }
            }
        };
        self.emit(instr, line);
    }

    #[inline(never)]
    pub(super) fn table(&mut self, items: List, dst: Reg, line: u32) {
        let items = self.tree.list(items);
        let open = items.last().copied().filter(|&last| self.tree[last].expr.is_open());
        let single = &items[..items.len() - usize::from(open.is_some())];
        let template = self.template(items);
        if items.is_empty() {
            return self.emit(Instr::NewTable { dst, template }, line);
        }
        let table = self.reserve(1);
        self.emit(Instr::NewTable { dst: table, template }, line);
        let (batch_base, mut first, mut count) = (self.free, 1, 0);
        for &item in single {
            if self.has_failed() {
                return;
            }
            if let Node { expr: Expr::Entry { key, value }, line } = self.tree[item] {
                self.entry(table, key, value, line);
                continue;
            }
            self.push(item);
            count += 1;
            if count == ITEMS_PER_BATCH {
                self.emit(Instr::SetList { table, count, first }, self.asm.last_line());
                (self.free, first, count) = (batch_base, first + u32::from(count), 0);
            }
        }
        if let Some(last) = open {
            self.push_results(last, OPEN);
            count = OPEN;
        }
        if count > 0 {
            self.emit(Instr::SetList { table, count, first }, self.asm.last_line());
        }
        self.copy(Value::Reg(table), dst, self.asm.last_line());
    }

    fn entry(&mut self, table: Reg, key: ExprId, value: ExprId, line: u32) {
        let base = self.free;
        let place = self.place(Value::Reg(table), key, line);
        let src = self.register(value, line);
        self.set(place, src, line);
        self.free = base;
    }

    fn template(&mut self, items: &[ExprId]) -> u32 {
        let mut positional = 0;
        for &item in items {
            match self.tree[item].expr {
                Expr::Entry { key, .. } => {
                    if let Some(name) = self.field_name(key) {
                        self.pool.add_key(name);
                    }
                }
                _ => positional += 1,
            }
        }
        self.pool.template(positional)
    }
}
