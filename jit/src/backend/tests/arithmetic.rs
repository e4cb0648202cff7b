//! Generated arithmetic agrees with the IR's constant folder.

use moontide_ir::{Op, fold};

use super::*;

const INTEGERS: &[i64] = &[0, 1, -1, 2, -2, 7, -7, 63, 64, 1 << 40, i64::MAX, i64::MIN];
const FLOATS: &[f64] = &[0.0, -0.0, 1.0, -1.5, 2.5, 1e18, 1e300, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

pub(super) fn samples(ty: Type) -> Vec<u64> {
    match ty {
        Type::F64 => FLOATS.iter().map(|float| float.to_bits()).collect(),
        Type::Bool => vec![0, 1],
        _ => INTEGERS.iter().map(|&int| int as u64).collect(),
    }
}

fn from_word(b: &mut Builder, word: NodeId, ty: Type) -> NodeId {
    let zero = b.int(0);
    match ty {
        Type::F64 => b.pure(Op::BitsToFloat, &[word]),
        Type::Bool => b.pure(Op::Ne, &[word, zero]),
        _ => word,
    }
}

#[test]
fn every_operation_matches_the_folder() {
    let mut machine = Machine::new();
    for &op in Op::ARITHMETIC {
        let (operands, result) = op.signature().unwrap();
        // A condition is tried as a value and, in both layouts, as a branch.
        for probability in if result == Type::Bool { &[0.1, 0.9][..] } else { &[0.5] } {
            let code = machine.install(&graph(|b, p| {
                let inputs: Vec<_> =
                    operands.iter().zip(&p[1..]).map(|(&ty, &word)| from_word(b, word, ty)).collect();
                let (value, zero) = (b.pure(op, &inputs), b.int(0));
                match result {
                    Type::F64 => [b.pure(Op::FloatToBits, &[value]); 2],
                    Type::Bool => {
                        [b.pure(Op::BoolToInt, &[value]), when(b, value, *probability, zero, |b| b.int(1))]
                    }
                    _ => [value; 2],
                }
            }));
            for x in samples(operands[0]) {
                for y in samples(operands[operands.len() - 1]) {
                    let Some(expected) = fold(op, x, y) else { continue };
                    let got = machine.run(&code, &[0, x, y]);
                    let is_nan = |bits| result == Type::F64 && f64::from_bits(bits).is_nan();
                    assert!(
                        got == Pair(expected, expected) || is_nan(expected) && is_nan(got.0),
                        "{op:?} {x:x} {y:x}: {got:x?}"
                    );
                }
            }
        }
    }
}

#[test]
fn float_minimum_and_maximum_keep_their_operand_order() {
    let mut machine = Machine::new();
    let code = machine.install(&graph(|b, p| {
        let [x, y] = [p[1], p[2]].map(|word| from_word(b, word, Type::F64));
        let less = b.pure(Op::FLt, &[x, y]);
        [[less, x, y], [less, y, x]].map(|inputs| {
            let chosen = b.pure(Op::Select, &inputs);
            b.pure(Op::FloatToBits, &[chosen])
        })
    }));
    for x in samples(Type::F64) {
        for y in samples(Type::F64) {
            let expected = if f64::from_bits(x) < f64::from_bits(y) { Pair(x, y) } else { Pair(y, x) };
            assert_eq!(machine.run(&code, &[0, x, y]), expected);
        }
    }
}

#[test]
fn nested_loops_keep_the_outer_variables() {
    let mut machine = Machine::new();
    let code = machine.install(&graph(|b, p| {
        let total = repeat(b, p[1], p[3], |b, i, total| {
            let inner = repeat(b, p[2], total, |b, j, total| {
                let state = b.frame_state(0, &[p[1], p[2], i, j, total], None);
                b.safepoint(Default::default(), state);
                let product = b.mul(i, j);
                b.add(total, product)
            });
            b.add(inner, i)
        });
        [total, p[1]]
    }));
    assert_eq!(machine.run(&code, &[0, 5, 4, 1000]), Pair(1000 + 10 * 6 + 10, 5));
}
