//! Vector operations agree with the IR's definitions, lane by lane.

use moontide_ir::{Lanewise, Op, parse};

use super::arithmetic::samples;
use super::*;

fn program(body: &str) -> Graph {
    parse(&format!("graph\nb0:\n{body}")).unwrap()
}

#[test]
fn every_lanewise_operation_matches_the_folder() {
    let mut machine = Machine::new();
    for op in Op::ARITHMETIC.iter().filter_map(|&op| Lanewise::of(op)) {
        let operands = match op.operands() {
            [_] => "a",
            [_, Type::V128] => "a, b",
            _ => "a, p2",
        };
        let name = op.scalar().arithmetic_name().unwrap();
        let body = format!(
            "a = pack p1, p3\nb = pack p2, p2\nr = vector.{name} {operands}\nx = lane.0 r\ny = lane.1 r\nreturn x, y"
        );
        let code = machine.install(&program(&body));
        let (types, result) = op.scalar().signature().unwrap();
        let canonical = |bits| if result == Type::F64 && f64::from_bits(bits).is_nan() { 0 } else { bits };
        for pair in samples(types[0]).windows(2) {
            for b in samples(types[0]) {
                let Pair(x, y) = machine.run(&code, &[0, pair[0], b, pair[1]]);
                let expected = [pair[0], pair[1]].map(|a| canonical(op.fold(a, b).unwrap()));
                assert_eq!([x, y].map(canonical), expected, "{op:?} {pair:x?} {b:x}");
            }
        }
    }
}

#[test]
fn vectors_load_blend_and_store_at_any_alignment() {
    let mut machine = Machine::new();
    let code = machine.install(&program(
        "a = vector_load.f64 1:0[p1 + p2*8 + 0]
         limit = pack 2.0, 2.5
         less = vector.flt a, limit
         least = blend less, a, limit
         vector_store.f64 1:0[p1 + p2*8 + 16], least
         x = flane.1 least
         y = float_to_bits x
         return y, 0",
    ));
    let mut floats = [9.0, 1.0, 3.0, 9.0, 9.0, 9.0f64];
    let address = floats.as_mut_ptr().expose_provenance() as u64;
    assert_eq!(machine.run(&code, &[0, address, 1]).0, 2.5f64.to_bits());
    assert_eq!(floats, [9.0, 1.0, 3.0, 1.0, 2.5, 9.0]);
}
