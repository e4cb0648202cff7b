//! Alias classes and addresses: which accesses can touch the same bytes.

use std::ops::{BitOr, BitOrAssign};

use crate::{Graph, NodeId, Nodes, Op, Type};

/// A set of alias groups.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Groups(pub u32);

impl Groups {
    /// How many groups there are.
    pub(crate) const COUNT: usize = u32::BITS as usize;
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u32::MAX);

    pub const fn of(group: u8) -> Self {
        Self(1 << group)
    }

    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether writing these groups can change memory of the class. Nothing changes immutable memory.
    pub(crate) fn clobbers(self, alias: Alias) -> bool {
        alias.group != Alias::IMMUTABLE && self.contains(alias)
    }

    pub fn contains(self, alias: Alias) -> bool {
        self.0 & alias.groups().0 != 0
    }
}

impl BitOr for Groups {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.union(other)
    }
}

impl BitOrAssign for Groups {
    fn bitor_assign(&mut self, other: Self) {
        *self = self.union(other);
    }
}

/// An alias class. Accesses of different classes never touch the same bytes, and accesses of one class never
/// overlap in part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Alias {
    /// Below 32. Calls state their effects by group.
    pub group: u8,
    pub id: u32,
}

impl Alias {
    /// The group that only the initialising stores of a fresh allocation write.
    pub const IMMUTABLE: u8 = 0;

    pub fn groups(self) -> Groups {
        Groups::of(self.group)
    }
}

/// The size and type of an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    U8,
    U16,
    U32,
    I64,
    F64,
}

impl Width {
    pub fn bytes(self) -> u32 {
        match self {
            Width::U8 => 1,
            Width::U16 => 2,
            Width::U32 => 4,
            Width::I64 | Width::F64 => 8,
        }
    }

    pub fn ty(self) -> Type {
        if self == Width::F64 { Type::F64 } else { Type::I64 }
    }
}

/// The fixed part of a load or store. Its address is `base + index * width + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub alias: Alias,
    pub width: Width,
    pub offset: i32,
    /// Whether the node has an index input. An array element keeps its index even when that is constant,
    /// because two accesses without one never alias at different offsets.
    pub indexed: bool,
}

/// Where a load or store goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub access: Access,
    pub base: NodeId,
    pub index: Option<NodeId>,
}

/// An address with every constant part summed up, so that equal places compare equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub alias: Alias,
    pub root: NodeId,
    /// The variable part of the index.
    pub index: Option<NodeId>,
    pub offset: i64,
    pub bytes: u32,
}

/// How two addresses relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overlap {
    Same,
    Disjoint,
    Unknown,
}

impl Address {
    pub(crate) fn place(self, graph: &Graph) -> Place {
        let bytes = self.access.width.bytes();
        let (root, displacement) = graph.split_constant(self.base);
        let (index, skipped) = match self.index {
            None => (None, 0),
            Some(index) => match (graph.as_int(index), graph.split_constant(index)) {
                (Some(constant), _) => (None, constant),
                (None, (variable, constant)) => (Some(variable), constant),
            },
        };
        let offset = displacement
            .wrapping_add(skipped.wrapping_mul(bytes.into()))
            .wrapping_add(self.access.offset.into());
        Place { alias: self.access.alias, root, index, offset, bytes }
    }

    /// Compares two addresses, taking each node that both use to have one value.
    pub(crate) fn overlap(self, other: Address, graph: &Graph) -> Overlap {
        if self.access.alias != other.access.alias {
            return Overlap::Disjoint;
        }
        let (a, b) = (self.place(graph), other.place(graph));
        if a == b {
            return Overlap::Same;
        }
        let disjoint = if a.root == b.root {
            a.index == b.index && a.bytes == b.bytes
        } else if let (Some(first), Some(second), None, None) =
            (graph.as_int(a.root), graph.as_int(b.root), a.index, b.index)
        {
            first.wrapping_add(a.offset) != second.wrapping_add(b.offset)
        } else {
            graph.are_distinct_objects(a.root, b.root)
        };
        if disjoint || self.is_other_field(other) { Overlap::Disjoint } else { Overlap::Unknown }
    }

    /// Whether the two are different fields, whatever their bases.
    pub(crate) fn is_other_field(self, other: Address) -> bool {
        self.index.is_none() && other.index.is_none() && self.access.offset != other.access.offset
    }
}

impl Graph {
    /// Whether one of two different nodes is an allocation that the other cannot point into.
    pub(crate) fn are_distinct_objects(&self, a: NodeId, b: NodeId) -> bool {
        let is_known = |node| self.is_alloc(node) || matches!(self.op(node), Op::Param(_) | Op::Int(_));
        a != b && (self.is_alloc(a) && is_known(b) || self.is_alloc(b) && is_known(a))
    }

    /// The address of a load or store.
    pub fn address(&self, node: NodeId) -> Option<Address> {
        let (access, first) = match self.op(node) {
            Op::Load(access) => (access, 1),
            Op::Store(access) => (access, 2),
            _ => return None,
        };
        let index = access.indexed.then(|| self.input(node, first + 1));
        Some(Address { access, base: self.input(node, first), index })
    }

    /// Whether running the control node `writer` can change what is at `address`.
    pub(crate) fn may_write(&self, writer: NodeId, address: Address) -> bool {
        match self.address(writer) {
            Some(stored) => stored.overlap(address, self) != Overlap::Disjoint,
            None => self.op(writer).effects().writes.clobbers(address.access.alias),
        }
    }

    /// The loads whose base is computed from `pointer`, if they would need a dependency once `value` replaces it.
    ///
    /// A pointer that is loaded below its type check, or that comes from a phi, needs no dependency of its own:
    /// whatever reads through it is below it. Its replacement may be available above the check.
    pub(crate) fn loads_through(&self, pointer: NodeId, value: NodeId) -> Nodes {
        let mut loads = Nodes::new();
        if self.ty(pointer) != Type::I64 || self.is_alloc(value) {
            return loads;
        }
        let (mut derived, mut seen) = (Nodes::from_slice(&[pointer]), foldhash::HashSet::default());
        while let Some(node) = derived.pop() {
            for edge in self.uses(node) {
                match self.op(edge.user) {
                    Op::Load(_) if edge.index() == 1 => loads.push(edge.user),
                    Op::Add | Op::Select | Op::LoopExitValue if seen.insert(edge.user) => {
                        derived.push(edge.user)
                    }
                    _ => {}
                }
            }
        }
        loads
    }

    /// Before `value` replaces a load, hands the load's dependencies on to the loads that read through it.
    pub(crate) fn hand_on_dependencies(&mut self, load: NodeId, value: NodeId) {
        let is_lost = |dependency: &&NodeId| !self.dependencies(value).contains(dependency);
        let lost: Nodes = self.dependencies(load).iter().filter(is_lost).copied().collect();
        if !lost.is_empty() {
            for reader in self.loads_through(load, value) {
                lost.iter().for_each(|&dependency| self.add_dependency(reader, dependency));
            }
        }
    }

    pub(crate) fn add_dependency(&mut self, node: NodeId, dependency: NodeId) {
        if !self.dependencies(node).contains(&dependency) {
            self.push_input(node, dependency);
        }
    }

    /// The memory input of a load, store, call, safepoint or exit marker.
    pub(crate) fn memory_input(&self, node: NodeId) -> NodeId {
        self.input(node, usize::from(!matches!(self.op(node), Op::Load(_))))
    }

    /// The memory state that a control node defines, if it defines one.
    pub(crate) fn memory_defined_at(&self, control: NodeId) -> Option<NodeId> {
        match self.op(control) {
            op if op.is_memory_state() => Some(control),
            Op::Merge | Op::Loop(_) | Op::LoopExit => {
                self.pinned(control).find(|&n| self.ty(n) == Type::Memory)
            }
            _ => None,
        }
    }

    /// The memory state just after a control node. A join lacks a memory phi only if all its edges agree.
    pub(crate) fn memory_after(&self, mut control: NodeId) -> NodeId {
        loop {
            match self.memory_defined_at(control) {
                Some(memory) => return memory,
                None => control = self.input(control, 0),
            }
        }
    }
}
