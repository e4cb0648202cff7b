//! The interpreter's profile of one instruction, as a snapshot and in words.

use std::fmt;

use moontide_bytecode::{Instr, Listing};
use moontide_heap::profile::Target;
use moontide_heap::table::{Fields, ShapeId};
use moontide_heap::{Proto, Tag, TagSet};
use moontide_vm::tier::Machine;

use crate::log::{FunctionName, FunctionText, InstructionText, text};

/// A shape is described by this many of its keys.
const SHOWN_KEYS: usize = 6;

/// What an instruction had seen at some moment. Its shapes and targets may be gone after a collection.
#[derive(Clone, Default)]
pub(crate) struct Observation {
    /// The tags of its result, or of the value that it stores or compares.
    pub seen: TagSet,
    pub operands: [TagSet; 2],
    pub elements: TagSet,
    /// Absent if there were too many.
    pub shapes: Option<Vec<ShapeId>>,
    pub targets: Option<Vec<Target>>,
}

impl Observation {
    pub(crate) fn of(proto: Proto, pc: usize) -> Observation {
        let (instr, feedback) = (proto.code[pc].instr, &proto.code[pc].feedback);
        let (shapes, targets) = (Some(Vec::new()), Some(Vec::new()));
        let mut observation =
            Observation { seen: feedback.seen(), shapes, targets, ..Observation::default() };
        match instr {
            _ if instr.key().is_some() => {
                observation.shapes = proto.field_site(pc).shapes().all().map(Vec::from_iter);
            }
            _ if instr.binary().is_some() => observation.operands = feedback.operands().seen().into(),
            Instr::GetIndex { .. }
            | Instr::SetIndex { .. }
            | Instr::GetItem { .. }
            | Instr::SetItem { .. } => {
                observation.elements = feedback.indexing().array_kinds();
            }
            Instr::Call { .. } | Instr::TailCall { .. } | Instr::ForInCall { .. } => {
                observation.targets = proto.call_site(pc).targets().all().map(Vec::from_iter);
            }
            _ => {}
        }
        observation
    }
}

/// "an integer or a float".
pub(crate) struct Types(pub TagSet);

impl fmt::Display for Types {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |tag: Tag| match tag {
            Tag::Nil => "nil".into(),
            Tag::Int => "an integer".into(),
            Tag::Float => "a float".into(),
            Tag::Host => "a library function".into(),
            _ => format!("a {}", tag.type_name()),
        };
        let mut names: Vec<String> = self.0.intersection(TagSet::ANY).iter().map(name).collect();
        names.dedup();
        f.write_str(&names.join(" or "))
    }
}

/// "{x, y}".
pub(crate) fn describe_shape(vm: &Machine, shape: ShapeId) -> String {
    match &vm.heap.shape(shape).fields {
        Fields::Slots { keys, .. } => {
            let shown: Vec<_> = keys.iter().take(SHOWN_KEYS).map(|key| text(key.as_bytes())).collect();
            format!("{{{}{}}}", shown.join(", "), if keys.len() > SHOWN_KEYS { ", ..." } else { "" })
        }
        Fields::Dictionary => "a table with many keys".into(),
        Fields::Singleton(_) => "a module or a class".into(),
    }
}

pub(crate) fn describe_target(vm: &mut Machine, target: Target) -> String {
    match target {
        Target::Lua(proto) => FunctionName::new(proto).to_string(),
        Target::Host(host) => {
            vm.library_name(host.into()).map_or("a library function".into(), |name| text(&name))
        }
        Target::Other => "a value with __call".into(),
    }
}

/// The bytecode of `proto` beside its profile.
pub(crate) fn list_function(vm: &mut Machine, proto: Proto) -> FunctionText {
    let listing = Listing { chunk: &proto.chunk, function: proto.function() }.to_string();
    let instruction = |(pc, text): (usize, &str)| InstructionText {
        text: text.into(),
        line: proto.line(pc).unwrap_or(0),
        profile: describe_profile(vm, proto, pc),
    };
    FunctionText {
        name: FunctionName::new(proto),
        index: proto.index,
        chunk_name: proto.chunk.source.clone().unwrap_or_default(),
        instructions: listing.lines().enumerate().map(instruction).collect(),
    }
}

fn describe_profile(vm: &mut Machine, proto: Proto, pc: usize) -> String {
    let (instr, feedback) = (proto.code[pc].instr, &proto.code[pc].feedback);
    let Observation { seen, operands: [lhs, rhs], elements, shapes, targets } = Observation::of(proto, pc);
    let tags = [("", seen), ("left ", lhs), ("right ", rhs), ("array of ", elements)];
    let mut parts: Vec<String> = tags
        .iter()
        .filter(|(_, tags)| !tags.is_empty())
        .map(|(role, tags)| format!("{role}{tags:?}"))
        .collect();
    match shapes {
        Some(shapes) => parts.extend(shapes.iter().map(|&shape| format!("in {}", describe_shape(vm, shape)))),
        None => parts.push("many shapes".into()),
    }
    match targets {
        Some(targets) => {
            parts.extend(targets.iter().map(|&target| format!("calls {}", describe_target(vm, target))))
        }
        None => parts.push("many targets".into()),
    }
    match instr {
        Instr::Loop { .. } | Instr::ForLoop { .. } => {
            parts.push(format!("{} iterations", feedback.back_edge().iterations()))
        }
        _ if instr.falls_through() && instr.jump_target(pc).is_some() => {
            let (taken, not_taken) = feedback.branch().counts();
            parts.push(format!("taken {taken} of {}", u32::from(taken) + u32::from(not_taken)));
        }
        _ => {}
    }
    parts.join(", ")
}
