//! Cranelift IR and machine code, as rows that each name the node they came from.

use iced_x86::Formatter;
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

/// The bytes that would run. Constants after the last instruction are decoded as if they were code.
pub(super) fn disassemble(forms: &Forms, graph: &Graph, is_arm: bool) -> Value {
    let instructions = if is_arm { decode_arm(&forms.code) } else { decode_x86(&forms.code) };
    let node_at = |offset: u32| {
        let index = forms.source_map.partition_point(|(range, _)| range.end <= offset);
        forms.source_map.get(index).filter(|(range, _)| range.contains(&offset)).map(|&(_, node)| node)
    };
    instructions
        .iter()
        .map(|(offset, text)| row(&format!("{offset:4x}  {text}"), node_at(*offset), graph))
        .collect()
}

fn decode_x86(code: &[u8]) -> Vec<(u32, String)> {
    let mut formatter = iced_x86::IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    let spell = |instruction: iced_x86::Instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        (instruction.ip32(), text)
    };
    iced_x86::Decoder::new(64, code, iced_x86::DecoderOptions::NONE).into_iter().map(spell).collect()
}

fn decode_arm(code: &[u8]) -> Vec<(u32, String)> {
    let decoder = a64::InstDecoder::default();
    let spell = |word: &[u8; 4]| match decoder.decode(&mut U8Reader::new(word)) {
        Ok(instruction) => instruction.to_string(),
        Err(_) => format!(".word {:#010x}", u32::from_le_bytes(*word)),
    };
    (0..).step_by(4).zip(code.as_chunks().0.iter().map(spell)).collect()
}
