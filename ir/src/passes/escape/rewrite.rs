//! Carries an object's fields through the blocks where it is virtual, and builds it where it stops being so.

use foldhash::{HashMap, HashSet};

use super::Round;
use super::flow::Flow;
use super::uses::{Action, Event, Object, Source};
use crate::{Access, BlockId, Edge, Graph, NodeId, Nodes, Op, Type, Width};

/// The object at one point.
#[derive(Clone)]
enum Form {
    /// The value of each field that has been written.
    Virtual(Vec<Option<NodeId>>),
    Real(NodeId),
}

pub(super) struct Rewriter<'a, 'r> {
    round: &'a mut Round<'r>,
    object: &'a Object,
    flow: &'a Flow,
    ends: HashMap<BlockId, Form>,
    /// Loop phis that wait for the value of a field on the back edge.
    open_phis: Vec<(NodeId, BlockId, usize)>,
    /// Loads of interior fields that come after an escape, and so may give any pointer.
    real_loads: HashSet<NodeId>,
    /// Frame states already rewritten, by the real object that they were rewritten for.
    states: HashMap<(NodeId, Option<NodeId>), NodeId>,
}

impl<'a, 'r> Rewriter<'a, 'r> {
    pub(super) fn new(round: &'a mut Round<'r>, object: &'a Object, flow: &'a Flow) -> Self {
        let (ends, open_phis, real_loads, states) = Default::default();
        Self { round, object, flow, ends, open_phis, real_loads, states }
    }

    pub(super) fn apply(mut self, graph: &mut Graph) {
        let (object, flow) = (self.object, self.flow);
        graph.inherit_origin(object.root);
        for (&block, stretch) in &flow.blocks {
            let mut form = if block == self.round.cfg.block_of(object.birth) {
                self.newborn(graph)
            } else {
                self.enter(graph, block, stretch.starts_virtual)
            };
            for &event in &object.events[stretch.events.clone()] {
                self.perform(graph, event, &mut form);
            }
            self.ends.insert(block, form);
        }
        for (phi, latch, field) in std::mem::take(&mut self.open_phis) {
            let Form::Virtual(fields) = &self.ends[&latch] else {
                unreachable!("nothing escapes in this loop")
            };
            let value = as_type(graph, fields[field], graph.ty(phi));
            graph.push_input(phi, value);
        }

        // Only pointers and states that are no longer used still refer to the object.
        let nothing = graph.intern(Op::Undef(Type::I64), &[]);
        let stores = object.sources.iter().flat_map(|source| &source.stores);
        stores.for_each(|&(store, _)| graph.remove_control(store));
        for node in object.sources.iter().map(|source| source.alloc).chain([object.root]) {
            graph.redirect(node, Edge::Data, nothing);
            if graph.op(node).is_control() { graph.remove_control(node) } else { graph.kill(node) }
        }
    }

    /// The object at its birth: without values, or for a phi with those that its edges stored.
    fn newborn(&mut self, graph: &mut Graph) -> Form {
        let object = self.object;
        let field = |field: usize| {
            let stored = |source: &Source| {
                source.stores.iter().rfind(|&&(_, written)| written == field).map(|&(store, _)| store)
            };
            let values: Vec<_> =
                object.sources.iter().map(|source| stored(source).map(|s| graph.last_input(s))).collect();
            values.iter().flatten().for_each(|&value| self.touch(graph, value));
            match object.fields[field].interior {
                Some((store, _)) => (store == object.birth).then_some(object.root),
                None => join(graph, object.birth, &values),
            }
        };
        Form::Virtual((0..object.fields.len()).map(field).collect())
    }

    /// The value is about to get new users.
    fn touch(&mut self, graph: &Graph, mut value: NodeId) {
        loop {
            self.round.touched.insert(value);
            value = match graph.op(value) {
                Op::LoopExitValue | Op::Load(_) => graph.input(value, 1),
                Op::Add => graph.input(value, 0),
                _ => return,
            };
            if self.round.touched.contains(&value) {
                return;
            }
        }
    }

    /// The object at the start of a block, from its forms at the ends of the blocks before.
    fn enter(&mut self, graph: &mut Graph, block: BlockId, stays_virtual: bool) -> Form {
        let (cfg, object) = (self.round.cfg, self.object);
        let (head, from) = (cfg.first(block), &cfg[block].predecessors);
        let mut forms: Vec<Form> =
            from.iter().filter(|&&from| from < block).map(|from| self.ends[from].clone()).collect();
        if !stays_virtual {
            let edges = forms.iter_mut().enumerate();
            let pointers: Vec<_> =
                edges.map(|(edge, form)| Some(self.build(graph, form, head, edge))).collect();
            return Form::Real(join(graph, head, &pointers).expect("every edge has the object"));
        }
        let value = |form: &Form, field: usize| match form {
            Form::Virtual(fields) => fields[field],
            Form::Real(_) => unreachable!("all edges are virtual"),
        };
        let mut fields: Vec<_> = (0..object.fields.len())
            .map(|field| match object.fields[field].interior {
                Some(_) => forms.iter().find_map(|form| value(form, field)),
                None => join(graph, head, &forms.iter().map(|form| value(form, field)).collect::<Vec<_>>()),
            })
            .collect();
        if let Op::Loop(_) = graph.op(head) {
            for event in &object.events {
                if let Action::Store(field) = event.action
                    && cfg.encloses(cfg[block].in_loop, cfg[cfg.block_of(event.at)].in_loop)
                    && object.fields[field].interior.is_none()
                    && !self.open_phis.iter().any(|open| (open.1, open.2) == (from[1], field))
                {
                    let ty = graph.ty(graph.last_input(event.node));
                    let first = as_type(graph, fields[field], ty);
                    let phi = graph.add(Op::Phi(ty), &[head, first]);
                    fields[field] = Some(phi);
                    self.open_phis.push((phi, from[1], field));
                }
            }
        }
        Form::Virtual(fields)
    }

    fn perform(&mut self, graph: &mut Graph, Event { node, action, .. }: Event, form: &mut Form) {
        if !graph.is_live(node) {
            return;
        }
        match (action, &mut *form) {
            (Action::Describe, _) => self.describe(graph, node, form),
            (Action::Join(edge), _) => {
                let real = self.build(graph, form, graph.input(node, 0), edge);
                self.use_real(graph, node, edge + 1, real);
            }
            (Action::Store(field), Form::Virtual(fields)) => {
                self.touch(graph, graph.last_input(node));
                fields[field] = Some(graph.last_input(node));
                graph.remove_control(node);
            }
            (Action::Barrier, Form::Virtual(_)) => graph.remove_control(node),
            // What uses such a load is rewritten by its own event.
            (Action::Load(field), Form::Virtual(_)) if self.object.fields[field].interior.is_some() => {}
            (Action::Load(field), Form::Virtual(fields)) => {
                let value = as_type(graph, fields[field], graph.ty(node));
                graph.hand_on_dependencies(node, value);
                graph.replace(node, value);
            }
            (Action::Compare, Form::Virtual(_)) => {
                let equal = self.offset_of(graph.input(node, 0)) == self.offset_of(graph.input(node, 1));
                let answer = graph.bool(equal == (graph.op(node) == Op::Eq));
                graph.replace(node, answer);
            }
            _ => {
                let real = self.build(graph, form, node, 0);
                let data =
                    (0..graph.inputs(node).len()).filter(|&index| graph.op(node).edge(index) == Edge::Data);
                for index in data.collect::<Vec<_>>() {
                    self.use_real(graph, node, index, real);
                }
                self.real_loads.insert(node);
            }
        }
    }

    /// How far into the object a node points, if it does.
    fn offset_of(&self, node: NodeId) -> Option<i64> {
        let pointer = self.object.pointers.get(&node)?;
        pointer.loaded_by.is_none_or(|load| !self.real_loads.contains(&load)).then_some(pointer.offset)
    }

    fn use_real(&self, graph: &mut Graph, user: NodeId, index: usize, real: NodeId) {
        if let Some(offset) = self.offset_of(graph.input(user, index)) {
            let pointer = graph.make_with_int(Op::Add, real, offset);
            graph.set_input(user, index, pointer);
        }
    }

    /// Returns the real object. If there is none yet, builds it on a control edge into `before`.
    fn build(&mut self, graph: &mut Graph, form: &mut Form, before: NodeId, edge: usize) -> NodeId {
        let fields = match form {
            Form::Real(real) => return *real,
            Form::Virtual(fields) => fields,
        };
        let real = graph.add(Op::Alloc { size: self.object.size }, &[graph.input(before, edge)]);
        let mut last = real;
        for (field, value) in self.written(graph, fields) {
            let field = self.object.fields[field];
            let value =
                field.interior.map_or(value, |(_, offset)| graph.make_with_int(Op::Add, real, offset));
            let (address, base) = (field.pattern, graph.make_with_int(Op::Add, real, field.base_offset));
            let access = Access { width: width_for(address.access.width, graph.ty(value)), ..address.access };
            let inputs = [last, Graph::START, base].into_iter().chain(address.index).chain([value]);
            last = graph.add(Op::Store(access), &inputs.collect::<Nodes>());
            self.round.rebuilt.insert(access.alias);
        }
        graph.set_input(before, edge, last);
        *form = Form::Real(real);
        real
    }

    /// The fields that have values, by ascending offset.
    fn written(&self, graph: &Graph, fields: &[Option<NodeId>]) -> Vec<(usize, NodeId)> {
        let values =
            fields.iter().enumerate().filter_map(|(field, value)| Some((field, graph.resolve((*value)?))));
        let mut values: Vec<_> = values.collect();
        values.sort_by_key(|&(field, _)| self.object.fields[field].offset);
        values
    }

    /// Rewrites the frame state of a control node, to point at the real object or to describe the virtual one.
    fn describe(&mut self, graph: &mut Graph, node: NodeId, form: &Form) {
        let real = if let Form::Real(real) = *form { Some(real) } else { None };
        let mut state = self.rewrite_state(graph, graph.last_input(node), real);
        if let Form::Virtual(fields) = form {
            let mut parts = Vec::new();
            for (field, value) in self.written(graph, fields) {
                let field = self.object.fields[field];
                let value = field.interior.map_or(value, |(_, offset)| self.reference(graph, offset));
                let width = width_for(field.pattern.access.width, graph.ty(value));
                parts.push(graph.intern(Op::VirtualField { offset: field.offset, width }, &[value]));
            }
            let description = graph
                .intern(Op::VirtualObject { object: self.round.next_id, size: self.object.size }, &parts);
            let others = if graph.op(state) == Op::VirtualState { graph.inputs(state) } else { &[state] };
            state = graph.intern(Op::VirtualState, &[others, &[description]].concat());
        }
        graph.set_input(node, graph.inputs(node).len() - 1, state);
    }

    fn reference(&self, graph: &mut Graph, offset: i64) -> NodeId {
        graph.intern(Op::VirtualRef { object: self.round.next_id, offset: offset as i32 }, &[])
    }

    /// The recursion is as deep as calls are inlined.
    fn rewrite_state(&mut self, graph: &mut Graph, node: NodeId, real: Option<NodeId>) -> NodeId {
        match (self.offset_of(node), real) {
            (Some(offset), Some(real)) => return graph.make_with_int(Op::Add, real, offset),
            (Some(offset), None) => return self.reference(graph, offset),
            _ if !self.object.states.contains(&node) => return node,
            _ => {}
        }
        if let Some(&done) = self.states.get(&(node, real)) {
            return done;
        }
        let result = graph.map_inputs(node, |graph, input| self.rewrite_state(graph, input, real));
        self.states.insert((node, real), result);
        result
    }
}

/// A word may be stored as an integer or as a float.
fn width_for(width: Width, ty: Type) -> Width {
    match (width, ty) {
        (_, Type::F64) => Width::F64,
        (Width::F64, _) => Width::I64,
        _ => width,
    }
}

fn as_type(graph: &mut Graph, value: Option<NodeId>, ty: Type) -> NodeId {
    match value {
        Some(value) => graph.reinterpret(graph.resolve(value), ty),
        None => graph.intern(Op::Undef(ty), &[]),
    }
}

/// The value after a join, given the value on each edge.
fn join(graph: &mut Graph, head: NodeId, values: &[Option<NodeId>]) -> Option<NodeId> {
    let some = values.iter().flatten().copied().max_by_key(|&value| !graph.op(value).is_constant())?;
    if values.iter().all(|&value| value == Some(some)) {
        return Some(some);
    }
    let ty = graph.ty(some);
    let inputs: Vec<NodeId> = values.iter().map(|&value| as_type(graph, value, ty)).collect();
    Some(graph.add(Op::Phi(ty), &[&[head], &inputs[..]].concat()))
}
