//! The handles for nodes and edges, and tables by node.

use std::fmt;
use std::ops::{Index, IndexMut};

use smallvec::SmallVec;

use crate::{Edge, Graph};

/// A node of one [`Graph`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(u32);

impl NodeId {
    /// The inverse of [`NodeId::index`].
    pub const fn new(index: u32) -> Self {
        Self(index)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Debug for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

/// A short list of nodes.
pub type Nodes = SmallVec<[NodeId; 4]>;

/// An edge seen from its source: input number `index` of `user`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use {
    pub user: NodeId,
    /// The index, above the bits for the kind. Walks over uses then need not look at the users.
    packed: u32,
}

impl Use {
    const KIND_BITS: u32 = 3;

    pub(super) fn new(user: NodeId, index: usize, kind: Edge) -> Self {
        Self { user, packed: (index as u32) << Self::KIND_BITS | kind as u32 }
    }

    pub fn index(self) -> usize {
        (self.packed >> Self::KIND_BITS) as usize
    }

    pub fn is(self, kind: Edge) -> bool {
        self.packed & ((1 << Self::KIND_BITS) - 1) == kind as u32
    }
}

/// A dense table by node. Nodes that were never written, however new, have the default value.
#[derive(Clone, Debug)]
pub struct NodeMap<T> {
    values: Vec<T>,
    default: T,
}

impl<T: Clone> NodeMap<T> {
    pub fn new(graph: &Graph, default: T) -> Self {
        /// Filling memory is much quicker than following edges.
        const ENTRIES_PER_STEP: usize = 16;
        graph.budget.charge(graph.id_limit() / ENTRIES_PER_STEP);
        Self { values: vec![default.clone(); graph.id_limit()], default }
    }
}

impl<T> Index<NodeId> for NodeMap<T> {
    type Output = T;

    fn index(&self, node: NodeId) -> &T {
        self.values.get(node.index()).unwrap_or(&self.default)
    }
}

impl<T: Clone> IndexMut<NodeId> for NodeMap<T> {
    fn index_mut(&mut self, node: NodeId) -> &mut T {
        if node.index() >= self.values.len() {
            self.values.resize(node.index() + 1, self.default.clone());
        }
        &mut self.values[node.index()]
    }
}
