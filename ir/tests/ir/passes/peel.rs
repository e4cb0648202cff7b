//! `peel`.

use expect_test::expect;
use moontide_ir::Op;

use crate::loops::{ELEMENT, counted_loop};
use crate::support::{check, check_unchanged, run};

#[test]
fn peeling_gives_a_variable_one_type() {
    let text = "graph with exit markers
        b0:
          jump b1
        b1: loop b0, b2
          i = phi.i64 0, next
          tag = phi.i64 3, 4
          bits = phi.i64 0, sum_bits
          is_integer = eq tag, 3
          converted = int_to_float bits
          float = bits_to_float bits
          old = select is_integer, converted, float
          sum = fadd old, 0.5
          sum_bits = float_to_bits sum
          more = lt i, p1
          branch more, b2, b3 p=0.9
        b2:
          next = add i, 1
          jump b1
        b3:
          return sum_bits, 0";
    check(
        &["peel", "eliminate-exits"],
        text,
        expect![[r#"
            graph
            b0:
              v1 = lt 0, p1
              branch v1, b1, b5 p=0.9
            b1:
              jump b2
            b2: loop b1, b3 marks=1
              v2 = phi.i64 1, v8
              v3 = phi.i64 0x3fe0000000000000, v6
              v4 = bits_to_float v3
              v5 = fadd v4, 0.5
              v6 = float_to_bits v5
              v7 = lt v2, p1
              v8 = add v2, 1
              branch v7, b3, b4 p=0.9
            b3:
              jump b2
            b4:
              jump b6
            b5:
              jump b6
            b6: merge b4, b5
              v9 = phi.i64 v6, 0x3fe0000000000000
              return v9, 0
        "#]],
    );
}

/// Two back edges, a `break`, an exit from both loops, and a value that only a frame state uses outside.
#[test]
fn peeling_joins_every_exit_with_its_copy() {
    let text = "graph with exit markers
        b0:
          flag = lt p3, 4
          jump outer
        outer: loop b0, again
          j = phi.i64 0, j2
          jump inner
        inner: loop outer, latch
          i = phi.i64 j, next
          first = phi.bool flag, false
          square = mul i, i
          branch first, skip, b1
        skip:
          one = add i, 1
          jump latch
        b1:
          out = eq i, p1
          branch out, failed, b2 p=0.1
        failed:
          s = state square site=1
          deopt s reason=1
        b2:
          more = lt i, p2
          branch more, b3, broke p=0.9
        b3:
          two = add i, 2
          jump latch
        latch: merge skip, b3
          next = phi.i64 one, two
          jump inner
        broke:
          j2 = add j, 1
          repeat = lt j2, 3
          branch repeat, again, done p=0.7
        again:
          jump outer
        done:
          return i, 0";
    check(
        &["peel"],
        text,
        expect![[r#"
            graph with exit markers
            b0:
              v1 = lt p3, 4
              jump b1
            b1: loop b0, b16
              v2 = phi.i64 0, v4
              m3 = phi.mem m0, m29
              v4 = add v2, 1
              branch v1, b2, b3
            b2:
              jump b7
            b3:
              v5 = eq v2, p1
              branch v5, b4, b5 p=0.1
            b4:
              c6 = loop_exit b1
              m7 = exit_effect c6, m3
              v8 = exit_value c6, v2
              jump b10
            b5:
              v9 = lt v2, p2
              branch v9, b6, b14 p=0.9
            b6:
              v10 = add v2, 2
              jump b7
            b7: merge b2, b6
              v11 = phi.i64 v4, v10
              jump b8
            b8: loop b7, b12 marks=1
              v12 = phi.i64 v11, v25
              v13 = eq v12, p1
              branch v13, b9, b11 p=0.1
            b9:
              c14 = loop_exit b8
              m15 = exit_effect c14, m3
              v16 = exit_value c14, v12
              c17 = loop_exit b1
              m18 = exit_effect c17, m15
              v19 = exit_value c17, v16
              jump b10
            b10: merge b9, b4
              m20 = phi.mem m18, m7
              v21 = phi.i64 v19, v8
              v22 = mul v21, v21
              s23 = state v22 site=1
              deopt s23 reason=1
            b11:
              v24 = lt v12, p2
              v25 = add v12, 2
              branch v24, b12, b13 p=0.9
            b12:
              jump b8
            b13:
              c26 = loop_exit b8
              m27 = exit_effect c26, m3
              v28 = exit_value c26, v12
              jump b15
            b14:
              jump b15
            b15: merge b13, b14
              m29 = phi.mem m27, m3
              v30 = phi.i64 v28, v2
              v31 = lt v4, 3
              branch v31, b16, b17 p=0.7
            b16:
              jump b1
            b17:
              c32 = loop_exit b1
              m33 = exit_effect c32, m29
              v34 = exit_value c32, v30
              return v34, 0
        "#]],
    );
}

#[test]
fn an_invariant_check_is_peeled_only_if_it_was_not_predicated() {
    let body = "fine = ne p4, 0\nguard fine, s reason=2\nx = mul i, i";
    let guards = |passes: &[&str], policy| {
        run(passes, &counted_loop(policy, body)).nodes_where(|op| matches!(op, Op::Guard { .. })).len()
    };
    assert_eq!(guards(&["predicate", "peel"], "policy=plain"), 2);
    assert_eq!(guards(&["predicate", "peel"], ""), 1);
}

#[test]
fn a_loop_that_gains_nothing_is_not_peeled() {
    check_unchanged(&["peel"], &counted_loop("", ELEMENT));
}

#[test]
fn a_loop_is_peeled_once_and_only_within_the_budget() {
    let body = |guards: usize| {
        let guard = |n| format!("c{n} = ne p4, {n}\nguard c{n}, s reason=2\n");
        counted_loop("", &((0..guards).map(guard).collect::<String>() + "x = mul i, i"))
    };
    assert_eq!(run(&["peel", "peel"], &body(1)).to_string(), run(&["peel"], &body(1)).to_string());
    check_unchanged(&["peel"], &body(200));
}
