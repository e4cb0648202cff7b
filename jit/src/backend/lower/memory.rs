//! Lowers loads and stores, and merges adjacent constant stores into wider ones.

use std::ops::Range;

use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{self as clif, InstBuilder, MemFlagsData, Value};
use moontide_ir::{Address, Groups, NodeId, Op, Width};

use super::Lowering;

/// Bounds the search for overlaps among delayed stores.
const MAX_DELAYED_BYTES: usize = 256;

/// The graph's guards make every access safe, but it need not be aligned.
pub(super) const ACCESS: MemFlagsData = MemFlagsData::new().with_notrap();

/// Constant stores to one object, delayed until something could observe them.
#[derive(Default)]
pub(super) struct ConstantStores {
    base: Option<NodeId>,
    groups: Groups,
    /// Distinct offsets and their contents.
    bytes: Vec<(i64, u8)>,
}

impl ConstantStores {
    fn may_overlap(&self, base: NodeId, bytes: Option<Range<i64>>) -> bool {
        self.base != Some(base)
            || bytes.is_none_or(|range| self.bytes.iter().any(|(at, _)| range.contains(at)))
    }
}

impl Lowering<'_, '_> {
    pub(super) fn load(&mut self, node: NodeId) -> Value {
        let address = self.graph.address(node).expect("a load has an address");
        let delayed = &self.constant_stores;
        if delayed.groups.contains(address.access.alias)
            && delayed.may_overlap(address.base, self.extent(address))
        {
            self.flush_constant_stores();
        }
        let (pointer, offset) = self.pointer(address);
        let ins = self.ins();
        match address.access.width {
            Width::U8 => ins.uload8(I64, ACCESS, pointer, offset),
            Width::U16 => ins.uload16(I64, ACCESS, pointer, offset),
            Width::U32 => ins.uload32(ACCESS, pointer, offset),
            Width::I64 => ins.load(I64, ACCESS, pointer, offset),
            Width::F64 => ins.load(F64, ACCESS, pointer, offset),
        }
    }

    pub(super) fn store(&mut self, node: NodeId) {
        let graph = self.graph;
        let address = graph.address(node).expect("a store has an address");
        let (width, mut stored, extent) =
            (address.access.width, graph.last_input(node), self.extent(address));
        let delayed = &self.constant_stores;
        if delayed.may_overlap(address.base, extent.clone()) || delayed.bytes.len() >= MAX_DELAYED_BYTES {
            self.flush_constant_stores();
        }
        if width.bytes() == 8 && matches!(graph.op(stored), Op::FloatToBits | Op::BitsToFloat) {
            stored = graph.input(stored, 0);
        }
        if let (Some(bits), Some(extent)) = (graph.constant_bits(stored), extent) {
            let delayed = &mut self.constant_stores;
            delayed.base = Some(address.base);
            delayed.groups |= address.access.alias.groups();
            delayed.bytes.extend(extent.zip(bits.to_le_bytes()));
            return;
        }
        let (pointer, offset) = self.pointer(address);
        if let Some(bits) = graph.constant_bits(stored) {
            return self.store_constant(bits, width.bytes() as usize, pointer, offset);
        }
        let value = self.value(stored);
        let ins = self.ins();
        match width {
            Width::U8 => ins.istore8(ACCESS, value, pointer, offset),
            Width::U16 => ins.istore16(ACCESS, value, pointer, offset),
            Width::U32 => ins.istore32(ACCESS, value, pointer, offset),
            Width::I64 | Width::F64 => ins.store(ACCESS, value, pointer, offset),
        };
    }

    pub(super) fn flush_constant_stores(&mut self) {
        let Some(base) = self.constant_stores.base.take() else { return };
        let mut bytes = std::mem::take(&mut self.constant_stores.bytes);
        bytes.sort_unstable();
        let mut rest = &bytes[..];
        while let Some(&(offset, _)) = rest.first() {
            // Aligned pieces, so that a later load finds all its bytes in one store.
            let fits = |&size: &usize| {
                offset % size as i64 == 0
                    && rest.get(size - 1).is_some_and(|last| last.0 - offset == size as i64 - 1)
            };
            let size = [8, 4, 2].into_iter().find(fits).unwrap_or(1);
            let bits = rest[..size].iter().rev().fold(0, |bits, &(_, byte)| bits << 8 | u64::from(byte));
            let (pointer, offset) = self.displaced(base, offset as i32);
            self.store_constant(bits, size, pointer, offset);
            rest = &rest[size..];
        }
        bytes.clear();
        self.constant_stores = ConstantStores { bytes, ..ConstantStores::default() };
    }

    /// Cranelift stores an immediate only if its type is exactly that of the store.
    fn store_constant(&mut self, bits: u64, size: usize, pointer: Value, offset: i32) {
        let ty = clif::Type::int_with_byte_size(size as u16).expect("a width is that of an integer");
        let value = self.ins().iconst(ty, (bits & (u64::MAX >> (64 - 8 * size))) as i64);
        self.ins().store(ACCESS, value, pointer, offset);
    }

    /// The bytes from the base that an access touches, if they are known.
    fn extent(&self, address: Address) -> Option<Range<i64>> {
        let index = address.index.map_or(Some(0), |index| self.graph.as_int(index))?;
        let size = i64::from(address.access.width.bytes());
        let start = i64::from(displacement(address, index)?);
        i32::try_from(start + size).is_ok().then_some(start..start + size)
    }

    /// The address in the shape that Cranelift folds into one operand.
    pub(super) fn pointer(&mut self, address: Address) -> (Value, i32) {
        if let Some(extent) = self.extent(address) {
            return self.displaced(address.base, extent.start as i32);
        }
        let Some(index) = address.index else { return self.displaced(address.base, address.access.offset) };
        let (variable, constant) = self.graph.split_constant(index);
        let (variable, constant) = self
            .successor(variable)
            .map_or((variable, constant), |(next, step)| (next, constant.wrapping_sub(step)));
        let (index, offset) =
            displacement(address, constant).map_or((index, address.access.offset), |sum| (variable, sum));
        let ((base, offset), mut index) = (self.displaced(address.base, offset), self.value(index));
        let shift = address.access.width.bytes().ilog2();
        if shift != 0 {
            index = self.ins().ishl_imm_u(index, i64::from(shift));
        }
        (self.ins().iadd(base, index), offset)
    }

    fn displaced(&mut self, base: NodeId, offset: i32) -> (Value, i32) {
        let Some(address) = self.graph.as_int(base).filter(|_| offset.unsigned_abs() < 1 << 29) else {
            return (self.value(base), offset);
        };
        let (base, distance) = self.absolute(address);
        (base, distance + offset)
    }
}

/// The access's offset with a constant index added in, if an instruction can hold it.
fn displacement(address: Address, index: i64) -> Option<i32> {
    let scaled = index.checked_mul(address.access.width.bytes().into())?;
    i32::try_from(scaled).ok()?.checked_add(address.access.offset)
}
