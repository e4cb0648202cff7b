//! The text form and the verifier.

use moontide_ir::parse;

use crate::support::graph;

#[test]
fn every_kind_of_line_prints_as_it_was_written() {
    let text = "graph with exit markers
b0:
  v1 = alloc size=32
  m2 = store.u8 m0, 0:1[v1 + 0], 7
  jump b1
b1: loop b0, b2 id=3 trips=10 policy=version
  v3 = phi.f64 -0.0, v12
  m4 = phi.mem m2, m10
  s5 = state v3, undef.i64 site=2
  loop_state s5
  v6 = flt v3, inf
  c7 = guard v6, s5 reason=0x80000003
  v8 = load.f64 m4, 2:0[p1 + p2*8 + -8], c7
  m9 = call.runtime m4, 0x123456789ab, frame, s5 results=1 reads=0x6 writes=0x2
  m10 = safepoint m9, s5
  v11 = flt v8, nan.0x7ff8000000000000
  branch v11, b2, b3 p=0.9
b2:
  v12 = pure_call v3, 1.5 address=0x40
  jump b1
b3:
  c13 = loop_exit b1
  m14 = exit_effect c13, m10
  barrier v1, 5, p3, true
  s15 = state &1.16 site=4
  s16 = field.i64 &1.0 offset=8
  s17 = object s16 id=1 size=24
  s18 = virtual_state s15, s17
  deopt s18 reason=1
";
    assert_eq!(graph(text).to_string(), text);
    assert_eq!(graph(&format!("{:#}", graph(text))).to_string(), text);
}

#[test]
fn bad_graphs_are_rejected_with_the_line() {
    let error =
        |body: &str| parse(&format!("graph\nb0:\n{}", body.replace('/', "\n"))).unwrap_err().to_string();
    assert_eq!(error("x = frob 1"), "line 3: unknown operation `frob`");
    assert_eq!(error("return x, 0"), "line 3: `x` is not defined");
    assert_eq!(error("return 1.0, 0"), "line 3: this node has the wrong number or types of inputs");
    assert_eq!(error("anchor"), "line 3: this node has the wrong successors");
    assert_eq!(
        error("x = load.i64 1:0[p1]"),
        "line 3: expected an address such as `1:0[base + index*8 + 16]`"
    );
    assert_eq!(
        error("x = add y, 1/y = add x, 1/return x, 0"),
        "line 4: this node is on a cycle without a phi"
    );
    assert_eq!(
        error("a = store.i64 m0, 1:0[p1 + 0], 1/b = store.i64 m0, 1:0[p1 + 0], 2/return 0, 0"),
        "line 4: this node breaks the memory chain"
    );
    assert_eq!(
        error("branch true, b1, b2/b1:/x = alloc size=8/return 0, 0/b2:/return x, 0"),
        "line 8: this node has an input that does not dominate it"
    );
    assert_eq!(
        error("s = state &1.0/deopt s"),
        "line 4: this node has a state that does not describe a virtual object"
    );
    assert_eq!(
        error("jump b1/b1: merge b0, b1/jump b1"),
        "line 4: this node is on a cycle that is no natural loop, or lacks its back edge"
    );
}

#[test]
fn a_value_must_leave_its_loop_through_a_marker() {
    let text = "graph with exit markers
        b0:
          jump b1
        b1: loop b0, b2
          i = phi.i64 0, next
          next = add i, 1
          more = lt next, p1
          branch more, b2, b3
        b2:
          jump b1
        b3:
          x = loop_exit b1
          m = exit_effect x, m0
          return i, 0";
    assert_eq!(
        parse(text).unwrap_err().to_string(),
        "line 14: this node uses a node from inside a loop without a marker"
    );
}

#[test]
fn the_example_in_the_manual_parses() {
    let manual = include_str!("../../../docs/ir.md");
    let example = manual.split("```text").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    assert!(graph(example).has_exit_markers);
}
