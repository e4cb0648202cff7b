//! Tests that optimizing a pattern keeps its meaning, and that matching can be stopped.

use moontide_bytecode::number::Generator;

use super::*;

type Found = Result<Option<(std::ops::Range<usize>, Vec<Capture>)>, PatternError>;

fn find(pattern: &Pattern, subject: &[u8], should_stop: &dyn Fn() -> bool) -> Found {
    let Some(whole) = pattern.find(subject, 0, None, should_stop)? else { return Ok(None) };
    let captures = (0..pattern.captures()).map(|index| pattern.capture(index));
    Ok(Some((whole, captures.collect::<Result<_, _>>()?)))
}

/// Backtracks everywhere and tries every start.
fn unoptimized(text: &[u8]) -> Pattern {
    let parse::Parsed { items, captures, unfinished, positions } = parse::parse(text, &|_| true);
    let start = Start::Skip(Run::new(ByteSet::EMPTY));
    let captures = (0..captures).map(|_| Default::default()).collect();
    Pattern { items, start, leading_run: None, captures, unfinished, positions, reservation: None }
}

#[test]
fn optimizing_changes_no_result() {
    let pieces: Vec<_> =
        "a b ab c . %a [ab] [^a] * * + + - - ? ( ) () $ %1 %f[a] %f[^b] %bab [".split(' ').collect();
    let mut generator = Generator::new(1, 2);
    let mut below = |end: usize| generator.up_to(end as u64 - 1) as usize;
    let mut matches = 0;
    for _ in 0..30_000 {
        let text: String = (0..below(8)).map(|_| pieces[below(pieces.len())]).collect();
        let subject: Vec<u8> = (0..below(9)).map(|_| b"aabc-"[below(5)]).collect();
        let expected = find(&unoptimized(text.as_bytes()), &subject, &|| false);
        let found = find(&Pattern::new(text.as_bytes(), Caret::Anchors, &|_| true), &subject, &|| false);
        assert_eq!(found, expected, "{text} on {}", subject.escape_ascii());
        matches += usize::from(matches!(found, Ok(Some(_))));
    }
    assert!(matches > 5000);
}

#[test]
fn a_fault_is_reported_only_when_reached() {
    let pattern = Pattern::new(b"ab[", Caret::Anchors, &|_| true);
    assert_eq!(find(&pattern, b"ac", &|| false), Ok(None));
    assert_eq!(find(&pattern, b"ab", &|| false), Err(PatternError::MissingBracket));
}

#[test]
fn a_runaway_match_can_be_stopped() {
    let pattern = Pattern::new(&[b"a*".repeat(30), b"ab".to_vec()].concat(), Caret::Anchors, &|_| true);
    assert_eq!(find(&pattern, &[b'a'; 100], &|| true), Err(PatternError::Interrupted));
}

#[test]
fn a_long_literal_that_fails_late_counts_as_work() {
    let pattern = Pattern::new(&[&b"."[..], &[b'a'; 1000], b"b"].concat(), Caret::Anchors, &|_| true);
    assert_eq!(find(&pattern, &[b'a'; 2000], &|| true), Err(PatternError::Interrupted));
}

#[test]
fn a_failing_leading_repeat_is_tried_once_per_run() {
    // Quadratic work on this subject would reach a poll.
    let subject = [&[b' '; 5000][..], b"x"].concat();
    for text in ["%s+$", "(.-)\n", ".*y"] {
        assert_eq!(
            find(&Pattern::new(text.as_bytes(), Caret::Anchors, &|_| true), &subject, &|| true),
            Ok(None)
        );
    }
}
