//! Lists whose length varies up to a small bound, and which therefore fit in nodes.

use moontide_ir::NodeId;

use super::Emitter;
use super::value::{List, Val, Vals};

/// Longer lists are left to their packs.
const MAX_BOUND: usize = 16;

/// The first `count` of some values. Those after them, the padding, are nil.
#[derive(Clone)]
pub(crate) struct Bounded {
    pub padded: Vals,
    pub count: NodeId,
}

impl Emitter {
    /// Remembers what the code has put in `pack`, which never changes afterwards.
    pub(crate) fn note_contents(&mut self, pack: Val, contents: Bounded) {
        self.pack_contents.insert(pack.word(), contents);
    }

    /// The most values that `list` can have, if that is few.
    pub(crate) fn bound(&self, list: &List) -> Option<usize> {
        let packed = match list.pack {
            Some(pack) => self.pack_contents.get(&pack.word())?.padded.len(),
            None => 0,
        };
        Some(list.values.len() + packed).filter(|&bound| bound <= MAX_BOUND)
    }

    /// All the values of `list`, if it has a [bound](Emitter::bound).
    pub(crate) fn bounded(&mut self, list: &List) -> Option<Bounded> {
        self.bound(list)?;
        let (mut padded, mut count) = (list.values.clone(), self.word(list.values.len()));
        if let Some(pack) = list.pack {
            let contents = self.pack_contents[&pack.word()].clone();
            padded.extend(contents.padded);
            count = self.add(contents.count, count);
        }
        Some(Bounded { padded, count })
    }
}
