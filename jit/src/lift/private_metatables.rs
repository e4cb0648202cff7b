//! Eliding a metatable `{__index = t}` that nothing but its one table refers to.
//!
//! Many constructors make such a metatable for each object. If it is *private*, the object can link
//! to `t` directly, and escape analysis then removes the metatable. The VM makes an equal one if
//! `getmetatable` ever asks. Three things must hold, whatever the source looks like:
//!
//! 1. Its only content is `__index = t`. Guards check that, and fold away when the stores are in sight.
//! 2. No reference to it has been left anywhere before the call. The uses of its node show that.
//! 3. Nothing uses it after the call, not even a frame state. That is known only once all the code
//!    has been lifted, so it is assumed, and a call for which it was wrong is lifted again without.

use moontide_heap::table::{Fields, Meta};
use moontide_heap::{Event, Str, Table, Tag};
use moontide_ir::{NodeId, Op, Use};

use super::emit::layout::SHAPE;
use super::emit::{Val, helpers};
use super::fields::Shaped;
use super::{Flow, Lifter, ScopeId};
use crate::reason::Reason;

/// A metatable that a call of `setmetatable` has elided.
pub(super) struct Elision {
    call: (ScopeId, usize),
    metatable: NodeId,
    /// How many uses its node had right after the call. The builder only ever adds uses.
    uses: usize,
}

impl Lifter<'_> {
    /// Remembers a store to the `__index` of a table that this code has made.
    pub(super) fn note_index_store(&mut self, table: Val, key: Str, val: Val) {
        if key == self.heap.names()[Event::Index] && self.has_no_array(table) {
            self.stored_indexes.insert(table.word(), val);
        }
    }

    /// Whether this code has made the table without room for items. Only a helper can then add any.
    fn has_no_array(&self, table: Val) -> bool {
        table.is(Tag::Table) && self.tables_made.get(&table.word()) == Some(&0)
    }

    /// `t`, if `metatable` is a private `{__index = t}`. If the caller elides it, it must then call
    /// [`Lifter::note_elision`].
    pub(super) fn private_delegation(&mut self, metatable: Val) -> Flow<Option<Table>> {
        let is_candidate = self.has_no_array(metatable)
            && self.guess().may_assume(Reason::Metatable)
            && !self.findings.shared_metatables.contains(&(self.scope.id, self.scope.pc))
            && !self.has_escaped(metatable.word());
        if !is_candidate {
            return Ok(None);
        }
        // Both of these may come from another path, so they are only guesses.
        let stored = self.stored_indexes.get(&metatable.word());
        let index = stored.and_then(|&index| self.as_constant(self.refined(index))?.as_table());
        let key = self.heap.names()[Event::Index];
        let shape = self.last_shape(metatable).filter(|&shape| {
            let shape = self.heap.shape(shape);
            matches!(shape.fields, Fields::Slots { .. }) && shape.keys() == [key] && shape.meta == Meta::None
        });
        let Some((index, shape)) = index.zip(shape).filter(|&(index, _)| self.heap.can_delegate_to(index))
        else {
            return Ok(None);
        };

        let (actual, expected) = (self.emit.load(metatable, SHAPE), self.shape_id(shape));
        let has_shape = self.emit.eq(actual, expected);
        let proof = self.guard(has_shape, Reason::Metatable)?;
        let field = self.own_field(Shaped { table: metatable, shape, proof }, key)?;
        self.expect_constant(field, index.into(), Reason::Metatable)?;
        Ok(Some(index))
    }

    /// Whether anything but the current function's own registers may refer to a table made here.
    fn has_escaped(&self, table: NodeId) -> bool {
        let graph = self.emit.graph();
        let keeps_no_reference = |&Use { user, .. }: &Use| match graph.op(user) {
            // Code never goes on after one of its frame states has been turned into a frame.
            Op::Load(_) | Op::FrameState { .. } => true,
            Op::Store(_) => graph.last_input(user) != table,
            // A barrier for a store of the table comes with that store.
            Op::Barrier => true,
            // The address of its inline buffer, which is stored in the table itself.
            Op::Add => true,
            Op::Call(_) => {
                let grows_buffer = Some(helpers::GROW_OVERFLOW.address() as i64);
                graph.inputs(user).iter().any(|&input| graph.as_int(input) == grows_buffer)
            }
            _ => false,
        };
        // The callers' state is older than this call, but serves every exit up to the return.
        let is_held_by_caller =
            self.scope.parent.is_some_and(|state| graph.view_state(state).values().any(|held| held == table));
        is_held_by_caller || !graph.uses(table).iter().all(keeps_no_reference)
    }

    /// Assumes that the code has no further use for `metatable`.
    pub(super) fn note_elision(&mut self, metatable: Val) {
        let (call, metatable) = ((self.scope.id, self.scope.pc), metatable.word());
        self.elisions.push(Elision { call, metatable, uses: self.emit.graph().uses(metatable).len() });
    }

    /// After all the code has been lifted: asks for another round if an elided metatable was used.
    pub(super) fn check_elisions(&mut self) {
        for elision in &self.elisions {
            if self.emit.graph().uses(elision.metatable).len() != elision.uses {
                self.findings.shared_metatables.insert(elision.call);
                self.needs_another_round = true;
            }
        }
    }
}
