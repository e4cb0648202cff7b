//! Numbers the distinct names and string literals of a chunk.

use std::hash::{BuildHasher, Hasher};

use hashbrown::HashTable;

use super::tables::hashed_memory;
use crate::Strings;
use crate::bytes::short_equals;

/// An index into the chunk's strings.
pub(super) type Symbol = u32;

#[derive(Default)]
pub(super) struct Symbols {
    pub(super) strings: Strings,
    /// Entries carry their hash, so that growing does not visit the strings.
    table: HashTable<(u32, Symbol)>,
    hasher: foldhash::fast::RandomState,
}

impl Symbols {
    pub(super) fn intern(&mut self, text: &[u8]) -> Symbol {
        // The table takes bits from both ends of a hash.
        let widen = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let mut hasher = self.hasher.build_hasher();
        hasher.write(text);
        let hash = hasher.finish() as u32;
        let matches =
            |&(other, symbol): &(u32, Symbol)| other == hash && short_equals(self.text(symbol), text);
        if let Some(&(_, symbol)) = self.table.find(widen(hash), matches) {
            return symbol;
        }
        let symbol = self.strings.push(text);
        self.table.insert_unique(widen(hash), (hash, symbol), |&(hash, _)| widen(hash));
        symbol
    }

    #[inline]
    pub(super) fn text(&self, symbol: Symbol) -> &[u8] {
        &self.strings[symbol as usize]
    }

    /// A name, for a message.
    pub(super) fn name(&self, symbol: Symbol) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(self.text(symbol))
    }

    pub(super) fn clear(&mut self) {
        self.strings.clear();
        self.table.clear();
    }

    pub(super) fn memory(&self) -> usize {
        self.strings.memory() + hashed_memory::<(u32, Symbol)>(self.table.len())
    }
}
