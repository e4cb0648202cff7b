//! Loads and stores of the numbers that a host has declared as plain fields of its userdata.
//!
//! Each tests the userdata's class and that Rust code is not using the value, and then goes straight to
//! the number. Where that second test fails, or a number does not fit, the interpreter raises the error.

use moontide_heap::object::{NumberType, PlainField};
use moontide_heap::{Tag, TagSet};
use moontide_ir::NodeId;

use super::emit::layout::{ACCESS, BORROWS, CLASS, HOST_VALUE, plain_field};
use super::emit::{Address, Val, Vals};
use super::{Flow, Lifter};
use crate::reason::Reason;

const USERDATA: TagSet = TagSet::of(Tag::Userdata);

/// A plain field of a userdata that is known to be of its class.
#[derive(Clone, Copy)]
struct Found {
    field: PlainField,
    /// The userdata's [`Access`](moontide_heap::object::Access).
    access: NodeId,
}

impl Lifter<'_> {
    /// `object.key`, for any receiver.
    pub(super) fn load_field(&mut self, object: Val) -> Flow<Val> {
        self.by_class(object, Self::load_plain, Self::get_field)
    }

    /// `object.key = val`, for any receiver.
    pub(super) fn store_field(&mut self, object: Val, val: Val) -> Flow {
        // Neither arm has a result, and nil needs no phi.
        let store = |lifter: &mut Self, found| lifter.store_plain(found, val).map(|()| lifter.emit.nil());
        let otherwise = |lifter: &mut Self, object| lifter.set_field(object, val).map(|()| lifter.emit.nil());
        self.by_class(object, store, otherwise).map(drop)
    }

    /// Lifts `plain` for each class in which the site has found a plain field, and `otherwise` for the rest.
    fn by_class(
        &mut self,
        object: Val,
        plain: impl Fn(&mut Self, Found) -> Flow<Val>,
        otherwise: impl Fn(&mut Self, Val) -> Flow<Val>,
    ) -> Flow<Val> {
        let site = self.scope.proto.get_ref().field_site(self.scope.pc);
        let fields: Vec<PlainField> = site.plain_fields().collect();
        if fields.is_empty() || !object.may_be(Tag::Userdata) || !self.guess().trusts_profile() {
            return otherwise(self, object);
        }
        let among_userdata = |lifter: &mut Self, userdata: Val| {
            let class = lifter.emit.load(userdata, CLASS);
            let test = |lifter: &mut Self, field: PlainField| lifter.emit.eq(class, field.class.bits());
            let case = |lifter: &mut Self, field, proof: Option<NodeId>| {
                let access = lifter.emit.load(Val { proof: proof.or(userdata.proof), ..userdata }, ACCESS);
                Ok(Vals::from_slice(&[plain(lifter, Found { field, access })?]))
            };
            let mut other = |lifter: &mut Self| Ok(Vals::from_slice(&[otherwise(lifter, userdata)?]));
            let other = site.other_receivers().contains(Tag::Userdata).then_some(&mut other as _);
            let arms = lifter.dispatch(&fields, Reason::Type, test, case, other);
            Ok(lifter.join(arms)?[0])
        };
        let has_seen_tables = site.shapes().all().is_none_or(|mut shapes| shapes.next().is_some());
        if has_seen_tables || !site.other_receivers().is_within(USERDATA) {
            return self.either_tag((object, USERDATA), 0.5, among_userdata, &otherwise);
        }
        let userdata = self.expect_tag(object, Tag::Userdata)?;
        among_userdata(self, userdata)
    }

    /// The number's address, after a guard that its value `is_free` for the access.
    fn plain_address(
        &mut self,
        Found { field, access }: Found,
        is_free: impl FnOnce(&mut Self, NodeId) -> NodeId,
    ) -> Flow<(Address, Option<NodeId>)> {
        let [borrows, base] = [BORROWS, HOST_VALUE]
            .map(|field| self.emit.load_at(Address { field, base: access, index: None }, &[]));
        let is_free = is_free(self, borrows);
        let proof = self.guard(is_free, Reason::Error)?;
        Ok((Address { field: plain_field(field), base, index: None }, proof))
    }

    fn load_plain(&mut self, found: Found) -> Flow<Val> {
        let (address, proof) = self.plain_address(found, |lifter, borrows| lifter.emit.le(0, borrows))?;
        let loaded = self.emit.load_at(address, proof.as_slice());
        Ok(match found.field.number_type {
            NumberType::F64 => self.emit.float_val(loaded),
            NumberType::F32 => {
                let float = self.emit.single_to_float(loaded);
                self.emit.float_val(float)
            }
            integer_type => {
                let int = self.wrap_to(integer_type, loaded);
                self.emit.int_val(int)
            }
        })
    }

    fn store_plain(&mut self, found: Found, val: Val) -> Flow {
        let number = self.expect(val, TagSet::NUMBER, Reason::Type)?;
        let (address, _) = self.plain_address(found, |lifter, borrows| lifter.emit.eq(borrows, 0))?;
        let stored = match found.field.number_type {
            NumberType::F64 => self.emit.float_of(number),
            NumberType::F32 => self.checked_single(number)?,
            integer_type => {
                let int = self.exact_int(number)?.word();
                let wrapped = self.wrap_to(integer_type, int);
                let fits = self.emit.eq(wrapped, int);
                self.guard(fits, Reason::Error)?;
                self.emit.and(int, u64::MAX >> (64 - 8 * address.field.width.bytes()))
            }
        };
        self.emit.store_at(address, stored);
        self.note_effect();
        Ok(())
    }

    /// The number that the low bits of `int` stand for in an integer type.
    fn wrap_to(&mut self, integer_type: NumberType, int: NodeId) -> NodeId {
        let unused_bits = match integer_type {
            NumberType::U8 => return self.emit.and(int, 0xff),
            NumberType::U16 => return self.emit.and(int, 0xffff),
            NumberType::U32 => return self.emit.and(int, 0xffff_ffff_i64),
            NumberType::I8 => 56,
            NumberType::I16 => 48,
            NumberType::I32 => 32,
            NumberType::I64 | NumberType::F32 | NumberType::F64 => return int,
        };
        let raised = self.emit.shl(int, unused_bits);
        self.emit.shr_s(raised, unused_bits)
    }

    /// The bits of a number in single precision, after a guard that it is not finite and beyond that range.
    fn checked_single(&mut self, number: Val) -> Flow<NodeId> {
        let float = self.emit.float_of(number);
        let magnitude = self.emit.fabs(float);
        let [largest, infinity] = [f32::MAX.into(), f64::INFINITY].map(|bound| self.emit.float(bound));
        let (is_large, is_finite) = (self.emit.flt(largest, magnitude), self.emit.flt(magnitude, infinity));
        let overflows = self.emit.bool_and(is_large, is_finite);
        self.guard_not(overflows, Reason::Error)?;
        Ok(self.emit.float_to_single(float))
    }
}
