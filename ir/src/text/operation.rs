//! Reads the operation of one line: its mnemonic, its attributes and the fixed parts of its address.

use super::{CALL_KINDS, POLICIES, TYPES, WIDTHS, value_in};
use crate::{Access, Alias, CallInfo, Groups, Lanewise, LoopInfo, Op, Probability};

/// The `key=value` words of a line.
pub(super) struct Attributes<'t>(pub Vec<(&'t str, &'t str)>);

impl<'t> Attributes<'t> {
    fn take(&mut self, key: &str) -> Option<&'t str> {
        self.0.iter().position(|pair| pair.0 == key).map(|index| self.0.remove(index).1)
    }

    fn number<T: TryFrom<i128>>(&mut self, key: &str) -> Result<T, String> {
        number(self.take(key).unwrap_or("0"))
    }
}

pub(super) fn number<T: TryFrom<i128>>(word: &str) -> Result<T, String> {
    let value =
        word.strip_prefix("0x").map_or_else(|| word.parse(), |digits| i128::from_str_radix(digits, 16));
    value
        .ok()
        .and_then(|value| T::try_from(value).ok())
        .ok_or_else(|| format!("`{word}` is not a number in range"))
}

/// Takes from `operands` and `attributes` what belongs to the operation itself.
pub(super) fn operation(
    mnemonic: &str,
    operands: &mut Vec<&str>,
    attributes: &mut Attributes,
) -> Result<Op, String> {
    Ok(match mnemonic.split_once('.').unwrap_or((mnemonic, "")) {
        // Its branch says which arm it is.
        ("label", "") => Op::IfTrue,
        ("merge", "") => Op::Merge,
        ("loop", "") => Op::Loop(LoopInfo {
            id: attributes.number("id")?,
            policy: attributes
                .take("policy")
                .map(|name| value_in(POLICIES, name))
                .transpose()?
                .unwrap_or_default(),
            trips: attributes.number("trips")?,
            marks: attributes.number("marks")?,
        }),
        ("branch", "") => {
            let probability =
                attributes.take("p").unwrap_or("0.5").parse().map_err(|_| "`p` is not a probability")?;
            Op::Branch(Probability::new(probability))
        }
        ("loop_state", "") => Op::LoopState,
        ("loop_exit", "") => Op::LoopExit,
        ("anchor", "") => Op::Anchor,
        ("guard", "") => Op::Guard { reason: attributes.number("reason")? },
        ("store", width) => Op::Store(access(width, operands)?),
        ("alloc", "") => Op::Alloc { size: attributes.number("size")? },
        ("barrier", "") => Op::Barrier,
        ("call", kind) => Op::Call(CallInfo {
            kind: value_in(CALL_KINDS, kind)?,
            reads: Groups(attributes.number("reads")?),
            writes: Groups(attributes.number("writes")?),
            results: attributes.number("results")?,
            has_state: false,
        }),
        ("safepoint", "") => Op::Safepoint { writes: Groups(attributes.number("writes")?) },
        ("deopt", "") => Op::Deopt { reason: attributes.number("reason")? },
        ("return", "") => Op::Return,
        ("tail_call", "") => Op::TailCall,
        ("phi", ty) => Op::Phi(value_in(TYPES, ty)?),
        ("exit_value", "") => Op::LoopExitValue,
        ("exit_effect", "") => Op::LoopExitEffect,
        ("result", index) => Op::CallResult(number(index)?),
        ("load", width) => Op::Load(access(width, operands)?),
        ("pure_call", "") => Op::PureCall { address: attributes.number("address")? },
        ("select", "") => Op::Select,
        ("vector_load", width) => Op::VectorLoad(access(width, operands)?),
        ("vector_store", width) => Op::VectorStore(access(width, operands)?),
        ("vector", name) => {
            let op = arithmetic(name).and_then(Lanewise::of);
            Op::Lanewise(op.ok_or_else(|| format!("`{name}` has no vector form"))?)
        }
        ("pack", "") => Op::Pack,
        (name @ ("lane" | "flane"), index) => Op::Lane { index: number(index)?, is_float: name == "flane" },
        ("blend", "") => Op::Blend,
        ("state", "") => Op::FrameState { site: attributes.number("site")? },
        ("virtual_state", "") => Op::VirtualState,
        ("object", "") => {
            Op::VirtualObject { object: attributes.number("id")?, size: attributes.number("size")? }
        }
        ("field", width) => {
            Op::VirtualField { offset: attributes.number("offset")?, width: value_in(WIDTHS, width)? }
        }
        _ => arithmetic(mnemonic).ok_or_else(|| format!("unknown operation `{mnemonic}`"))?,
    })
}

fn arithmetic(name: &str) -> Option<Op> {
    Op::ARITHMETIC.iter().copied().find(|op| op.arithmetic_name() == Some(name))
}

/// Reads `group:id[base + index*width + offset]`, and leaves only its base and index among the operands.
fn access(width: &str, operands: &mut Vec<&str>) -> Result<Access, String> {
    let malformed = || "expected an address such as `1:0[base + index*8 + 16]`".to_string();
    let at = operands.iter().position(|word| word.contains(':')).ok_or_else(malformed)?;
    let (group, id) = operands.remove(at).split_once(':').ok_or_else(malformed)?;
    let alias = Alias {
        group: number(group)
            .ok()
            .filter(|&group| usize::from(group) < Groups::COUNT)
            .ok_or("a group is below 32")?,
        id: number(id)?,
    };
    let width = value_in(WIDTHS, width)?;
    let index = operands.get(at + 1).ok_or_else(malformed)?.split_once('*');
    if let Some((index, scale)) = index {
        operands[at + 1] = index;
        if number::<u32>(scale)? != width.bytes() {
            return Err("an index is scaled by the width of the access".into());
        }
    }
    let offset = at + 1 + usize::from(index.is_some());
    if offset >= operands.len() {
        return Err(malformed());
    }
    Ok(Access { alias, width, offset: number(operands.remove(offset))?, indexed: index.is_some() })
}
