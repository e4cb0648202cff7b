//! Calls of every kind, on hot and on rare paths.

use moontide_ir::{CallKind, Groups, Op};

use super::*;

const ANYTHING: (Groups, Groups) = (Groups::ALL, Groups::ALL);

#[test]
fn recursion_reloads_values_from_their_spill_slots() {
    let mut machine = Machine::new();
    let code = machine.install(&graph(|b, [_, own_entry, n, ..]| {
        let two = b.int(2);
        let recurses = b.pure(Op::Le, &[two, n]);
        let fibonacci = when(b, recurses, 0.5, n, |b| {
            let (record, mut sum) = (b.pure(Op::FrameAddress, &[]), b.int(0));
            for step in [-1, -2] {
                let step = b.int(step);
                let (state, smaller) = (b.frame_state(0, &[own_entry, n, sum], None), b.add(n, step));
                let results = b.call(
                    CallKind::Native,
                    ANYTHING,
                    own_entry,
                    &[record, own_entry, smaller, two, two, two],
                    2,
                    Some(state),
                );
                sum = b.add(sum, results[0]);
            }
            sum
        });
        [fibonacci, n]
    }));
    assert_eq!(machine.run(&code, &[0, code.entry() as u64, 20]), Pair(6765, 20));
}

#[test]
fn a_callee_can_read_the_record_however_rare_the_call() {
    for (kind, probability) in [(CallKind::Runtime, 0.5), (CallKind::Runtime, 0.001), (CallKind::Cold, 0.5)] {
        let mut machine = Machine::new();
        machine.mock.leave_after.set(1);
        let context = address_of(&*machine.mock) as i64;
        let code = machine.install(&graph(|b, p| {
            let float = b.pure(Op::IntToFloat, &[p[2]]);
            let total = repeat(b, p[1], p[2], |b, i, total| {
                let is_chosen = b.pure(Op::Eq, &[i, p[3]]);
                let total = when(b, is_chosen, probability, total, |b| {
                    let state = b.frame_state(4, &[float, i, total], None);
                    let arguments = [b.int(context), b.pure(Op::FrameAddress, &[])];
                    let callee = b.int(address_of(inspect as *const ()) as i64);
                    let one = b.call(kind, ANYTHING, callee, &arguments, 1, Some(state))[0];
                    b.add(total, one)
                });
                b.add(total, i)
            });
            [total, b.pure(Op::FloatToBits, &[float])]
        }));
        assert_eq!(machine.run(&code, &[6, 5, 100, 3]), Pair(111, 100f64.to_bits()));
        let frames = vec![(4, vec![100f64.to_bits(), 3, 103])];
        assert_eq!(machine.stops(), [Stop { caller: 6, kind: SiteKind::Call, frames }]);
    }
}

#[test]
fn the_forwarder_gets_all_six_arguments() {
    for probability in [0.5, 0.001] {
        let mut machine = Machine::new();
        let forwarder = machine.stubs.forwarder() as i64;
        let code = machine.install(&graph(|b, p| {
            let calls = b.lt(p[0], p[1]);
            let result = when(b, calls, probability, p[0], |b| {
                let callee = b.int(forwarder);
                let results = b.call(CallKind::Native, ANYTHING, callee, &p, 2, None);
                b.sub(results[0], results[1])
            });
            [result, p[5]]
        }));
        assert_eq!(machine.run(&code, &[1, 2, 3, 4, 5, 6]), Pair(123_455, 6));
    }
}

#[test]
fn tail_calls_take_no_stack() {
    let mut machine = Machine::new();
    let code = machine.install(&graph(|b, p| {
        let (again, done, zero, one) = (b.block(&[]), b.block(&[]), b.int(0), b.int(1));
        let more = b.lt(zero, p[2]);
        b.branch(more, 0.9, again, done);
        b.switch_to(again);
        let (rest, sum) = (b.sub(p[2], one), b.add(p[3], p[2]));
        b.tail_call(p[1], [p[0], p[1], rest, sum, p[5], p[4]]);
        b.switch_to(done);
        [p[3], p[4]]
    }));
    assert_eq!(machine.run(&code, &[0, code.entry() as u64, 1_000_001, 0, 4, 5]), Pair(500_001_500_001, 5));
}

#[test]
fn a_pure_call_takes_and_returns_floats() {
    extern "C" fn difference(a: f64, b: f64) -> f64 {
        a - b
    }
    let mut machine = Machine::new();
    let code = machine.install(&graph(|b, p| {
        let arguments = [p[1], p[2]].map(|int| b.pure(Op::IntToFloat, &[int]));
        let result = b.pure_call(address_of(difference as *const ()) as u64, &arguments);
        [result, arguments[1]].map(|float| b.pure(Op::FloatToInt, &[float]))
    }));
    assert_eq!(machine.run(&code, &[0, 50, 8]), Pair(42, 8));
}
