//! Guards, deopts and safepoints leave records that describe their states.

use moontide_ir::{Groups, Op, Width};

use super::*;

#[test]
fn each_guard_reports_its_own_state() {
    let mut machine = Machine::new();
    let code = machine.install(&graph(|b, p| {
        let (seven, half, undefined) = (b.int(7), b.float(0.5), b.undef(Type::I64));
        let parent = b.frame_state(100, &[p[2], seven, half, undefined, p[0]], None);
        let mut product = p[3];
        for reason in 0..5 {
            let (limit, before) = (b.int(reason.into()), product);
            product = b.mul(product, p[2]);
            let (float, deferred) = (b.pure(Op::IntToFloat, &[product]), b.add(p[4], limit));
            let state = b.frame_state(reason, &[before, float, deferred, before], Some(parent));
            let passes = b.pure(Op::Ne, &[p[1], limit]);
            b.guard(passes, reason, state);
        }
        [product, p[0]]
    }));
    for reason in 0..5 {
        assert_eq!(machine.run(&code, &[0xca11, reason.into(), 2, 3, 40]), EXITED);
        let before = 3 << reason;
        let inner = vec![before, (2.0 * before as f64).to_bits(), 40 + u64::from(reason), before];
        let frames = vec![(100, vec![2, 7, 0.5f64.to_bits(), 0, 0xca11]), (reason, inner)];
        assert_eq!(machine.stops(), [Stop { caller: 0xca11, kind: SiteKind::Exit { reason }, frames }]);
    }
    assert_eq!(machine.run(&code, &[0xca11, 9, 2, 3]), Pair(96, 0xca11));
}

#[test]
fn guards_on_one_state_keep_their_reasons() {
    let mut machine = Machine::new();
    let code = machine.install(&graph(|b, p| {
        let state = b.frame_state(0, &[p[1]], None);
        for (reason, other) in [(1, p[2]), (1, p[3]), (2, p[4])] {
            let differs = b.pure(Op::Ne, &[p[1], other]);
            b.guard(differs, reason, state);
        }
        [p[1]; 2]
    }));
    assert_eq!(machine.mock.sites.borrow().sites().len(), 2);
    for (value, reason) in [(2, 1), (3, 1), (4, 2)] {
        machine.run(&code, &[0, value, 2, 3, 4]);
        assert_eq!(
            machine.stops(),
            [Stop { caller: 0, kind: SiteKind::Exit { reason }, frames: vec![(0, vec![value])] }]
        );
    }
}

#[test]
fn a_deopt_in_a_loop_sees_invariant_and_current_values() {
    let mut machine = Machine::new();
    let code = machine.install(&graph(|b, p| {
        let invariant = b.mul(p[2], p[3]);
        let total = repeat(b, p[1], p[2], |b, i, total| {
            let (leave, stay, reached) = (b.block(&[]), b.block(&[]), b.pure(Op::Eq, &[i, p[4]]));
            b.branch(reached, 0.0, leave, stay);
            b.switch_to(leave);
            let state = b.frame_state(3, &[invariant, i, total], None);
            b.deopt(9, state);
            b.switch_to(stay);
            b.add(total, i)
        });
        [total; 2]
    }));
    assert_eq!(machine.run(&code, &[8, 10, 6, 7, 4]), EXITED);
    assert_eq!(
        machine.stops(),
        [Stop { caller: 8, kind: SiteKind::Exit { reason: 9 }, frames: vec![(3, vec![42, 4, 12])] }]
    );
    assert_eq!(machine.run(&code, &[8, 10, 6, 7, 99]), Pair(51, 51));
}

#[test]
fn a_safepoint_polls_only_on_request_and_can_leave() {
    let mut machine = Machine::new();
    let code = machine.install(&graph(|b, p| {
        let (start, step) = (b.float(0.25), b.pure(Op::IntToFloat, &[p[2]]));
        let total = repeat(b, p[1], start, |b, i, total| {
            let state = b.frame_state(1, &[i, total], None);
            b.safepoint(Groups::NONE, state);
            b.pure(Op::FAdd, &[total, step])
        });
        [b.pure(Op::FloatToBits, &[total]), p[2]]
    }));
    let finished = Pair(6.25f64.to_bits(), 2);
    let stop = |i: u64| Stop {
        caller: 5,
        kind: SiteKind::Safepoint,
        frames: vec![(1, vec![i, (0.25 + 2.0 * i as f64).to_bits()])],
    };
    assert_eq!(machine.run(&code, &[5, 3, 2]), finished);
    assert_eq!(machine.stops(), []);

    machine.mock.poll_flag.set(1);
    assert_eq!(machine.run(&code, &[5, 3, 2]), finished);
    assert_eq!(machine.stops(), [stop(0), stop(1), stop(2)]);

    machine.mock.leave_after.set(2);
    assert_eq!(machine.run(&code, &[5, 3, 2]), EXITED);
    assert_eq!(machine.stops(), [stop(0), stop(1), stop(1)]);
}

#[test]
fn an_exit_after_the_step_of_a_counter_sees_its_old_value() {
    let mut machine = Machine::new();
    let text = "graph
        b0:
          jump b1
        b1: loop b0, b2
          i = phi.i64 p1, next
          next = add i, 3
          allowed = ne next, p2
          state = state i, next
          guard allowed, state
          more = lt next, 20
          branch more, b2, b3
        b2:
          jump b1
        b3:
          later = add i, 100
          return later, i";
    let code = machine.install(&moontide_ir::parse(text).unwrap());
    assert_eq!(machine.run(&code, &[0, 1, 10]), EXITED);
    assert_eq!(machine.stops()[0].frames, [(0, vec![7, 10])]);
    assert_eq!(machine.run(&code, &[0, 1, 11]), Pair(119, 19));
}

#[test]
fn virtual_objects_may_form_cycles() {
    let mut g = Graph::new();
    let value = g.add(Op::Param(1), &[]);
    let [first, second] =
        [(40, 0), (17, 8)].map(|(object, offset)| g.add(Op::VirtualRef { object, offset }, &[]));
    let objects = [(17, 16, vec![first]), (40, 24, vec![second, value])].map(|(object, size, values)| {
        let field =
            |(i, value)| g.add(Op::VirtualField { offset: 8 * i as i32, width: Width::I64 }, &[value]);
        let fields: Vec<_> = values.into_iter().enumerate().map(field).collect();
        g.add(Op::VirtualObject { object, size }, &fields)
    });
    let frame = g.add(Op::FrameState { site: 2 }, &[first]);
    let state = g.add(Op::VirtualState, &[frame, objects[0], objects[1]]);
    g.add(Op::Deopt { reason: 0 }, &[Graph::START, state]);

    let mut machine = Machine::new();
    let code = machine.install(&g);
    machine.run(&code, &[0, 77]);
    // The mock shows a reference as `index << 32 | offset`, and an object as a frame.
    assert_eq!(machine.stops()[0].frames, [(2, vec![1 << 32]), (16, vec![1 << 32]), (24, vec![8, 77])]);
}
