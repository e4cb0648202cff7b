//! Tests that dumps survive a round trip, and that damaged ones are refused.

use super::*;
use crate::Liveness;
use crate::compiler::compile;

fn sample() -> Chunk {
    compile(include_bytes!("sample.lua"), b"@sample.lua").unwrap()
}

fn whole(chunk: &Chunk, strip: bool) -> Vec<u8> {
    dump(chunk, chunk.functions.len() as u32 - 1, strip)
}

fn strings(chunk: &Chunk) -> Vec<&[u8]> {
    (0..chunk.strings.len()).map(|index| &chunk.strings[index]).collect()
}

fn refusal(bytes: &[u8]) -> String {
    undump(bytes, b"=test").unwrap_err().to_string()
}

#[test]
fn a_round_trip_changes_nothing() {
    let bytes = whole(&sample(), false);
    let loaded = undump(&bytes, b"=other").unwrap();
    assert_eq!(loaded.to_string(), sample().to_string());
    assert_eq!(loaded.source, sample().source);
    assert_eq!(whole(&loaded, false), bytes);
}

/// The dump stands for those that people have stored, so it is never made anew. Its listing
/// changes only with the instruction set.
#[test]
fn version_1_still_loads() {
    let loaded = undump(include_bytes!("version1.bin"), b"=test").unwrap();
    assert_eq!(loaded.to_string(), include_str!("version1.txt"));
}

#[test]
fn an_inner_function_takes_only_its_own_strings() {
    let loaded = undump(&dump(&sample(), 0, false), b"=test").unwrap();
    assert_eq!(loaded.functions.len(), 1);
    assert_eq!(strings(&loaded), [&b"count"[..], b"step"]);
}

#[test]
fn stripping_removes_names_and_lines() {
    let loaded = undump(&whole(&sample(), true), b"=test").unwrap();
    let bump = &loaded.functions[0];
    assert_eq!((&loaded.source, bump.upvalues[0].name, bump.locals[0].name), (&None, None, None));
    assert_eq!((bump.lines.len(), bump.first_line, bump.last_line), (0, 4, 7));
    assert!(!strings(&loaded).contains(&&b"count"[..]));
}

#[test]
fn every_prefix_is_truncated() {
    let bytes = whole(&sample(), false);
    for length in 1..bytes.len() {
        assert_eq!(refusal(&bytes[..length]), "test: bad binary format (truncated chunk)");
    }
}

#[test]
fn every_changed_byte_is_noticed() {
    let bytes = whole(&sample(), false);
    let refusal_at = |index: usize| {
        let mut damaged = bytes.clone();
        damaged[index] ^= 2;
        refusal(&damaged)
    };
    assert!((0..bytes.len()).all(|index| refusal_at(index).starts_with("test: bad binary format")));
    assert!(refusal_at(31).ends_with("(bytecode of PUC Lua, not of moontide)"));
    assert!(refusal_at(39).ends_with("(written by a newer moontide)"));
    assert!(refusal_at(100).ends_with("(damaged chunk)"));
}

#[test]
fn damage_under_a_right_checksum_is_refused_or_harmless() {
    let body = unseal(&whole(&sample(), false)).unwrap().to_vec();
    let mut refused = 0;
    for (index, mask) in (0..body.len()).flat_map(|index| [1, 0x10, 0x40, 0x80].map(|mask| (index, mask))) {
        let mut damaged = body.clone();
        damaged[index] ^= mask;
        match undump(&seal(&damaged), b"=test") {
            Ok(chunk) => chunk.functions.iter().for_each(|function| _ = Liveness::new(function)),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 2 * body.len());
}
