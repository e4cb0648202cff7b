//! Local rewrites.

use expect_test::expect;
use moontide_ir::{Graph, NodeId, Op, Type, fold};

use crate::support::{check, check_unchanged};

const EDGES: [i64; 12] = [0, 1, -1, 2, 3, 7, -8, 63, 64, 1 << 40, i64::MAX, i64::MIN];

fn value(graph: &Graph, node: NodeId, params: [u64; 2]) -> Option<u64> {
    let input = |index: usize| value(graph, graph.input(node, index), params);
    match graph.op(node) {
        Op::Param(index) => Some(params[usize::from(index)]),
        Op::Select => input(if input(0)? == 1 { 1 } else { 2 }),
        op if op.is_constant() => graph.constant_bits(node),
        op => fold(op, input(0)?, input(graph.inputs(node).len() - 1)?),
    }
}

/// Rules look two levels deep, so this tries every pair of integer operations on awkward operands.
#[test]
fn integer_rules_keep_the_value() {
    let binary = |result| {
        let wanted = Some((&[Type::I64; 2][..], result));
        Op::ARITHMETIC.iter().copied().filter(move |op| op.signature() == wanted)
    };
    for (inner, outer) in
        binary(Type::I64).flat_map(|a| binary(Type::I64).chain(binary(Type::Bool)).map(move |b| (a, b)))
    {
        let mut graph = Graph::new();
        let mut leaves = EDGES.map(|edge| graph.int(edge)).to_vec();
        let [x, y] = [0, 1].map(|index| graph.intern(Op::Param(index), &[]));
        leaves.extend([x, y]);
        for (&a, &b) in leaves.iter().flat_map(|a| leaves.iter().map(move |b| (a, b))) {
            for shape in 0..4 {
                let arrange = |p, q, swap: bool| if swap { [q, p] } else { [p, q] };
                let [plain, simple] = [Graph::add, Graph::make].map(|build| {
                    let first = build(&mut graph, inner, &arrange(x, a, shape & 1 != 0));
                    build(&mut graph, outer, &arrange(first, b, shape & 2 != 0))
                });
                for params in
                    [[5, -3], [i64::MIN, 70], [-9, i64::MAX]].map(|pair| pair.map(|n: i64| n as u64))
                {
                    let expected = value(&graph, plain, params);
                    assert!(
                        expected.is_none() || value(&graph, simple, params) == expected,
                        "{inner:?} {outer:?} {a:?} {b:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn truthiness_of_a_boolean_is_its_condition() {
    check(
        &[],
        "graph
         b0:
           less = lt p1, p2
           tag = select less, 2, 1
           truthy = lt_u 1, tag
           falsy = not truthy
           s = state
           guard falsy, s
           return 0, 0",
        expect![[r#"
            graph
            b0:
              v1 = le p2, p1
              s2 = state
              guard v1, s2
              return 0, 0
        "#]],
    );
}

#[test]
fn only_exact_float_rules_apply() {
    check(
        &[],
        "graph
         b0:
           x = bits_to_float p1
           quarter = fdiv x, 4.0
           third = fdiv quarter, 3.0
           same = fadd third, 0.0
           bits = float_to_bits same
           store.i64 1:0[p2 + 0], bits
           return 0, 0",
        expect![[r#"
            graph
            b0:
              v1 = bits_to_float p1
              v2 = fmul v1, 0.25
              v3 = fdiv v2, 3.0
              v4 = fadd v3, 0.0
              m5 = store.f64 m0, 1:0[p2 + 0], v4
              return 0, 0
        "#]],
    );
}

#[test]
fn constants_fold_into_the_offsets_of_elements_but_not_of_fields() {
    check(
        &[],
        "graph
         b0:
           base = add p1, 48
           index = sub p2, 1
           element = load.i64 1:0[base + index*8 + 0]
           field = load.i64 2:0[base + 8]
           return element, field",
        expect![[r#"
            graph
            b0:
              v1 = load.i64 m0, 1:0[p1 + p2*8 + 40]
              v2 = add p1, 48
              v3 = load.i64 m0, 2:0[v2 + 8]
              return v1, v3
        "#]],
    );
}

#[test]
fn a_load_stays_pinned_where_its_guard_was() {
    check(
        &[],
        "graph
         b0:
           s = state
           unrelated = eq p1, 3
           guard unrelated, s
           g = guard true, s
           x = load.i64 1:0[p2 + 0], g
           return x, 0",
        expect![[r#"
            graph
            b0:
              v1 = eq p1, 3
              s2 = state
              guard v1, s2
              c3 = anchor
              v4 = load.i64 m0, 1:0[p2 + 0], c3
              return v4, 0
        "#]],
    );
}

#[test]
fn a_guard_that_always_fails_ends_its_path() {
    check(
        &[],
        "graph
         b0:
           s = state p1
           c = eq p1, 3
           branch c, b1, b2
         b1:
           guard false, s reason=4
           store.i64 1:0[p2 + 0], 1
           jump b3
         b2:
           jump b3
         b3: merge b1, b2
           x = phi.i64 1, 2
           return x, 0",
        expect![[r#"
            graph
            b0:
              v1 = eq p1, 3
              branch v1, b1, b2
            b1:
              s2 = state p1
              deopt s2 reason=4
            b2:
              return 2, 0
        "#]],
    );
}

#[test]
fn a_web_of_phis_with_one_source_folds_and_takes_its_diamond_along() {
    check(
        &[],
        "graph
         b0:
           jump b1
         b1: loop b0, b4
           tag = phi.i64 3, joined
           i = phi.i64 0, next
           next = add i, 1
           s = state tag, i
           safepoint s
           c = lt i, p1
           branch c, b2, b3
         b2:
           jump b4
         b3:
           jump b4
         b4: merge b2, b3
           joined = phi.i64 tag, 3
           jump b1",
        expect![[r#"
            graph
            b0:
              jump b1
            b1: loop b0, b1
              v1 = phi.i64 0, v5
              m2 = phi.mem m0, m4
              s3 = state 3, v1
              m4 = safepoint m2, s3
              v5 = add v1, 1
              jump b1
        "#]],
    );
}

#[test]
fn a_graph_without_loops_has_no_exits_to_eliminate() {
    check_unchanged(&["eliminate-exits"], "graph\nb0:\nreturn p1, p2");
}
