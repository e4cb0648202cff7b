//! The ranking and the verdicts, on logs with fixed times.

use moontide::jit::{Event, FunctionName, Position, Reason, Subject};

use super::*;

fn position(line: u32) -> Position {
    Position { source: "s.lua".into(), line, function: 0, pc: line }
}

fn compiled(number: u32, milliseconds: u64) -> Event {
    let function = FunctionName { source: "s.lua".into(), line: 1, variable: None };
    Event::Compiled(Box::new(Compilation {
        number,
        subject: Subject { position: position(1), function, is_loop: false, is_after_yield: false },
        duration: Duration::from_millis(milliseconds),
        code_size: 0,
        report: Default::default(),
        origins: Vec::new(),
        forms: None,
    }))
}

fn exit(number: u32, line: u32, reason: Reason, count: u64) -> Event {
    Event::Deoptimized { number, position: position(line), reason, cause: "cause".into(), count }
}

fn report(events: Vec<Event>, seconds: u64) -> String {
    let log = events.into_iter().map(|event| (Duration::ZERO, event)).collect();
    let stats = Stats { compilations: 1, ..Stats::default() };
    render(&stats, &log, Duration::from_secs(seconds), Detail::Brief)
}

#[test]
fn findings_are_ranked_by_time_and_advised_only_if_they_matter() {
    let events = vec![
        compiled(1, 1),
        exit(1, 2, Reason::ArrayKind, 1),
        exit(1, 3, Reason::Target, 3),
        compiled(2, 80),
        exit(2, 4, Reason::Entry, 90_000),
        exit(2, 5, Reason::Type, 2_000),
    ];
    let expected = "
Worth changing, by the estimated time lost:
  60.0 ms  s.lua:3: cause; recompiled once
           Let this call always reach the same function.
  20.0 ms  s.lua:2: cause; recompiled once
           Give all the elements of the array one type.

The others are part of warming up, or cost little:
  90.0 ms  s.lua:4: cause; fell back 90000 times
   2.0 ms  s.lua:5: cause; fell back 2000 times
";
    let (short_run, long_run) = (report(events.clone(), 1), report(events, 100));
    assert!(short_run.contains(expected), "{short_run}");
    assert!(long_run.contains("Nothing needs to change.") && !long_run.contains("Worth"), "{long_run}");
}
