//! The constants and table templates of the function being generated.

use std::mem::{Discriminant, discriminant};

use foldhash::HashMap;

use crate::compiler::ast::{Literal, Packed};
use crate::compiler::symbols::Symbol;
use crate::compiler::tables::{hand_over, hashed_memory, memory, slot};
use crate::{Constant, Template};

/// Each constructor has a template of its own, for the VM to learn from, up to this many. Beyond
/// that the function is data, and equal templates are shared.
const MAX_PRIVATE_TEMPLATES: usize = 256;

/// Tells constants apart where `==` does not: the two zeros differ.
type KindAndBits = (Discriminant<Constant>, u64);

/// Room for the constants of most functions.
const KEPT_CAPACITY: usize = 64;

#[derive(Default)]
pub(super) struct Pool {
    constants: Vec<Constant>,
    /// For each symbol, its index in `constants` if that entry agrees. Stale ones do no harm.
    strings: Vec<u32>,
    /// The indices of all other constants.
    others: HashMap<KindAndBits, u32>,
    templates: Vec<Template>,
    shared_templates: HashMap<Template, u32>,
    /// The template being built.
    draft: Template,
    /// For each constant, whether it is among the keys of `draft`.
    is_key: Vec<bool>,
    /// The memory of `templates` and `shared_templates`.
    template_memory: usize,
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
        let (constant, bits) = match literal {
            Literal::Nil => unreachable!("nil has instructions of its own"),
            Literal::Str(Packed(symbol)) => return self.string(symbol),
            Literal::Bool(value) => (Constant::Bool(value), value.into()),
            Literal::Int(int) => (Constant::Int(int.0), int.0 as u64),
            Literal::Float(float) => (Constant::Float(float.0), f64::to_bits(float.0)),
        };
        *self.others.entry((discriminant(&constant), bits)).or_insert_with(|| {
            self.constants.push(constant);
            self.constants.len() as u32 - 1
        })
    }

    /// Adds a key to the next template.
    pub(super) fn add_key(&mut self, symbol: Symbol) {
        let key = self.string(symbol);
        if !std::mem::replace(slot(&mut self.is_key, key), true) {
            self.draft.keys.push(key);
        }
    }

    /// The index of a template with the keys added since the last one.
    pub(super) fn template(&mut self, items: u32) -> u32 {
        self.draft.items = items;
        let index = self.shared_templates.get(&self.draft).copied().unwrap_or_else(|| {
            let index = self.templates.len();
            // Most templates of a large function also serve as a key.
            self.template_memory += 2 * self.draft.memory();
            self.templates.push(self.draft.clone());
            if index >= MAX_PRIVATE_TEMPLATES {
                self.shared_templates.insert(self.draft.clone(), index as u32);
            }
            index as u32
        });
        for key in self.draft.keys.drain(..) {
            self.is_key[key as usize] = false;
        }
        index
    }

    pub(super) fn memory(&self) -> usize {
        memory(&self.constants)
            + memory(&self.strings)
            + hashed_memory::<(KindAndBits, u32)>(self.others.len())
            + self.template_memory
    }

    /// Hands over the tables, and becomes ready for the next function.
    pub(super) fn finish(&mut self) -> (Vec<Constant>, Vec<Template>) {
        // Clearing costs as much as the capacity, so one large function must not leave its own.
        self.others.clear();
        self.others.shrink_to(KEPT_CAPACITY);
        if !self.shared_templates.is_empty() {
            self.shared_templates = HashMap::default();
        }
        self.template_memory = 0;
        (hand_over(&mut self.constants), hand_over(&mut self.templates))
    }
}
