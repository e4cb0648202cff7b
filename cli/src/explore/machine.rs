//! Cranelift IR and machine code, as rows that each name the node they came from.

use std::ops::Range;

use iced_x86::{Formatter, Mnemonic, OpKind};
use moontide::jit::Forms;
use moontide_ir::{Graph, NodeId};
use serde_json::{Value, json};
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64;

fn row(text: &str, node: Option<NodeId>, graph: &Graph) -> Value {
    json!([text, node.map(NodeId::index), node.map(|node| graph.origin(node))])
}

pub(super) fn clif(text: &str, graph: &Graph) -> Value {
    let lines = text.lines().filter(|line| !line.is_empty()).map(|line| match split_location(line) {
        Some((node, rest)) => row(&format!("  {}", rest.trim()), Some(node), graph),
        None if line.starts_with(' ') => row(&format!("  {}", line.trim()), None, graph),
        None => row(line.trim(), None, graph),
    });
    lines.collect()
}

/// Cranelift starts a line with `@` and its source location in hexadecimal, which here is a node.
fn split_location(line: &str) -> Option<(NodeId, &str)> {
    let (location, rest) = line.strip_prefix('@')?.split_once(' ')?;
    Some((NodeId::new(u32::from_str_radix(location, 16).ok()?), rest))
}

/// A decoded machine instruction.
struct Instruction {
    offsets: Range<usize>,
    text: String,
    /// Where it may branch to.
    target: Option<usize>,
    /// Whether the next instruction may run after it.
    falls_through: bool,
}

/// The instructions that would run, and then the constants that they load.
pub(super) fn disassemble(forms: &Forms, graph: &Graph, is_arm: bool) -> Value {
    let node_at = |offset: u32| {
        let index = forms.source_map.partition_point(|(range, _)| range.end <= offset);
        forms.source_map.get(index).filter(|(range, _)| range.contains(&offset)).map(|&(_, node)| node)
    };
    let lines = list(&forms.code, is_arm).into_iter();
    lines.map(|(offset, text)| row(&format!("{offset:4x}  {text}"), node_at(offset as u32), graph)).collect()
}

/// Each line with its offset.
fn list(code: &[u8], is_arm: bool) -> Vec<(usize, String)> {
    let (mut lines, mut end, mut furthest_target) = (Vec::new(), 0, 0);
    for instruction in if is_arm { decode_arm(code) } else { decode_x86(code) } {
        lines.push((instruction.offsets.start, instruction.text));
        end = instruction.offsets.end;
        furthest_target = furthest_target.max(instruction.target.unwrap_or(0));
        // Nothing leads past this point, so the rest is data.
        if !instruction.falls_through && furthest_target < end {
            break;
        }
    }
    while end < code.len() {
        let bytes = &code[end..code.len().min((end + 1).next_multiple_of(size_of::<u64>()))];
        let text = match bytes.try_into() {
            Ok(word) => format!(".quad {:#018x}", u64::from_le_bytes(word)),
            Err(_) => format!(".byte {}", Vec::from_iter(bytes.iter().map(u8::to_string)).join(", ")),
        };
        lines.push((end, text));
        end += bytes.len();
    }
    lines
}

fn decode_x86(code: &[u8]) -> Vec<Instruction> {
    let mut formatter = iced_x86::IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    let describe = |decoded: iced_x86::Instruction| {
        let mut text = String::new();
        formatter.format(&decoded, &mut text);
        let is_branch = decoded.op0_kind() == OpKind::NearBranch64;
        Instruction {
            offsets: decoded.ip() as usize..decoded.next_ip() as usize,
            text,
            target: is_branch.then(|| decoded.near_branch_target() as usize),
            falls_through: !matches!(decoded.mnemonic(), Mnemonic::Jmp | Mnemonic::Ret | Mnemonic::Ud2),
        }
    };
    iced_x86::Decoder::new(64, code, iced_x86::DecoderOptions::NONE).into_iter().map(describe).collect()
}

fn decode_arm(code: &[u8]) -> Vec<Instruction> {
    use a64::Opcode::{B, BR, Bcc, CBNZ, CBZ, RET, TBNZ, TBZ, UDF};
    let decoder = a64::InstDecoder::default();
    let describe = |(word, offset): (&[u8; 4], usize)| {
        let offsets = offset..offset + word.len();
        let Ok(decoded) = decoder.decode(&mut U8Reader::new(word)) else {
            let text = format!(".word {:#010x}", u32::from_le_bytes(*word));
            return Instruction { offsets, text, target: None, falls_through: true };
        };
        let (mut text, mut target) = (decoded.to_string(), None);
        for operand in decoded.operands {
            // The decoder writes a distance, but the listing shows offsets.
            if let a64::Operand::PCOffset(distance) = operand {
                let address = offset.wrapping_add_signed(distance as isize);
                text = text.replace(&operand.to_string(), &format!("{address:#x}"));
                target = matches!(decoded.opcode, B | Bcc(_) | CBZ | CBNZ | TBZ | TBNZ).then_some(address);
            }
        }
        Instruction { offsets, text, target, falls_through: !matches!(decoded.opcode, B | BR | RET | UDF) }
    };
    code.as_chunks().0.iter().zip((0..).step_by(4)).map(describe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(code: &[u8], is_arm: bool) -> Vec<String> {
        list(code, is_arm).into_iter().map(|(_, text)| text).collect()
    }

    #[test]
    fn constants_start_after_the_last_instruction_that_is_reached() {
        let code = [&[0x74, 0x01, 0xc3, 0x0f, 0x0b, 0, 0, 0], &1.0f64.to_le_bytes()[..]].concat();
        assert_eq!(texts(&code, false), ["je 3", "ret", "ud2", ".byte 0, 0, 0", ".quad 0x3ff0000000000000"]);
    }

    #[test]
    fn arm_branches_name_the_offset_of_their_target() {
        let code = [0xd503201f_u32, 0x54000040, 0xd65f03c0, 0x17fffffe, 7, 0].map(u32::to_le_bytes).concat();
        assert_eq!(texts(&code, true), ["nop", "b.eq 0xc", "ret", "b 0x4", ".quad 0x0000000000000007"]);
    }
}
