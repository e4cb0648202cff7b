//! Global code motion. The text form is in scheduled order, so it shows where each node went.

use expect_test::expect;
use moontide_ir::{Op, Schedule};

use crate::support::{check, graph};

const LOOP: &str = "graph
    b0:
      jump b1
    b1: loop b0, b4
      i = phi.i64 0, next
      invariant = mul p1, p2
      rare = mul p2, p3
      after = mul i, i
      next = add i, invariant
      odd = eq i, 77
      branch odd, b2, b3 p=0.0001
    b2:
      store.i64 1:0[p1 + 0], rare
      jump b5
    b3:
      jump b5
    b5: merge b2, b3
      more = lt next, p3
      branch more, b4, b6 p=0.9
    b4:
      jump b1
    b6:
      return after, 0";

#[test]
fn nodes_go_to_the_least_frequent_block() {
    check(
        &[],
        LOOP,
        expect![[r#"
        graph
        b0:
          v1 = mul p1, p2
          jump b1
        b1: loop b0, b5
          v2 = phi.i64 0, v8
          m3 = phi.mem m0, m7
          v4 = eq v2, 77
          branch v4, b2, b3 p=0.0001
        b2:
          v5 = mul p2, p3
          m6 = store.i64 m3, 1:0[p1 + 0], v5
          jump b4
        b3:
          jump b4
        b4: merge b2, b3
          m7 = phi.mem m6, m3
          v8 = add v2, v1
          v9 = lt v8, p3
          branch v9, b5, b6 p=0.9
        b5:
          jump b1
        b6:
          v10 = mul v2, v2
          return v10, 0
    "#]],
    );
}

#[test]
fn frequencies_follow_the_probabilities() {
    let cfg = Schedule::new(&graph(LOOP)).cfg;
    let blocks: Vec<_> =
        cfg.blocks().map(|block| (cfg[block].frequency.round() as u32, cfg[block].cold)).collect();
    assert_eq!(
        blocks,
        [(1, false), (10, false), (0, true), (10, false), (10, false), (9, false), (1, false)]
    );
}

#[test]
fn a_load_sinks_past_other_stores_but_not_past_its_own_or_a_collection() {
    check(
        &[],
        "graph
         b0:
           overwritten = load.i64 1:0[p1 + 0]
           same_class = load.i64 1:0[p1 + 8]
           c = eq p2, 0
           branch c, b1, b2
         b1:
           store.i64 1:0[p3 + 0], 1
           jump b3
         b2:
           jump b3
         b3: merge b1, b2
           other = load.i64 2:0[p1 + 0]
           store.i64 3:0[p3 + 0], 1
           s = state
           safepoint s
           sum = add overwritten, same_class
           return sum, other",
        expect![[r#"
            graph
            b0:
              v1 = eq p2, 0
              s2 = state
              v3 = load.i64 m0, 1:0[p1 + 0]
              v4 = load.i64 m0, 1:0[p1 + 8]
              branch v1, b1, b2
            b1:
              m5 = store.i64 m0, 1:0[p3 + 0], 1
              jump b3
            b2:
              jump b3
            b3: merge b1, b2
              m6 = phi.mem m5, m0
              m7 = store.i64 m6, 3:0[p3 + 0], 1
              v8 = load.i64 m6, 2:0[p1 + 0]
              m9 = safepoint m7, s2
              v10 = add v3, v4
              return v10, v8
        "#]],
    );
}

#[test]
fn cheap_values_that_only_states_need_are_deferred() {
    let graph = graph(
        "graph
         b0:
           cheap = add p1, 1
           two_inputs = mul p1, p2
           s = state cheap, two_inputs
           deopt s",
    );
    let schedule = Schedule::new(&graph);
    let deferred: Vec<Op> = graph.nodes().filter(|&n| schedule.is_deferred(n)).map(|n| graph.op(n)).collect();
    assert_eq!(deferred, [Op::Add]);
}
