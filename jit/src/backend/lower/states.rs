//! Turns frame states into entries of the site table, and fills the record at sites that may resume.

use moontide_ir::{NodeId, Op, StateView};
use smallvec::SmallVec;

use super::Lowering;
use crate::backend::spill_slots::{HEADER, recorded};
use crate::backend::{CALLER_WORD, Field, Layout, Location, Site, SiteKind, VirtualObject};

/// The values of a state that are neither constant nor in their spill slots, in the order of their
/// scratch words.
pub(super) type Scratch = SmallVec<[NodeId; 16]>;

impl Lowering<'_, '_> {
    /// Adds a layout for the state as it is at this point. It holds once the returned values are stored.
    pub(super) fn describe(&mut self, state: NodeId) -> (u32, Scratch) {
        let graph = self.graph;
        let view = graph.view_state(state);
        let needs_word = |&value: &NodeId| self.fixed_location(value, &view).is_none();
        let mut scratch: Scratch =
            view.values().map(|value| recorded(graph, value)).filter(needs_word).collect();
        // Oldest first, because neighbouring exits agree on those, and share the code that stores them.
        scratch.sort_unstable_by_key(|&value| (self.ready(value).map_or(u32::MAX, |v| v.as_u32()), value));
        scratch.dedup();
        for (word, &value) in (self.spill_slots.words..).zip(&scratch) {
            self.scratch_words[value] = word;
        }

        let locate = |value| {
            let value = recorded(graph, value);
            self.fixed_location(value, &view).unwrap_or(Location::Word(self.scratch_words[value]))
        };
        let mut layout = Layout::default();
        layout.values.reserve_exact(view.frames.iter().map(|frame| frame.values.len()).sum());
        for frame in &view.frames {
            layout.values.extend(frame.values.iter().map(|&value| locate(value)));
            layout.frames.push((frame.site, layout.values.len() as u32));
        }
        for object in &view.objects {
            let fields = object.fields.iter().map(|&(offset, width, value)| Field {
                offset,
                width,
                value: locate(value),
            });
            layout.objects.push(VirtualObject { size: object.size, fields: fields.collect() });
        }
        self.sites.layouts.push(layout);
        (self.sites.layouts.len() as u32 - 1, scratch)
    }

    /// Where a value is without the site's storing it.
    fn fixed_location(&self, value: NodeId, view: &StateView<'_>) -> Option<Location> {
        match self.graph.op(value) {
            Op::Int(_) | Op::Float(_) | Op::Bool(_) => {
                self.graph.constant_bits(value).map(Location::Constant)
            }
            Op::Undef(_) => Some(Location::Constant(0)),
            Op::VirtualRef { object, offset } => {
                let index = view.objects.iter().position(|found| found.object == object);
                Some(Location::Object {
                    index: index.expect("a state lists every object it reaches") as u32,
                    offset,
                })
            }
            _ if value == HEADER => Some(Location::Word(CALLER_WORD)),
            _ => self.filled_spill_slot(value).map(|slot| Location::Word(slot.word)),
        }
    }

    pub(super) fn add_site(&mut self, kind: SiteKind, layout: u32) -> u32 {
        self.sites.sites.push(Site { kind, layout });
        self.sites.sites.len() as u32 - 1
    }

    /// Makes the record describe the node's frame state.
    pub(super) fn fill_record(&mut self, node: NodeId, kind: SiteKind) {
        let (layout, scratch) = self.describe(self.graph.last_input(node));
        if self.filled_spill_slot(HEADER).is_none() {
            self.store_header();
        }
        self.store_scratch(&scratch, 0);
        let site = self.add_site(kind, layout);
        self.store_site(site);
    }

    /// Stores values to consecutive scratch words, from number `first` on.
    pub(super) fn store_scratch(&mut self, values: &[NodeId], first: u32) {
        for (word, &node) in (self.spill_slots.words + first..).zip(values) {
            let value = self.value(node);
            self.store_word(word, value);
        }
    }
}
