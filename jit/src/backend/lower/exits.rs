//! Lowers guards, deopts and safepoints: the ways out of compiled code.
//!
//! Exits would be most of the code, and of the compile time, if each stored its whole state. But
//! neighbouring states differ in few values. So each exit's list of values goes into a trie, whose
//! depths are the scratch words. An exit stores its site and what it alone needs, and jumps to the
//! code for the prefix that it shares. The root calls the runtime.
//!
//! ```text
//! guard 1: a b c       exit 1: site = 1, word 4 = c ─┐
//! guard 2: a b d       exit 2: site = 2, word 4 = d ─┴─▶ word 3 = b, word 2 = a ─▶ call exit
//! ```

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{self as clif, InstBuilder, MemFlagsData};
use hashbrown::HashMap;
use moontide_ir::NodeId;

use super::Lowering;
use super::states::Scratch;
use super::values::Point;
use crate::backend::SiteKind;
use crate::backend::spill_slots::HEADER;
use crate::backend::stubs::{RESULTS, SlowPath};

const ROOT: usize = 0;

/// A node of the trie: a value on top of a shorter list.
struct Prefix {
    parent: usize,
    /// [`HEADER`] takes no scratch word, and can only come first.
    value: NodeId,
    /// The scratch words that the list takes.
    words: u32,
    /// How many exits pass through it.
    exits: u32,
    block: Option<clif::Block>,
}

/// An exit whose code is still to be written.
struct Exit {
    node: NodeId,
    block: clif::Block,
    point: Point,
    site: u32,
    layout: u32,
    prefix: usize,
    /// The values after the prefix, which must first be computed.
    deferred: Scratch,
}

pub(super) struct Exits {
    pending: Vec<Exit>,
    trie: Vec<Prefix>,
    children: HashMap<(usize, NodeId), usize>,
    /// The prefixes that have a block but no code yet.
    unwritten: Vec<usize>,
}

impl Exits {
    pub(super) fn new() -> Exits {
        let root = Prefix { parent: ROOT, value: HEADER, words: 0, exits: u32::MAX, block: None };
        Exits { pending: Vec::new(), trie: vec![root], children: HashMap::new(), unwritten: Vec::new() }
    }

    fn extend(&mut self, parent: usize, value: NodeId) -> usize {
        *self.children.entry((parent, value)).or_insert_with(|| {
            let words = self.trie[parent].words + u32::from(value != HEADER);
            self.trie.push(Prefix { parent, value, words, exits: 0, block: None });
            self.trie.len() - 1
        })
    }

    /// Turns the counts of exits that end at each prefix into those that pass it. Children follow parents.
    fn count_passes(&mut self) {
        for index in (1..self.trie.len()).rev() {
            let Prefix { parent, exits, .. } = self.trie[index];
            self.trie[parent].exits = self.trie[parent].exits.saturating_add(exits);
        }
    }
}

impl Lowering<'_, '_> {
    pub(super) fn guard(&mut self, node: NodeId, reason: u32) {
        let (exit, passed) = (self.exit(node, reason), self.continuation());
        self.branch_if(self.graph.input(node, 1), false, exit, passed);
        self.builder.switch_to_block(passed);
    }

    pub(super) fn deopt(&mut self, node: NodeId, reason: u32) {
        let exit = self.exit(node, reason);
        self.ins().jump(exit, &[]);
    }

    pub(super) fn safepoint(&mut self, node: NodeId) {
        let (slow, done) = (self.cold_block(), self.continuation());
        let (base, offset) = self.absolute(self.stubs.runtime().poll_flag as i64);
        let is_requested = self.ins().load(I32, MemFlagsData::trusted(), base, offset);
        self.ins().brif(is_requested, slow, &[], done, &[]);

        self.builder.switch_to_block(slow);
        self.aside(|this| this.fill_record(node, SiteKind::Safepoint));
        let record = self.record_address();
        self.call_slow_path(SlowPath::Poll, &[record]);
        let (must_leave, leave) = (self.slow_path_result(0), self.prefix_block(ROOT));
        self.ins().brif(must_leave, leave, &[], done, &[]);
        self.builder.switch_to_block(done);
    }

    /// The block that leaves the code with the node's state.
    fn exit(&mut self, node: NodeId, reason: u32) -> clif::Block {
        let (graph, point, kind) = (self.graph, self.values.point, SiteKind::Exit { reason });
        let state = graph.last_input(node);
        let twin = self
            .exits
            .pending
            .last()
            .filter(|last| last.point == point && graph.last_input(last.node) == state);
        let (layout, prefix, deferred) = match twin {
            Some(twin)
                if graph.op(twin.node) == graph.op(node) && graph.origin(twin.node) == graph.origin(node) =>
            {
                return twin.block;
            }
            Some(twin) => (twin.layout, twin.prefix, twin.deferred.clone()),
            None => {
                let (layout, scratch) = self.describe(state);
                let (ready, deferred) =
                    scratch.split_at(scratch.partition_point(|&v| self.ready(v).is_some()));
                let header = self.filled_spill_slot(HEADER).is_none().then_some(&HEADER);
                let prefix =
                    header.into_iter().chain(ready).fold(ROOT, |list, &value| self.exits.extend(list, value));
                (layout, prefix, deferred.into())
            }
        };
        self.exits.trie[prefix].exits = self.exits.trie[prefix].exits.saturating_add(1);
        let (site, block) = (self.add_site(kind, layout), self.cold_block());
        self.exits.pending.push(Exit { node, block, point, site, layout, prefix, deferred });
        block
    }

    /// Writes the code of all exits, now that it is known what they share.
    pub(super) fn emit_exits(&mut self) {
        self.exits.count_passes();
        for exit in std::mem::take(&mut self.exits.pending) {
            self.builder.switch_to_block(exit.block);
            self.values.point = Point { is_aside: true, ..exit.point };
            self.locate(exit.node);
            self.store_scratch(&exit.deferred, self.exits.trie[exit.prefix].words);
            self.store_site(exit.site);
            self.store_until_shared(exit.prefix, 1);
        }
        self.locate(HEADER);
        while let Some(prefix) = self.exits.unwritten.pop() {
            let block = self.prefix_block(prefix);
            self.builder.switch_to_block(block);
            if prefix == ROOT {
                self.leave();
            } else {
                self.store_until_shared(prefix, self.exits.trie[prefix].exits);
            }
        }
    }

    /// Stores the values that only `exits` exits need, and jumps to the code for the rest.
    fn store_until_shared(&mut self, mut prefix: usize, exits: u32) {
        while self.exits.trie[prefix].exits == exits {
            let Prefix { parent, value, words, .. } = self.exits.trie[prefix];
            if value == HEADER {
                self.store_header();
            } else {
                let value = self.values.original(value).expect("the trie holds no deferred value");
                self.store_word(self.spill_slots.words + words - 1, value);
            }
            prefix = parent;
        }
        let rest = self.prefix_block(prefix);
        self.ins().jump(rest, &[]);
    }

    fn prefix_block(&mut self, prefix: usize) -> clif::Block {
        self.exits.trie[prefix].block.unwrap_or_else(|| {
            let block = self.cold_block();
            self.exits.trie[prefix].block = Some(block);
            self.exits.unwritten.push(prefix);
            block
        })
    }

    fn leave(&mut self) {
        let runtime = self.stubs.runtime();
        let arguments = [self.address_constant(runtime.context), self.record_address()];
        let callee = self.address_constant(runtime.exit);
        let results = self.call_c(I64, callee, &arguments, RESULTS);
        self.ins().return_(&results);
    }
}
