//! A flat view of a frame state, for those who must read or write one out.

use crate::{Graph, NodeId, Op, Type, Width};

/// A frame state with its parents and virtual objects. A value in it may be an [`Op::VirtualRef`].
#[derive(Clone, Debug)]
pub struct StateView<'g> {
    /// Outermost first.
    pub frames: Vec<FrameView<'g>>,
    pub objects: Vec<ObjectView>,
}

/// One frame of a [`StateView`].
#[derive(Clone, Copy, Debug)]
pub struct FrameView<'g> {
    pub site: u32,
    pub values: &'g [NodeId],
}

/// An object that must be built if execution resumes at the state.
#[derive(Clone, Debug)]
pub struct ObjectView {
    /// The number by which [`Op::VirtualRef`] names it. It is unique within the state, but not dense.
    pub object: u32,
    pub size: u32,
    /// Offset, width and value, by ascending offset.
    pub fields: Vec<(i32, Width, NodeId)>,
}

impl StateView<'_> {
    /// The values of all frames and then of all fields.
    pub fn values(&self) -> impl Iterator<Item = NodeId> + '_ {
        let fields = self.objects.iter().flat_map(|object| object.fields.iter().map(|field| field.2));
        self.frames.iter().flat_map(|frame| frame.values.iter().copied()).chain(fields)
    }
}

impl Graph {
    /// The frame state of a guard, deopt, safepoint, call or `LoopState`.
    pub fn state_of(&self, node: NodeId) -> Option<NodeId> {
        self.op(node).takes_state().then(|| self.last_input(node))
    }

    /// Flattens a `FrameState` or `VirtualState`.
    pub fn view_state(&self, state: NodeId) -> StateView<'_> {
        let (innermost, objects) = match self.op(state) {
            Op::VirtualState => (self.input(state, 0), &self.inputs(state)[1..]),
            _ => (state, &[][..]),
        };
        let mut frames = Vec::new();
        let mut next = Some(innermost);
        while let Some(frame) = next {
            let Op::FrameState { site } = self.op(frame) else { panic!("{frame:?} is not a frame state") };
            let inputs = self.inputs(frame);
            next = inputs.last().copied().filter(|&last| self.ty(last) == Type::State);
            frames.push(FrameView { site, values: &inputs[..inputs.len() - usize::from(next.is_some())] });
        }
        frames.reverse();
        StateView { frames, objects: objects.iter().map(|&object| self.view_object(object)).collect() }
    }

    fn view_object(&self, node: NodeId) -> ObjectView {
        let Op::VirtualObject { object, size } = self.op(node) else {
            panic!("{node:?} is not a virtual object")
        };
        let field = |&field: &NodeId| match self.op(field) {
            Op::VirtualField { offset, width } => (offset, width, self.input(field, 0)),
            _ => panic!("{field:?} is not a virtual field"),
        };
        ObjectView { object, size, fields: self.inputs(node).iter().map(field).collect() }
    }
}
