//! The builder, and the canonical form in which it leaves loops.

use expect_test::expect;
use moontide_ir::{Alias, Builder, Groups, LoopInfo, Type, Width, verify};

use crate::support::check;

const FIELD: Alias = Alias { group: 1, id: 0 };

#[test]
fn nested_loops_get_one_latch_and_markers_on_every_exit() {
    let mut b = Builder::new();
    let (object, limit, zero, one) = (b.param(1), b.param(2), b.int(0), b.int(1));
    let outer = b.loop_header(&[Type::I64], LoopInfo { id: 1, ..LoopInfo::default() });
    let inner = b.loop_header(&[Type::I64], LoopInfo { id: 2, ..LoopInfo::default() });
    let [body, even, odd, stay, next, quit, end] = [(); 7].map(|()| b.block(&[]));
    let done = b.block(&[Type::I64]);
    b.jump(outer, &[zero]);

    b.switch_to(outer);
    let i = b.params(outer)[0];
    let state = b.frame_state(1, &[i], None);
    b.loop_state(state);
    let more = b.lt(i, limit);
    b.branch(more, 0.9, body, end);
    b.switch_to(body);
    b.jump(inner, &[i]);

    b.switch_to(inner);
    let j = b.params(inner)[0];
    let (step, found) = (b.add(j, one), b.eq(j, object));
    b.branch(found, 0.01, quit, stay);
    b.switch_to(stay);
    let small = b.lt(j, limit);
    b.branch(small, 0.9, even, odd);
    b.switch_to(even);
    b.store(FIELD, Width::I64, 8, object, None, j);
    b.jump(inner, &[step]);
    b.switch_to(odd);
    let (again, negative) = (b.block(&[]), b.lt(j, zero));
    b.branch(negative, 0.5, again, next);
    b.switch_to(again);
    b.jump(inner, &[zero]);
    b.switch_to(next);
    b.safepoint(Groups::NONE, state);
    b.jump(outer, &[step]);

    b.switch_to(quit);
    let product = b.mul(i, j);
    b.jump(done, &[product]);
    b.switch_to(end);
    b.jump(done, &[i]);
    b.switch_to(done);
    let (result, field) = (b.params(done)[0], b.load(FIELD, Width::I64, 8, object, None, &[]));
    b.ret(result, field);

    let graph = b.finish();
    verify(&graph).unwrap();
    expect![[r#"
        graph with exit markers
        b0:
          jump b1
        b1: loop b0, b10 id=1
          v1 = phi.i64 0, v24
          m2 = phi.mem m0, m25
          s3 = state v1 site=1
          loop_state s3
          v4 = lt v1, p2
          branch v4, b2, b11 p=0.9
        b2:
          jump b3
        b3: loop b2, b9 id=2
          v5 = phi.i64 v1, v21
          m6 = phi.mem m2, m20
          v7 = eq p1, v5
          branch v7, b4, b5 p=0.01
        b4:
          c8 = loop_exit b3
          m9 = exit_effect c8, m6
          v10 = exit_value c8, v5
          c11 = loop_exit b1
          m12 = exit_effect c11, m9
          v13 = exit_value c11, v1
          v14 = exit_value c11, v10
          v15 = mul v13, v14
          jump b12
        b5:
          v16 = lt v5, p2
          v17 = add v5, 1
          branch v16, b6, b7 p=0.9
        b6:
          m18 = store.i64 m6, 1:0[p1 + 8], v5
          jump b9
        b7:
          v19 = lt v5, 0
          branch v19, b8, b10
        b8:
          jump b9
        b9: merge b6, b8
          m20 = phi.mem m18, m6
          v21 = phi.i64 v17, 0
          jump b3
        b10:
          c22 = loop_exit b3
          m23 = exit_effect c22, m6
          v24 = exit_value c22, v17
          m25 = safepoint m23, s3
          jump b1
        b11:
          c26 = loop_exit b1
          m27 = exit_effect c26, m2
          v28 = exit_value c26, v1
          jump b12
        b12: merge b4, b11
          m29 = phi.mem m12, m27
          v30 = phi.i64 v15, v28
          v31 = load.i64 m29, 1:0[p1 + 8]
          return v30, v31
    "#]]
    .assert_eq(&graph.to_string());
}

#[test]
fn constant_branches_and_loops_without_back_edges_go_away() {
    let mut b = Builder::new();
    let (x, yes) = (b.param(1), b.bool(true));
    let header = b.loop_header(&[Type::I64], LoopInfo::default());
    let (leave, again) = (b.block(&[]), b.block(&[]));
    b.jump(header, &[x]);
    b.switch_to(header);
    let i = b.params(header)[0];
    b.branch(yes, 0.5, leave, again);
    b.switch_to(again);
    let square = b.mul(i, i);
    b.jump(header, &[square]);
    b.switch_to(leave);
    b.ret(i, i);
    expect![[r#"
        graph with exit markers
        b0:
          return p1, p1
    "#]]
    .assert_eq(&b.finish().to_string());
}

#[test]
fn a_state_and_a_dependency_leave_a_loop_by_two_exits() {
    check(
        &[],
        "graph with exit markers
         b0:
           jump b1
         b1: loop b0, b3
           i = phi.i64 0, next
           next = add i, 1
           s = state i
           ok = ne i, p3
           g = guard ok, s
           a = eq i, p1
           branch a, b4, b2
         b2:
           b = eq i, p2
           branch b, b5, b3
         b3:
           jump b1
         b4:
           store.i64 1:0[p1 + 0], 1
           jump b6
         b5:
           jump b6
         b6: merge b4, b5
           x = load.i64 2:0[p2 + 0], g
           c = eq x, 0
           guard c, s
           return 0, 0",
        expect![[r#"
            graph with exit markers
            b0:
              jump b1
            b1: loop b0, b6
              v1 = phi.i64 0, v10
              v2 = ne v1, p3
              s3 = state v1
              guard v2, s3
              v4 = eq v1, p1
              branch v4, b2, b3
            b2:
              c5 = loop_exit b1
              m6 = exit_effect c5, m0
              v7 = exit_value c5, v1
              m8 = store.i64 m6, 1:0[p1 + 0], 1
              jump b5
            b3:
              v9 = eq v1, p2
              v10 = add v1, 1
              branch v9, b4, b6
            b4:
              c11 = loop_exit b1
              m12 = exit_effect c11, m0
              v13 = exit_value c11, v1
              jump b5
            b5: merge b2, b4
              m14 = phi.mem m8, m12
              v15 = phi.i64 v7, v13
              v16 = load.i64 m14, 2:0[p2 + 0], b5
              v17 = eq v16, 0
              s18 = state v15
              guard v17, s18
              return 0, 0
            b6:
              jump b1
        "#]],
    );
}
