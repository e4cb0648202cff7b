//! Collects instructions, and resolves their jumps from labels to offsets.

use crate::Instr;
use crate::compiler::tables::{hand_over, memory};

#[derive(Clone, Copy)]
pub(super) struct Label(pub(super) u32);

impl Label {
    /// What stands in the `offset` of a jump to this label until [`Assembler::finish`].
    pub(super) fn offset(self) -> i32 {
        self.0 as i32
    }
}

/// In place of a line: that of the next instruction, so that no line event is added.
pub(super) const NEXT_LINE: u32 = 0;

#[derive(Default)]
pub(super) struct Assembler {
    code: Vec<Instr>,
    lines: Vec<u32>,
    positions: Vec<Option<u32>>,
    is_loop_head: Vec<bool>,
}

impl Assembler {
    /// Starts a function in which the labels `0..labels` exist already.
    pub(super) fn start(&mut self, labels: usize) {
        self.positions.clear();
        self.positions.resize(labels, None);
    }

    #[inline]
    pub(super) fn emit(&mut self, instr: Instr, line: u32) {
        self.code.push(instr);
        self.lines.push(line);
    }

    pub(super) fn pc(&self) -> u32 {
        self.code.len() as u32
    }

    pub(super) fn memory(&self) -> usize {
        memory(&self.code) + memory(&self.lines) + memory(&self.positions)
    }

    pub(super) fn last_line(&self) -> u32 {
        self.lines.iter().rev().copied().find(|&line| line != NEXT_LINE).unwrap_or(1)
    }

    pub(super) fn new_label(&mut self) -> Label {
        self.positions.push(None);
        Label(self.positions.len() as u32 - 1)
    }

    pub(super) fn bind(&mut self, label: Label) {
        self.positions[label.0 as usize] = Some(self.pc());
    }

    pub(super) fn label_here(&mut self) -> Label {
        let label = self.new_label();
        self.bind(label);
        label
    }

    pub(super) fn is_bound(&self, label: Label) -> bool {
        self.positions[label.0 as usize].is_some()
    }

    /// Jumps to `label`, whether it is behind or ahead.
    pub(super) fn jump(&mut self, label: Label, line: u32) {
        let offset = label.offset();
        self.emit(if self.is_bound(label) { Instr::Loop { offset } } else { Instr::Jump { offset } }, line);
    }

    /// The code and its lines. A jump to a `Jump` goes straight to the final target.
    pub(super) fn finish(&mut self) -> (Vec<Instr>, Vec<u32>) {
        let Self { code, lines, positions, is_loop_head } = self;
        is_loop_head.clear();
        is_loop_head.resize(if positions.is_empty() { 0 } else { code.len() }, false);
        // Backwards, so that everything that a forward jump looks at is final.
        for pc in (0..code.len()).rev() {
            if lines[pc] == NEXT_LINE {
                lines[pc] = lines[pc + 1];
            }
            let mut instr = code[pc];
            let is_loop_exit = matches!(instr, Instr::ForPrep { .. } | Instr::ForInTest { .. });
            let Some(offset) = instr.offset_mut() else { continue };
            let mut target = positions[*offset as usize].expect("every label is bound") as usize;
            if target <= pc {
                is_loop_head[target] = true;
            } else if let Instr::Jump { offset } = code[target]
                && !is_loop_head[target]
                && !is_loop_exit
            {
                target += 1 + offset as usize;
            }
            *offset = target as i32 - pc as i32 - 1;
            code[pc] = instr;
        }
        (hand_over(code), hand_over(lines))
    }
}
