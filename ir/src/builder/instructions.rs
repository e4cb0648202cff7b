//! What the builder can add within a block: effects at its end, and floating values.

use super::Builder;
use crate::{Access, Alias, CallInfo, CallKind, Groups, NodeId, Nodes, Op, Type, Width};

/// Defines a method for each arithmetic operation.
macro_rules! arithmetic_methods {
    ($($name:ident $op:ident ($($input:ident),*);)*) => {$(
        #[doc = concat!("Makes an [`Op::", stringify!($op), "`].")]
        pub fn $name(&mut self, $($input: NodeId),*) -> NodeId {
            self.graph.make(Op::$op, &[$($input),*])
        }
    )*};
}

impl Builder {
    /// Leaves the code unless the condition holds. Returns the dependency for whatever that makes safe.
    pub fn guard(&mut self, condition: NodeId, reason: u32, state: NodeId) -> NodeId {
        match self.as_bool(condition) {
            Some(true) => self.control(),
            _ => self.append(Op::Guard { reason }, &[condition, state]),
        }
    }

    pub fn safepoint(&mut self, writes: Groups, state: NodeId) {
        self.append(Op::Safepoint { writes }, &[state]);
    }

    /// Loads from `base + index * width + offset`, which is safe once all the dependencies have been passed.
    pub fn load(
        &mut self,
        alias: Alias,
        width: Width,
        offset: i32,
        base: NodeId,
        index: Option<NodeId>,
        dependencies: &[NodeId],
    ) -> NodeId {
        let access = Access { alias, width, offset, indexed: index.is_some() };
        let address = [self.cursor().memory, base].into_iter().chain(index);
        let inputs: Nodes = address.chain(dependencies.iter().copied()).collect();
        self.graph.make(Op::Load(access), &inputs)
    }

    /// Stores a value to `base + index * width + offset`.
    ///
    /// The value must fit the width wherever it could be computed, and not just below the tests that lead here:
    /// the range of a narrow load removes checks, and the stored value may later replace that load.
    pub fn store(
        &mut self,
        alias: Alias,
        width: Width,
        offset: i32,
        base: NodeId,
        index: Option<NodeId>,
        value: NodeId,
    ) {
        let access = Access { alias, width, offset, indexed: index.is_some() };
        let inputs: Nodes = std::iter::once(base).chain(index).chain([value]).collect();
        self.append(Op::Store(access), &inputs);
    }

    /// Allocates. The caller initialises the object with stores, before any guard.
    pub fn alloc(&mut self, size: u32) -> NodeId {
        self.append(Op::Alloc { size }, &[])
    }

    pub fn barrier(&mut self, object: NodeId, tag: NodeId, value: NodeId, is_reference: NodeId) {
        if self.as_bool(is_reference) != Some(false) {
            self.append(Op::Barrier, &[object, tag, value, is_reference]);
        }
    }

    /// Calls `target`, and returns `results` integers. `effects` is the groups that it reads and writes.
    pub fn call(
        &mut self,
        kind: CallKind,
        (reads, writes): (Groups, Groups),
        target: NodeId,
        arguments: &[NodeId],
        results: u8,
        state: Option<NodeId>,
    ) -> Nodes {
        let info = CallInfo { kind, reads, writes, results, has_state: state.is_some() };
        let inputs: Nodes = std::iter::once(target).chain(arguments.iter().copied()).chain(state).collect();
        let call = self.append(Op::Call(info), &inputs);
        (0..results).map(|index| self.graph.add(Op::CallResult(index), &[call])).collect()
    }

    pub fn frame_state(&mut self, site: u32, values: &[NodeId], parent: Option<NodeId>) -> NodeId {
        self.graph.intern(Op::FrameState { site }, &[values, parent.as_slice()].concat())
    }

    pub fn int(&mut self, value: i64) -> NodeId {
        self.graph.int(value)
    }

    pub fn float(&mut self, value: f64) -> NodeId {
        self.graph.float(value)
    }

    pub fn bool(&mut self, value: bool) -> NodeId {
        self.graph.bool(value)
    }

    pub fn undef(&mut self, ty: Type) -> NodeId {
        self.graph.intern(Op::Undef(ty), &[])
    }

    /// One of the function's six parameters.
    pub fn param(&mut self, index: u8) -> NodeId {
        self.graph.intern(Op::Param(index), &[])
    }

    /// Calls a C function of one or two floats that has no effects.
    pub fn pure_call(&mut self, address: u64, arguments: &[NodeId]) -> NodeId {
        self.graph.make(Op::PureCall { address }, arguments)
    }

    /// Makes any floating node.
    pub fn pure(&mut self, op: Op, inputs: &[NodeId]) -> NodeId {
        self.graph.make(op, inputs)
    }

    /// Makes a `FloorDiv`, `FloorMod` or `UDiv`. The dependencies ensure that `b` is not zero.
    pub fn divide(&mut self, op: Op, a: NodeId, b: NodeId, dependencies: &[NodeId]) -> NodeId {
        self.graph.make(op, &[&[a, b], dependencies].concat())
    }

    arithmetic_methods! {
        add Add(a, b); sub Sub(a, b); mul Mul(a, b); and And(a, b); or Or(a, b); xor Xor(a, b);
        shl Shl(a, b); shr_u ShrU(a, b); shr_s ShrS(a, b);
        fadd FAdd(a, b); fsub FSub(a, b); fmul FMul(a, b); fdiv FDiv(a, b);
        fneg FNeg(a); fabs FAbs(a); fsqrt FSqrt(a); ffloor FFloor(a); fceil FCeil(a);
        int_to_float IntToFloat(a); float_to_int FloatToInt(a); float_to_bits FloatToBits(a); bits_to_float BitsToFloat(a);
        float_to_single FloatToSingle(a); single_to_float SingleToFloat(a);
        eq Eq(a, b); ne Ne(a, b); lt Lt(a, b); le Le(a, b); lt_u LtU(a, b); le_u LeU(a, b);
        feq FEq(a, b); flt FLt(a, b); fle FLe(a, b);
        not Not(a); bool_and BoolAnd(a, b); bool_or BoolOr(a, b); bool_to_int BoolToInt(a);
        select Select(condition, if_true, if_false); frame_address FrameAddress();
    }

    pub fn as_int(&self, node: NodeId) -> Option<i64> {
        self.graph.as_int(node)
    }

    pub fn as_float(&self, node: NodeId) -> Option<f64> {
        self.graph.as_float(node)
    }

    pub fn as_bool(&self, node: NodeId) -> Option<bool> {
        self.graph.as_bool(node)
    }

    pub fn ty(&self, node: NodeId) -> Type {
        self.graph.ty(node)
    }
}
