//! Expands the grammar into a program.

use std::collections::HashMap;

use moontide_ir::Random;

use crate::grammar::{Alternative, RULES, split_name};

/// The most times that a statement may run in one call of the program's top function.
const MAX_REPEATS: usize = 900;
/// After this many lines, blocks get no further structure.
const ENOUGH_LINES: usize = 90;

/// The program for a seed. It has one statement to a line and is indented, which the shrinker relies on.
pub(crate) fn generate(seed: u64) -> String {
    let mut generator = Generator {
        seed,
        random: Random::from_words(&[seed]),
        lines: Vec::new(),
        scope: Vec::new(),
        names: 0,
    };
    generator
        .expand("program", Place { indent: 0, depth: 0, is_inline: false })
        .expect("a program needs nothing");
    generator.lines.join("\n") + "\n"
}

/// What a directive has said about the rest of its block.
#[derive(Clone)]
enum Fact {
    Name { pool: &'static str, name: String },
    Hidden(String),
    Repeats(usize),
}

#[derive(Clone, Copy)]
struct Place {
    indent: usize,
    /// How many compound expressions are open.
    depth: usize,
    is_inline: bool,
}

struct Generator {
    seed: u64,
    random: Random,
    lines: Vec<String>,
    /// Each fact with the indentation of its block.
    scope: Vec<(usize, Fact)>,
    names: usize,
}

/// What `@v` and `$name:1` stand for in one use of an alternative.
type Bindings = HashMap<&'static str, String>;

impl Generator {
    /// Returns the text of an inline expansion. Any other adds its lines to the program.
    fn expand(&mut self, name: &str, place: Place) -> Option<String> {
        let Some(rule) = RULES.get(name) else { return self.pick_name(name) };
        let pressure = match place.is_inline {
            true => 15 + 30 * place.depth,
            false => 8 * place.indent.saturating_sub(2) + 4 * self.lines.len().saturating_sub(ENOUGH_LINES),
        };
        let has_short = rule.iter().any(|alternative| alternative.is_short);
        let wants_short = has_short && self.random.chance(pressure);
        let place = Place { depth: place.depth + usize::from(has_short && place.is_inline), ..place };
        let mut choices: Vec<_> = (rule.iter().filter(|alternative| alternative.is_short || !wants_short))
            .map(|alternative| (alternative, self.weight(alternative)))
            .collect();
        while !choices.is_empty() {
            let mut ticket = self.random.below(choices.iter().map(|choice| choice.1).sum());
            let index = choices
                .iter()
                .position(|choice| ticket.checked_sub(choice.1).map(|rest| ticket = rest).is_none());
            let (alternative, _) = choices.swap_remove(index.expect("the ticket is below the sum"));
            let (length, scope) = (self.lines.len(), (!place.is_inline).then(|| self.scope.clone()));
            if let Some(text) = self.apply(alternative, place) {
                return Some(text);
            }
            self.lines.truncate(length);
            if let Some(scope) = scope {
                self.scope = scope;
            }
        }
        None
    }

    /// Each program favours some alternatives and all but drops others. An even mix would never
    /// give a loop that is simple enough to vectorize, or three closures in a row.
    fn weight(&self, alternative: &Alternative) -> usize {
        alternative.weight * Random::from_words(&[self.seed, alternative.id]).pick(&[1, 16, 16, 64])
    }

    fn apply(&mut self, alternative: &Alternative, place: Place) -> Option<String> {
        let (mut bindings, mut inline) = (Bindings::new(), String::new());
        for line in &alternative.lines {
            let text = line.trim_start();
            let indent = place.indent + line.len() - text.len();
            if !place.is_inline {
                self.scope.retain(|&(block, _)| block <= indent);
            }
            if let Some(directive) = text.strip_prefix('!') {
                let (word, operands) = split_name(directive);
                let operands = self.substitute(operands, place, &mut bindings)?;
                self.declare(word, &operands, indent)?;
            } else if place.is_inline {
                inline = self.substitute(text, place, &mut bindings)?;
            } else if let Some((name, "")) = text.strip_prefix('$').map(split_name) {
                self.expand(name, Place { indent, ..place })?;
            } else {
                let text = self.substitute(text, place, &mut bindings)?;
                // Without the semicolon, a parenthesis would call the end of the line before.
                self.lines.push(format!(
                    "{:indent$}{}{text}",
                    "",
                    if text.starts_with('(') { ";" } else { "" }
                ));
            }
        }
        Some(inline)
    }

    fn substitute(
        &mut self,
        mut text: &'static str,
        place: Place,
        bindings: &mut Bindings,
    ) -> Option<String> {
        let mut result = String::new();
        while let Some(start) = text.find(['$', '@']) {
            result += &text[..start];
            let (name, rest) = split_name(&text[start + 1..]);
            let is_numbered = matches!(rest.as_bytes(), [b':', b'1'..=b'9', ..]);
            let (key, rest) = text[start..].split_at(1 + name.len() + if is_numbered { 2 } else { 0 });
            let expansion = match bindings.get(key) {
                Some(bound) => bound.clone(),
                None if key.starts_with('@') => {
                    self.names += 1;
                    format!("{name}_{}", self.names)
                }
                None => self.expand(name, Place { is_inline: true, ..place })?,
            };
            result += &expansion;
            if is_numbered || key.starts_with('@') {
                bindings.insert(key, expansion);
            }
            text = rest;
        }
        Some(result + text)
    }

    fn declare(&mut self, word: &'static str, operands: &str, indent: usize) -> Option<()> {
        for operand in operands.split_whitespace() {
            let fact = match word {
                "needs" => continue,
                "hide" => Fact::Hidden(operand.into()),
                "repeat" => Fact::Repeats(operand.parse().expect("a count is a number")),
                pool => Fact::Name { pool, name: operand.into() },
            };
            self.scope.push((indent, fact));
        }
        let counts =
            self.scope.iter().map(|(_, fact)| if let Fact::Repeats(count) = fact { *count } else { 1 });
        (word != "repeat" || counts.product::<usize>() <= MAX_REPEATS).then_some(())
    }

    /// Prefers recent names, so that values flow from one statement to the next.
    fn pick_name(&mut self, wanted: &str) -> Option<String> {
        let names: Vec<&String> = (self.scope.iter().rev())
            .take_while(|(_, fact)| !matches!(fact, Fact::Hidden(pool) if pool == wanted))
            .filter_map(|(_, fact)| match fact {
                Fact::Name { pool, name } if *pool == wanted => Some(name),
                _ => None,
            })
            .collect();
        let mut draw = || self.random.below(names.len());
        (!names.is_empty()).then(|| names[draw().min(draw())].clone())
    }
}
