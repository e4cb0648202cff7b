//! Numbers the distinct names and string literals of a chunk.

use std::hash::BuildHasher;

use hashbrown::HashTable;

/// An index into the chunk's strings.
pub(super) type Symbol = u32;

pub(super) struct Symbols {
    strings: Vec<Box<[u8]>>,
    /// Entries carry their hash, so that growing does not visit the strings.
    table: HashTable<(u32, Symbol)>,
    hasher: foldhash::fast::RandomState,
}

impl Default for Symbols {
    fn default() -> Symbols {
        // Enough for most short chunks.
        const ROOM: usize = 28;
        Symbols {
            strings: Vec::with_capacity(ROOM),
            table: HashTable::with_capacity(ROOM),
            hasher: Default::default(),
        }
    }
}

impl Symbols {
    pub(super) fn intern(&mut self, text: &[u8]) -> Symbol {
        // The table takes bits from both ends of a hash.
        let widen = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let hash = self.hasher.hash_one(text) as u32;
        let matches = |&(other, symbol): &(u32, Symbol)| other == hash && self.text(symbol) == text;
        if let Some(&(_, symbol)) = self.table.find(widen(hash), matches) {
            return symbol;
        }
        let symbol = self.strings.len() as Symbol;
        self.strings.push(text.into());
        self.table.insert_unique(widen(hash), (hash, symbol), |&(hash, _)| widen(hash));
        symbol
    }

    pub(super) fn text(&self, symbol: Symbol) -> &[u8] {
        &self.strings[symbol as usize]
    }

    /// A name, for a message.
    pub(super) fn name(&self, symbol: Symbol) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(self.text(symbol))
    }

    pub(super) fn into_strings(self) -> Vec<Box<[u8]>> {
        self.strings
    }
}

/// The entry for `index` in a table that grows on demand.
pub(super) fn slot<T: Clone + Default>(table: &mut Vec<T>, index: u32) -> &mut T {
    let index = index as usize;
    if index >= table.len() {
        table.resize(index + 64, T::default());
    }
    &mut table[index]
}
