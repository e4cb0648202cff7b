//! The constants and table templates of the function being generated.

use foldhash::HashMap;

use super::hand_over;
use crate::bytecode::{Constant, Template};
use crate::compiler::ast::{Literal, Packed};
use crate::compiler::symbols::{Symbol, slot};

/// Each constructor has a template of its own, for the VM to learn from, up to this many. Beyond
/// that the function is data, and equal templates are shared.
const MAX_PRIVATE_TEMPLATES: usize = 256;

#[derive(Default)]
pub(super) struct Pool {
    constants: Vec<Constant>,
    /// For each symbol, its index in `constants` if that entry agrees. Stale ones do no harm.
    strings: Vec<u32>,
    /// The indices of all other constants, by kind and bits.
    others: HashMap<(u8, u64), u32>,
    templates: Vec<Template>,
    shared_templates: HashMap<(u32, Vec<u32>), u32>,
    /// The item count and keys of the template being built.
    draft: (u32, Vec<u32>),
    /// For each constant, whether it is among the keys of `draft`.
    is_key: Vec<bool>,
}

impl Pool {
    pub(super) fn string(&mut self, symbol: Symbol) -> u32 {
        let index = slot(&mut self.strings, symbol);
        if self.constants.get(*index as usize) != Some(&Constant::Str(symbol)) {
            *index = self.constants.len() as u32;
            self.constants.push(Constant::Str(symbol));
        }
        *index
    }

    /// The index of any literal but `nil`.
    pub(super) fn constant(&mut self, literal: Literal) -> u32 {
        let (constant, key) = match literal {
            Literal::Nil => unreachable!("nil has instructions of its own"),
            Literal::Str(Packed(symbol)) => return self.string(symbol),
            Literal::Bool(value) => (Constant::Bool(value), (0, value.into())),
            Literal::Int(int) => (Constant::Int(int.0), (1, int.0 as u64)),
            Literal::Float(float) => (Constant::Float(float.0), (2, f64::to_bits(float.0))),
        };
        *self.others.entry(key).or_insert_with(|| {
            self.constants.push(constant);
            self.constants.len() as u32 - 1
        })
    }

    /// Adds a key to the next template.
    pub(super) fn add_key(&mut self, symbol: Symbol) {
        let key = self.string(symbol);
        if !std::mem::replace(slot(&mut self.is_key, key), true) {
            self.draft.1.push(key);
        }
    }

    /// The index of a template with the keys added since the last one.
    pub(super) fn template(&mut self, items: u32) -> u32 {
        self.draft.0 = items;
        let index = self.shared_templates.get(&self.draft).copied().unwrap_or_else(|| {
            let index = self.templates.len();
            self.templates.push(Template { keys: self.draft.1.clone(), items });
            if index >= MAX_PRIVATE_TEMPLATES {
                self.shared_templates.insert(self.draft.clone(), index as u32);
            }
            index as u32
        });
        for key in self.draft.1.drain(..) {
            self.is_key[key as usize] = false;
        }
        index
    }

    /// Hands over the tables, and becomes ready for the next function.
    pub(super) fn finish(&mut self) -> (Vec<Constant>, Vec<Template>) {
        // Clearing costs as much as the capacity, so one large function must not leave its own.
        self.others.clear();
        self.others.shrink_to(64);
        self.shared_templates = HashMap::default();
        (hand_over(&mut self.constants), hand_over(&mut self.templates))
    }
}
