//! Loops in text form that the tests of several passes start from.

/// `for i = p1, p2 do <body> end`, without a test for zero trips. The body may use `s`, and defines `x` to be summed.
pub(crate) fn counted_loop(attributes: &str, body: &str) -> String {
    format!(
        "graph with exit markers
        b0:
          jump b1
        b1: loop b0, latch id=7 {attributes}
          i = phi.i64 p1, next
          sum = phi.i64 0, total
          s = state i, sum site=1
          loop_state s
          {body}
          total = add sum, x
          more = lt i, p2
          branch more, latch, done p=0.9
        latch:
          next = add i, 1
          again = state next, total site=1
          safepoint again
          jump b1
        done:
          return total, 0"
    )
}

/// A body for [`counted_loop`] that reads `p3[i]` behind a range check.
pub(crate) const ELEMENT: &str = "length = load.u32 1:0[p3 + 0]
    inside = lt_u i, length
    g = guard inside, s reason=2
    x = load.i64 2:0[p3 + i*8 + 8], g";

/// `while i < p2 do p3[i] = i; i = i + 1 end`, with a null check and a range check.
pub(crate) const WHILE_LOOP: &str = "graph with exit markers
    b0:
      jump b1
    b1: loop b0, b2 id=7
      i = phi.i64 p1, next
      s = state i site=1
      loop_state s
      more = lt i, p2
      branch more, b2, b3 p=0.9
    b2:
      exists = ne p3, 0
      g = guard exists, s reason=2
      length = load.u32 1:0[p3 + 0], g
      inside = lt_u i, length
      guard inside, s reason=3
      store.i64 2:0[p3 + i*8 + 8], i
      next = add i, 1
      jump b1
    b3:
      return i, 0";

/// A loop whose counter `i` starts at one, and which repeats while `test` holds. The test may use `next`.
pub(crate) fn counter_from_one(test: &str, body: &str) -> String {
    format!(
        "graph
         b0:
           s = state
           jump b1
         b1: loop b0, b2
           i = phi.i64 1, next
           {body}
           next = add i, 1
           more = {test}
           branch more, b2, b3
         b2:
           jump b1
         b3:
           return i, 0"
    )
}
