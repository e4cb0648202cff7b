//! The notation of the files in `grammar/`, and its parser.
//!
//! ```text
//! == name              starts a rule
//! 3 | text             an alternative with weight 3
//!   | more text        its next line
//! 3 . text             an alternative that may also be taken when the program is deep or long enough
//! ```
//!
//! | In the text | Meaning |
//! | --- | --- |
//! | `$name` | An expansion of that rule. If there is no such rule, a name from that pool. |
//! | `$name:1` | The same expansion wherever the alternative repeats it. |
//! | `@v` | A fresh identifier, the same throughout the alternative. |
//! | `!pool a b` | Adds names to a pool, until the indented block ends. |
//! | `!hide pool` | Empties pools, for as long. |
//! | `!repeat 24` | Says that the rest of the block runs that many times. Fails if that is too much in all. |
//! | `!needs $pool` | Fails if the pool is empty, as any use of it does. |
//!
//! When an alternative fails, another is taken.

use std::collections::HashMap;
use std::sync::LazyLock;

const FILES: &[&str] = &[
    include_str!("../grammar/program.txt"),
    include_str!("../grammar/statements.txt"),
    include_str!("../grammar/expressions.txt"),
    include_str!("../grammar/joins.txt"),
    include_str!("../grammar/dynamic.txt"),
];

pub(crate) struct Alternative {
    /// Unique in the grammar.
    pub id: u64,
    pub weight: usize,
    pub is_short: bool,
    pub lines: Vec<&'static str>,
}

pub(crate) static RULES: LazyLock<HashMap<&str, Vec<Alternative>>> = LazyLock::new(|| {
    let (mut rules, mut name) = (HashMap::<_, Vec<Alternative>>::new(), "");
    let lines = FILES.iter().flat_map(|file| file.lines());
    for (id, line) in (0..).zip(lines.filter(|line| !line.is_empty() && !line.starts_with('#'))) {
        if let Some(next) = line.strip_prefix("== ") {
            name = next;
        } else if let Some(text) = line.strip_prefix("  | ") {
            let last = rules.get_mut(name).and_then(|rule| rule.last_mut());
            last.expect("a continuation follows an alternative").lines.push(text);
        } else {
            let (weight, rest) = line.split_once(' ').expect("an alternative starts with its weight");
            let weight = weight.parse().expect("a weight is a number");
            let alternative =
                Alternative { id, weight, is_short: rest.starts_with('.'), lines: vec![&rest[2..]] };
            rules.entry(name).or_default().push(alternative);
        }
    }
    rules
});

/// Splits off the name that `text` starts with.
pub(crate) fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_lowercase() && c != '_').unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A misspelt name would look like an empty pool, and silently disable its alternative.
    #[test]
    fn every_name_is_either_a_rule_or_a_pool_and_is_used() {
        let lines = || RULES.values().flatten().flat_map(|alternative| &alternative.lines);
        let pools: Vec<_> =
            lines().filter_map(|line| Some(split_name(line.trim().strip_prefix('!')?).0)).collect();
        let used: Vec<_> =
            lines().flat_map(|line| line.split('$').skip(1)).map(|text| split_name(text).0).collect();
        for name in &used {
            assert_ne!(RULES.contains_key(name), pools.contains(name), "${name}");
        }
        for name in RULES.keys() {
            assert!(used.contains(name) || *name == "program", "{name} is not used");
        }
    }
}
