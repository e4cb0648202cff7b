//! Makes a failing program smaller. It works on lines and parentheses, and leaves it to the test to
//! reject what is no longer Lua.

use std::ops::Range;

/// Applies every simplification after which `still_fails`, until none is left.
pub(crate) fn shrink(program: &str, mut still_fails: impl FnMut(&str) -> bool) -> String {
    let mut lines: Vec<String> = program.lines().map(String::from).collect();
    let kinds = [statement_edits, expression_edits];
    let mut kind = 0;
    while let Some(edits) = kinds.get(kind) {
        let before = lines.clone();
        // From the end, so that uses go before their declarations.
        for index in (0..lines.len()).rev() {
            while let Some(smaller) = (index < lines.len())
                .then(|| edits(&lines, index))
                .into_iter()
                .flatten()
                .map(|(range, replacement)| {
                    [&lines[..range.start], &replacement, &lines[range.end..]].concat()
                })
                .find(|smaller| still_fails(&smaller.join("\n")))
            {
                lines = smaller;
            }
        }
        kind = if lines == before { kind + 1 } else { 0 };
    }
    lines.join("\n") + "\n"
}

/// Lines to replace, and with what.
type Edit = (Range<usize>, Vec<String>);

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// Removes the statement that starts at `start`, or replaces it with one of its blocks.
fn statement_edits(lines: &[String], start: usize) -> Vec<Edit> {
    let (mut end, mut blocks) = (start + 1, Vec::new());
    loop {
        let length = lines[end..].iter().take_while(|line| indent(line) > indent(&lines[start])).count();
        let closes =
            |line: &String| ["end", "else", "until"].iter().any(|word| line.trim_start().starts_with(word));
        if !lines.get(end + length).is_some_and(|line| closes(line) && indent(line) == indent(&lines[start]))
        {
            break;
        }
        blocks.push(lines[end..end + length].iter().map(|line| line.replacen("  ", "", 1)).collect());
        end += length + 1;
    }
    [Vec::new()].into_iter().chain(blocks).map(|block| (start..end, block)).collect()
}

/// Replaces what is in parentheses with a constant, or with one of the groups or words within.
fn expression_edits(lines: &[String], index: usize) -> Vec<Edit> {
    let line = &lines[index];
    let (mut open, mut groups) = (Vec::new(), Vec::new());
    for (position, bracket) in line.match_indices(['(', ')']) {
        match bracket {
            "(" => open.push(position + 1),
            _ => groups.extend(open.pop().map(|start| start..position)),
        }
    }
    let mut edits = Vec::new();
    for group in groups.iter().rev().filter(|group| group.len() > 1) {
        let text = &line[group.clone()];
        let inner = groups.iter().filter(|inner| group.start < inner.start && inner.end < group.end);
        let words = [text.split(' ').next(), text.rsplit(' ').next()].into_iter().flatten();
        let parts =
            ["1"].into_iter().chain(inner.rev().take(2).map(|inner| &line[inner.clone()])).chain(words);
        for part in parts.filter(|part| part.len() < text.len()) {
            edits.push((index..index + 1, vec![[&line[..group.start], part, &line[group.end..]].concat()]));
        }
    }
    edits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_only_what_the_failure_needs() {
        let program = "local a = 1\nfor i = 1, 3 do\n  if a then\n    f()\n  else\n    g((a + (bad * 2)))\n  end\nend\nh()\n";
        let still_fails = |program: &str| program.contains("bad") && crate::puc::run(program).is_some();
        assert_eq!(shrink(program, still_fails), "g(bad)\n");
    }
}
