//! Which values of a loop could be computed before it, given the checks that are to move there.

use foldhash::HashMap;

use super::{Body, ENTRY};
use crate::{Address, Alias, Edge, Graph, Groups, NodeId, Op, Overlap};

/// Answers on demand. Checks must be [hoisted](Self::assume_hoisted) in dominator order, each before any
/// question about what depends on it.
pub(crate) struct Invariance<'b> {
    pub body: &'b Body,
    known: HashMap<NodeId, bool>,
    stores: HashMap<Alias, Vec<Address>>,
    /// What the calls and polls write.
    clobbered: Groups,
}

impl<'b> Invariance<'b> {
    pub(crate) fn new(graph: &Graph, body: &'b Body) -> Self {
        let (mut stores, mut clobbered) = (HashMap::<_, Vec<_>>::default(), Groups::NONE);
        for &node in body.nodes.iter().filter(|&&node| graph.op(node).is_control()) {
            match graph.address(node) {
                Some(address) => stores.entry(address.access.alias).or_default().push(address),
                None => clobbered |= graph.op(node).effects().writes,
            }
        }
        Self { body, known: HashMap::default(), stores, clobbered }
    }

    /// Takes a guard, branch arm or anchor to hold before the loop.
    pub(crate) fn assume_hoisted(&mut self, dependency: NodeId) {
        self.known.insert(dependency, true);
    }

    /// Whether the node has one value in all iterations, and could be computed before the loop.
    pub(crate) fn holds(&mut self, graph: &Graph, root: NodeId) -> bool {
        let mut stack = vec![root];
        while let Some(&node) = stack.last() {
            if self.answer(graph, node).is_some() {
                stack.pop();
                continue;
            }
            // A load's memory input does not count: what matters is whether the loop writes its address.
            let op = graph.op(node);
            let inputs = graph.inputs(node).iter().enumerate().filter(|&(i, _)| op.edge(i) != Edge::Memory);
            match inputs.map(|(_, &input)| (input, self.answer(graph, input))).find(|i| i.1 != Some(true)) {
                Some((input, None)) => stack.push(input),
                Some(_) => _ = self.known.insert(node, false),
                None => {
                    let unwritten = graph.address(node).is_none_or(|address| !self.may_write(graph, address));
                    self.known.insert(node, unwritten);
                }
            }
        }
        self.answer(graph, root) == Some(true)
    }

    fn answer(&self, graph: &Graph, node: NodeId) -> Option<bool> {
        if !self.body.contains(node) {
            return Some(true);
        }
        self.known.get(&node).copied().or((!graph.is_floating(node)).then_some(false))
    }

    /// Whether anything in the loop can change an address that is the same in every iteration.
    fn may_write(&self, graph: &Graph, address: Address) -> bool {
        let alias = address.access.alias;
        let overlaps = |store: &Address| store.overlap(address, graph) != Overlap::Disjoint;
        alias.group != Alias::IMMUTABLE
            && (self.clobbered.clobbers(alias)
                || self.stores.get(&alias).is_some_and(|s| s.iter().any(overlaps)))
    }

    /// Makes the invariant loads read the memory from before the loop. Once their dependencies have moved too,
    /// nothing ties them to it. Returns whether there were any.
    pub(crate) fn release_loads(&mut self, graph: &mut Graph) -> bool {
        let body = self.body;
        let is_tied = |&node: &NodeId| {
            graph.is_live(node)
                && matches!(graph.op(node), Op::Load(_))
                && body.contains(graph.memory_input(node))
                && self.holds(graph, node)
        };
        let loads: Vec<NodeId> = body.nodes.iter().copied().filter(is_tied).collect();
        let memory = graph.memory_after(graph.input(body.header, ENTRY));
        loads.iter().for_each(|&load| graph.set_input(load, 0, memory));
        !loads.is_empty()
    }
}
