//! The basic functions.

use moontide_ir::Width;
use moontide_vm::bytecode::Instr;
use moontide_vm::profile::ValueCount;
use moontide_vm::table::{Fields, Meta, ShapeId, TableObject};
use moontide_vm::{Event, HostFunction, Intrinsic, Tag, TagSet, Value};

use super::or_call;
use crate::lift::calls::{Return, Want};
use crate::lift::fields::Shaped;
use crate::lift::layout::{Address, Field, Group, METATABLE, TABLES, TRANSFER};
use crate::lift::value::{List, Val, Vals};
use crate::lift::{Flow, Lifter};
use crate::reason::Reason;
use crate::runtime::helper;
use crate::unit::StateLayout;

impl Lifter<'_> {
    pub(super) fn assert(&mut self, args: &List) -> Flow<Option<List>> {
        let mut results = args.clone();
        let first = or_call!(results.values.first_mut());
        *first = self.expect(*first, TagSet::ANY.without(TagSet::FALSY), Reason::Error)?;
        Ok(Some(results))
    }

    /// An error in the callee leaves the code, and the interpreter finds the frame of `pcall` in its state.
    pub(super) fn pcall(&mut self, pcall: HostFunction, args: &List, to: Return) -> Flow<Option<List>> {
        let (&callee, rest) = or_call!(args.values.split_first());
        // Where errors are common, catching them in the VM is quicker than leaving the code each time.
        if self.feedback().seen().contains(Tag::False) {
            return Ok(None);
        }
        let seen = TagSet::EMPTY;
        let want = match self.want(to) {
            Want::Fixed { count, .. } => Want::Fixed { count: count.saturating_sub(1), seen },
            Want::Open { counts: ValueCount::Always(count @ 1..), .. } => {
                Want::Open { counts: ValueCount::Always(count - 1), seen }
            }
            Want::Open { .. } | Want::Forward => Want::Open { counts: ValueCount::Varies, seen },
        };
        // The results could not be packed without a guard after the call.
        if matches!(want, Want::Open { counts: ValueCount::Varies, .. })
            && !matches!(self.want(to), Want::Forward)
        {
            return Ok(None);
        }
        let caller = self.waiting(to, false).state;
        self.hold(pcall.into());
        let state = self.frame_state(StateLayout::Pcall(pcall.into()), &[], caller);
        self.checkpoint();
        let mut results = self.call_known(
            callee,
            List { values: rest.into(), pack: args.pack },
            Return::ToPcall(state, want),
        )?;
        results.values.insert(0, self.constant(true));
        Ok(Some(results))
    }

    pub(super) fn select_arguments(&mut self, args: &List, want: Want) -> Flow<Option<List>> {
        let (&selector, rest) = or_call!(args.values.split_first());
        let rest = List { values: rest.into(), pack: args.pack };
        if self
            .as_constant(selector)
            .and_then(Value::as_str)
            .is_some_and(|selector| selector.as_bytes() == b"#")
        {
            let count = self.list_length(&rest);
            return Ok(Some(List::of(&[self.int_val(count)])));
        }
        let index = or_call!(self.assume_tag(selector, Tag::Int)?).word();
        if let Some(skipped) =
            self.b.as_int(index).and_then(|index| usize::try_from(index.checked_sub(1)?).ok())
            && (rest.pack.is_none() || skipped <= rest.values.len())
        {
            return Ok(Some(List {
                values: rest.values.iter().skip(skipped).copied().collect(),
                pack: rest.pack,
            }));
        }
        let (Want::Fixed { count, .. }, true) = (want, self.may_assume(Reason::Range)) else {
            return Ok(None);
        };
        let offset = self.sub(index, 1);
        let is_plain = self.lt_u(offset, i32::MAX);
        self.guard(is_plain, Reason::Range)?;
        let pack = self.pack(&rest)?;
        let value = |position: u8| {
            let index = self.add(index, usize::from(position));
            self.pack_value(pack, index)
        };
        Ok(Some(List { values: (0..count).map(value).collect(), pack: None }))
    }

    pub(super) fn start_traversal(&mut self, function: HostFunction, args: &[Val]) -> Flow<Option<List>> {
        let (&object, iterator) = (or_call!(args.first()), function.upvalues()[0].get());
        if function.intrinsic() == Some(Intrinsic::Ipairs) {
            return Ok(Some(List::of(&[self.constant(iterator), object, self.int_val(0)])));
        }
        let table =
            or_call!(self.assume_tag(object, Tag::Table)?.filter(|_| self.may_assume(Reason::Metatable)));
        self.require_no_metamethod(table, Event::Pairs)?;
        Ok(Some(List::of(&[self.constant(iterator), table, self.nil()])))
    }

    /// `next` gives one value at the end and two before, so this serves only callers that do not count them.
    pub(super) fn next(&mut self, args: &[Val]) -> Flow<Option<List>> {
        if !matches!(self.instr(), Instr::Call { results: 0..=2, .. }) {
            return Ok(None);
        }
        let table = or_call!(self.assume_tag(*or_call!(args.first()), Tag::Table)?);
        let (vm, mut position) = (self.vm_address(), self.word(1));
        if let Some(&key) = args.get(1).filter(|key| !key.is(Tag::Nil)) {
            let [tag, bits] = self.halves(key);
            position = self.query(helper!(position_after), TABLES, &[vm, table.word(), tag, bits], 1)[0];
            let is_known = self.ne(position, 0);
            self.guard(is_known, Reason::Error)?;
        }
        let next =
            self.call_helper(helper!(next_entry), (TABLES, TRANSFER), &[vm, table.word(), position], 1)[0];
        let is_found = self.ne(next, 0);
        let value = |index| {
            let place = self.transfer_place(index);
            let found = self.load_value(&place, TagSet::ANY);
            let tag = self.select(is_found, found.tag, Tag::Nil);
            self.tagged(TagSet::ANY, tag, found.word())
        };
        Ok(Some(List { values: (0..2).map(value).collect(), pack: None }))
    }

    /// An entry of one of the VM's tables of strings.
    pub(super) fn name_at(
        &mut self,
        table: usize,
        index: moontide_ir::NodeId,
        proof: Option<moontide_ir::NodeId>,
    ) -> Val {
        let address = Address {
            field: Field::new(Group::Immutable, Width::I64, 0),
            base: self.word(table),
            index: Some(index),
        };
        let string = self.load_at(
            Address { field: Field { alias: Group::Immutable.class(u32::MAX), ..address.field }, ..address },
            proof.as_slice(),
        );
        self.with_tag(Tag::Str, string)
    }

    pub(super) fn type_of(&mut self, val: Val) -> Val {
        let names = self.vm.names.types();
        let mut possible = val.tags.iter().map(|tag| names[tag as usize]);
        if let Some(name) = possible.next().filter(|&first| possible.all(|name| name == first)) {
            return self.constant(name);
        }
        let index = self.and(val.tag, 15);
        let name = self.name_at(self.vm.names.types().as_ptr() as usize, index, None);
        self.type_names.insert(name.word(), val);
        name
    }

    pub(super) fn display(&mut self, val: Val) -> Flow<Option<Val>> {
        let is_text = val.is(Tag::Str) || val.is_number();
        let metatable = self.vm.type_metatable(if val.is_number() { Tag::Int } else { Tag::Str });
        let meta = metatable.map_or(Meta::None, Meta::Table);
        if !is_text
            || !self
                .vm
                .constant_metamethod(meta, Event::ToString, Some(&self.assumptions))
                .is_some_and(Value::is_nil)
        {
            return Ok(None);
        }
        if val.is(Tag::Str) { Ok(Some(val)) } else { self.join_text(&[val], Reason::Error).map(Some) }
    }

    pub(super) fn get_metatable(&mut self, val: Val) -> Flow<Option<Val>> {
        let table =
            or_call!(self.assume_tag(val, Tag::Table)?.filter(|_| self.may_assume(Reason::Metatable)));
        if let Some((shape, _)) = self.known_shape(table)
            && self.handler_of(shape, Event::Metatable).is_some_and(Value::is_nil)
            && let Meta::Table(metatable) = self.vm.shape(shape).meta
        {
            return Ok(Some(self.constant(metatable)));
        }
        self.require_no_metamethod(table, Event::Metatable)?;
        let metatable = self.load(table, METATABLE);
        let is_elided = self.has_bits(metatable, TableObject::ELIDED);
        let proof = self.guard_not(is_elided, Reason::Metatable)?;
        let exists = self.ne(metatable, 0);
        let tag = self.select(exists, Tag::Table, Tag::Nil);
        // Whatever uses it as a table tests the tag first, and so comes after the guard.
        Ok(Some(Val { proof, ..self.tagged(TagSet::of(Tag::Table).with(Tag::Nil), tag, metatable) }))
    }

    pub(super) fn set_metatable(&mut self, table: Val, metatable: Val, to: Return) -> Flow<Option<Val>> {
        // The interpreter has noted the shapes of the tables, and of those metatables that are pinned.
        let seen =
            self.scope.proto.receiver_shapes(self.scope.pc).all().filter(|_| self.may_assume(Reason::Shape));
        let (mut shapes, mut metatables) = (Vec::new(), Vec::new());
        for shape in seen.into_iter().flatten() {
            match self.vm.shape(shape).fields {
                Fields::Pinned(pinned) => metatables.push((Meta::Table(pinned), pinned.address())),
                _ => shapes.push(shape),
            }
        }
        let known = self.describe_metatable(metatable, to);
        metatables = known.map_or(metatables, |known| vec![known]);
        let table = or_call!(self.assume_tag(table, Tag::Table)?.filter(|_| !metatables.is_empty()));
        let last = self.last_shape(table).filter(|_| shapes.is_empty() && self.may_assume(Reason::Shape));
        let shapes =
            self.known_shape(table).map(|(shape, _)| shape).or(last).map_or(shapes, |shape| vec![shape]);
        let is_plain = !shapes.is_empty()
            && shapes.iter().all(|&shape| {
                metatables.iter().all(|&(meta, _)| self.shape_after_setting(shape, meta).is_some())
            });
        if !is_plain {
            return Ok(None);
        }
        let metatable = if known.is_some() {
            metatable
        } else {
            self.expect(metatable, TagSet::of(Tag::Table), Reason::Shape)?
        };
        let test = |lifter: &mut Self, (meta, address): (Meta, usize)| match meta {
            Meta::Table(pinned) if known.is_none() => {
                lifter.hold(pinned.into());
                lifter.eq(metatable.word(), address)
            }
            _ => lifter.b.bool(true),
        };
        let set = |lifter: &mut Self, (meta, link): (Meta, usize), _| {
            let change = |lifter: &mut Self, shaped: Shaped| {
                let shape = lifter
                    .shape_after_setting(shaped.shape, meta)
                    .ok_or_else(|| lifter.exit(Reason::Shape))?;
                lifter.store(table, METATABLE, link);
                lifter.change_shape(shaped, shape);
                Ok(Vals::new())
            };
            let arms = lifter.by_shape(table, &shapes, change, None);
            lifter.join(arms)
        };
        let arms = self.dispatch(&metatables, Reason::Shape, test, set, None);
        self.join(arms).map(|_| Some(table))
    }

    /// The shape that `setmetatable` gives a table, if changing its shape is all that it does.
    fn shape_after_setting(&mut self, shape: ShapeId, meta: Meta) -> Option<ShapeId> {
        let is_plain = self.handler_of(shape, Event::Metatable)?.is_nil()
            && self.vm.constant_metamethod(meta, Event::Gc, Some(&self.assumptions))?.is_nil();
        let new_shape = self.vm.shape_with_meta(shape, meta).filter(|_| is_plain)?;
        self.vm.meta_of(new_shape, Some(&self.assumptions));
        Some(new_shape)
    }

    /// How a metatable behaves and what a table stores for it, if that is known. Both are old
    /// objects, so storing them needs no barrier.
    fn describe_metatable(&mut self, metatable: Val, to: Return) -> Option<(Meta, usize)> {
        if let Some(constant) = self.as_constant(metatable) {
            let metatable = constant.as_table()?;
            let meta = self.vm.describe_shared_metatable(metatable, &self.assumptions)?;
            return Some((meta, metatable.address()));
        }
        let index = self.private_delegation(to).and_then(|index| self.as_constant(index)?.as_table())?;
        self.vm.can_delegate_to(index).then(|| (Meta::Delegate(index), index.address() | TableObject::ELIDED))
    }

    /// `index`, if the call's last argument is spelled `{__index = index}`. Nothing else can then
    /// refer to that table, so it need not exist until `getmetatable` asks.
    fn private_delegation(&self, to: Return) -> Option<Val> {
        let (Instr::Call { func, args: 2, .. } | Instr::TailCall { func, args: 2 }) = self.instr() else {
            return None;
        };
        let (proto, mut earlier) = (
            self.scope.proto,
            self.scope.proto.get_ref().code[..self.scope.pc].iter().rev().map(|op| op.instr),
        );
        let Instr::SetField { object, src, key } = earlier.next()? else { return None };
        let is_load = |instr: &Instr| {
            matches!(
                instr,
                Instr::GetUpvalue { .. }
                    | Instr::GetCell { .. }
                    | Instr::GetUpField { .. }
                    | Instr::GetField { .. }
            )
        };
        let Instr::NewTable { dst, template } = earlier.find(|instr| !is_load(instr))? else { return None };
        let template = &proto.get_ref().function().templates[template as usize];
        let is_direct = !matches!(to, Return::ToPcall(..))
            && self.as_constant(self.get(func))?.as_host()?.intrinsic() == Some(Intrinsic::SetMetatable);
        let is_literal = object == func + 2
            && dst == object
            && template.items == 0
            && template.keys[..] == [key]
            && self.tables_made.contains_key(&self.get(dst).is(Tag::Table).then(|| self.get(dst).word())?);
        (is_direct
            && is_literal
            && proto.constants[key as usize].as_str() == Some(self.vm.names[Event::Index]))
        .then(|| self.get(src))
    }
}
