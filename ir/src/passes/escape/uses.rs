//! Finds the pointers into one object, its fields, and everything that happens to it.

use foldhash::{HashMap, HashSet};

use super::Round;
use crate::{Address, Edge, Graph, NodeId, Op, Type, Use};

/// Larger objects make frame states too large.
const MAX_FIELDS: usize = 64;

/// What a node does with the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    /// A control node needs its address.
    Escape,
    /// Writes the field with this number.
    Store(usize),
    Barrier,
    /// A control node's frame state reaches it.
    Describe,
    Load(usize),
    Compare,
    /// A floating node needs its address. Nothing could be allocated for it, so the object must exist by then.
    Compute,
    /// A phi needs its address on the edge with this number.
    Join(usize),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Event {
    /// The control node at or after which it happens.
    pub at: NodeId,
    pub node: NodeId,
    pub action: Action,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Field {
    pub offset: i32,
    /// The address of an access to it, as a pattern for new stores.
    pub pattern: Address,
    /// How far into the object the pattern's base points.
    pub base_offset: i64,
    /// For a field that points into the object itself: its only store, and the offset that it holds.
    pub interior: Option<(NodeId, i64)>,
    stores: usize,
}

/// A node that points into the object.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pointer {
    pub offset: i64,
    /// The load of an interior field that it derives from. It points into the object only if the object is still
    /// virtual at that load.
    pub loaded_by: Option<NodeId>,
}

/// An object that is built on an edge into a phi.
pub(super) struct Source {
    pub alloc: NodeId,
    /// Each store with the number of its field.
    pub stores: Vec<(NodeId, usize)>,
}

/// All that is known about one object, before anything is rewritten.
pub(super) struct Object {
    /// An allocation, or a phi of some.
    pub root: NodeId,
    /// The allocation, or the phi's join.
    pub birth: NodeId,
    pub size: u32,
    pub fields: Vec<Field>,
    /// For a phi, the object on each edge.
    pub sources: Vec<Source>,
    pub pointers: HashMap<NodeId, Pointer>,
    /// The parts of frame states that reach a pointer.
    pub states: HashSet<NodeId>,
    /// In the order of [`crate::Cfg::all_controls`].
    pub events: Vec<Event>,
    /// Whether some field is written under two alias classes, so that no one store can stand for both.
    pub has_ambiguous_field: bool,
}

/// The stores that initialise an allocation, if they follow it at once, it has no other use than one phi, and
/// only other such objects come between them and that phi's join.
pub(super) fn built_on_edge(graph: &Graph, alloc: NodeId) -> Option<Vec<NodeId>> {
    let is_inside = |node| graph.split_constant(node).0 == alloc;
    let (mut stores, mut node) = (Vec::new(), graph.successor(alloc)?.user);
    while !graph.op(node).is_join() {
        match graph.op(node) {
            Op::Store(_) if is_inside(graph.address(node)?.base) => stores.push(node),
            Op::Store(_) | Op::Alloc { .. } => {}
            _ => return None,
        }
        node = graph.successor(node)?.user;
    }
    let is_own = |user| {
        stores.contains(&user) || is_inside(user) && graph.users(user).all(|user| stores.contains(&user))
    };
    let mut others =
        graph.uses_of_kind(alloc, Edge::Data).map(|edge| edge.user).filter(|&user| !is_own(user));
    let phi = others.next().filter(|&phi| matches!(graph.op(phi), Op::Phi(_)) && graph.input(phi, 0) == node);
    (phi.is_some() && others.next().is_none()).then_some(stores)
}

impl Object {
    /// Returns `None` if the object's fields cannot be told apart.
    pub(super) fn analyse(graph: &Graph, round: &Round, root: NodeId) -> Option<Self> {
        let allocs = if graph.op(root).is_pinned() { &graph.inputs(root)[1..] } else { &[] };
        let Op::Alloc { size } = graph.op(*allocs.first().unwrap_or(&root)) else { return None };
        let mut object = Self {
            root,
            birth: round.early[root],
            size,
            fields: Vec::new(),
            sources: Vec::new(),
            pointers: HashMap::default(),
            states: HashSet::default(),
            events: Vec::new(),
            has_ambiguous_field: false,
        };
        for &alloc in allocs {
            object.add_source(graph, round, alloc)?;
        }

        let (mut pending, mut loads) = (vec![(root, Pointer { offset: 0, loaded_by: None })], Vec::new());
        while !pending.is_empty() {
            let mut edges = Vec::new();
            while let Some((node, pointer)) = pending.pop() {
                object.pointers.insert(node, pointer);
                for edge in graph.uses_of_kind(node, Edge::Data) {
                    match (graph.op(edge.user), graph.split_constant(edge.user)) {
                        (Op::LoopExitValue, _) => pending.push((edge.user, pointer)),
                        (Op::Add, (base, bytes)) if base == node && bytes.unsigned_abs() <= size.into() => {
                            pending.push((edge.user, Pointer { offset: pointer.offset + bytes, ..pointer }));
                        }
                        _ => edges.push(edge),
                    }
                }
            }
            for edge in edges {
                object.classify(graph, round, edge, &mut loads)?;
            }
            loads.retain(|&(load, offset)| {
                let interior = object.field_at(offset).and_then(|field| object.fields[field].interior);
                pending.extend(interior.map(|(_, offset)| (load, Pointer { offset, loaded_by: Some(load) })));
                interior.is_none()
            });
        }
        object.finish(graph, round)
    }

    fn add_source(&mut self, graph: &Graph, round: &Round, alloc: NodeId) -> Option<()> {
        if !round.cfg.knows(alloc) || round.touched.contains(&alloc) {
            return None;
        }
        let inside =
            |node| Some(graph.split_constant(node)).filter(|split| split.0 == alloc).map(|split| split.1);
        let mut stores = Vec::new();
        for store in built_on_edge(graph, alloc)? {
            let (address, interior) = (graph.address(store)?, inside(graph.last_input(store)));
            let offset = self.offset_of(graph, address, inside(address.base)?)?;
            let known = self.field_at(offset).map(|field| self.fields[field].interior.map(|held| held.1));
            let field = self.add_store(
                address,
                inside(address.base)?,
                offset,
                interior.map(|held| (self.birth, held)),
            )?;
            // The edges' stores count as one, and must agree on where they point.
            self.fields[field].stores = 1;
            if known.is_some_and(|known| known != interior) {
                return None;
            }
            stores.push((store, field));
        }
        self.sources.push(Source { alloc, stores });
        Some(())
    }

    /// Where an access lies, if at a constant place within the object.
    fn offset_of(&self, graph: &Graph, address: Address, base_offset: i64) -> Option<i32> {
        let bytes = i64::from(address.access.width.bytes());
        let index = address.index.map_or(Some(0), |index| graph.as_int(index))?;
        let offset = index.checked_mul(bytes)?.checked_add(base_offset + i64::from(address.access.offset))?;
        (0..=i64::from(self.size) - bytes).contains(&offset).then_some(offset as i32)
    }

    fn field_at(&self, offset: i32) -> Option<usize> {
        self.fields.iter().position(|field| field.offset == offset)
    }

    /// The field that an access means, unless it overlaps one in part or there are too many.
    fn field_for(&mut self, address: Address, base_offset: i64, offset: i32) -> Option<usize> {
        let extent = |offset: i32, address: Address| offset..offset + address.access.width.bytes() as i32;
        let wanted = extent(offset, address);
        for (index, field) in self.fields.iter().enumerate() {
            let other = extent(field.offset, field.pattern);
            if other.start < wanted.end && wanted.start < other.end {
                return (other == wanted).then_some(index);
            }
        }
        self.fields.push(Field { offset, pattern: address, base_offset, interior: None, stores: 0 });
        Some(self.fields.len() - 1).filter(|&index| index < MAX_FIELDS)
    }

    fn add_store(
        &mut self,
        address: Address,
        base_offset: i64,
        offset: i32,
        interior: Option<(NodeId, i64)>,
    ) -> Option<usize> {
        let index = self.field_for(address, base_offset, offset)?;
        let field = &mut self.fields[index];
        self.has_ambiguous_field |= field.pattern.access.alias != address.access.alias;
        (field.interior, field.stores) = (field.interior.or(interior), field.stores + 1);
        Some(index)
    }

    /// Records what one use of a pointer does. A load is also added to `loads`, with its offset.
    fn classify(
        &mut self,
        graph: &Graph,
        round: &Round,
        edge: Use,
        loads: &mut Vec<(NodeId, i32)>,
    ) -> Option<()> {
        let (node, op) = (edge.user, graph.op(edge.user));
        if graph.ty(node) == Type::State {
            self.find_state_users(graph, node);
            return Some(());
        }
        let inside = |node| self.pointers.get(&node).map(|pointer| pointer.offset);
        let access = graph.address(node).and_then(|address| {
            let base_offset = inside(address.base)?;
            Some((address, base_offset, self.offset_of(graph, address, base_offset)?))
        });
        let mut at = round.early[node];
        let action = match (op, access) {
            (Op::Store(_), Some((address, base_offset, offset))) if edge.index() == 2 => {
                let interior = inside(graph.last_input(node)).map(|held| (node, held));
                Action::Store(self.add_store(address, base_offset, offset, interior)?)
            }
            // The store's other edge accounts for a pointer that the object holds to itself.
            (Op::Store(_), Some(_)) => return Some(()),
            (Op::Load(_), Some((address, base_offset, offset))) => {
                loads.push((node, offset));
                Action::Load(self.field_for(address, base_offset, offset)?)
            }
            (Op::Barrier, _) if edge.index() == 1 => Action::Barrier,
            (Op::Barrier, _) if inside(graph.input(node, 1)).is_some() => return Some(()),
            (Op::Eq | Op::Ne, _) => Action::Compare,
            (Op::Phi(_), _) => {
                let join = &round.cfg[round.cfg.block_of(graph.input(node, 0))];
                at = round.cfg.last(join.predecessors[edge.index() - 1]);
                Action::Join(edge.index() - 1)
            }
            _ if op.is_control() => Action::Escape,
            _ => Action::Compute,
        };
        self.events.push(Event { at, node, action });
        Some(())
    }

    fn find_state_users(&mut self, graph: &Graph, state: NodeId) {
        let mut pending = vec![state];
        while let Some(node) = pending.pop() {
            if graph.op(node).is_control() {
                self.events.push(Event { at: node, node, action: Action::Describe });
            } else if self.states.insert(node) {
                pending.extend(graph.users(node));
            }
        }
    }

    /// Puts the events in order, unless one of them rules the object out.
    fn finish(mut self, graph: &Graph, round: &Round) -> Option<Self> {
        let cfg = round.cfg;
        for event in &self.events {
            let is_consistent = match event.action {
                Action::Store(field) => {
                    let holds_pointer = self.pointers.contains_key(&graph.last_input(event.node));
                    holds_pointer == self.fields[field].interior.is_some()
                        && (!holds_pointer || self.fields[field].stores == 1)
                }
                Action::Load(field) => {
                    self.fields[field].interior.is_none_or(|(store, _)| cfg.dominates(store, event.at))
                }
                // A phi's next object holds this one, as in a list.
                Action::Escape => !self
                    .sources
                    .iter()
                    .flat_map(|source| &source.stores)
                    .any(|&(store, _)| store == event.node),
                _ => true,
            };
            if !(is_consistent && cfg.knows(event.at) && cfg.dominates(self.birth, event.at)) {
                return None;
            }
        }
        let rank = |action| match action {
            Action::Escape => 0,
            Action::Store(_) | Action::Barrier | Action::Describe => 1,
            Action::Load(_) | Action::Compare | Action::Compute => 2,
            Action::Join(_) => 3,
        };
        self.events.sort_by_key(|event| (cfg.order(event.at), rank(event.action)));
        Some(self)
    }
}
