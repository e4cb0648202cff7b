//! What the lifter needs to know about a function's control flow: its loops, and what is live where.

use moontide_vm::bytecode::{Function, Instr, Liveness, RegSet};

/// The instructions `header..=end`. Two loops are nested or disjoint.
pub(crate) struct Loop {
    pub header: usize,
    /// The last back edge.
    pub end: usize,
    /// The last instruction that counts as inside. Past `end` only where gotos make loops overlap.
    pub last: usize,
    /// Whether it is a numeric `for`.
    pub is_counted: bool,
    /// The registers that it may write.
    pub assigned: RegSet,
    pub parent: Option<usize>,
}

impl Loop {
    pub(crate) fn contains(&self, pc: usize) -> bool {
        (self.header..=self.last).contains(&pc)
    }
}

pub(crate) struct Structure {
    pub liveness: Liveness,
    pub has_calls: bool,
    /// By header, outermost first.
    pub loops: Vec<Loop>,
    /// By instruction, the innermost loop around it; for a back edge, the loop that it closes.
    owners: Vec<Option<u32>>,
}

impl Structure {
    pub(crate) fn new(function: &Function) -> Structure {
        let mut back_edges: Vec<(usize, bool, usize)> = (function.code.iter().enumerate())
            .filter(|(_, instr)| matches!(instr, Instr::Loop { .. } | Instr::ForLoop { .. }))
            .filter_map(|(pc, instr)| Some((instr.jump_target(pc)?, matches!(instr, Instr::Loop { .. }), pc)))
            .collect();
        back_edges.sort_unstable();
        let groups = || back_edges.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1));
        let mut loops: Vec<Loop> = Vec::new();
        let mut open: Vec<usize> = Vec::new();
        for edges in groups() {
            let (header, is_plain, end) = edges[edges.len() - 1];
            while open.pop_if(|&mut outer| loops[outer].last < header).is_some() {}
            open.iter().for_each(|&outer| loops[outer].last = loops[outer].last.max(end));
            loops.push(Loop {
                header,
                end,
                last: end,
                is_counted: !is_plain,
                assigned: RegSet::EMPTY,
                parent: open.last().copied(),
            });
            open.push(loops.len() - 1);
        }

        let mut owners = vec![None; function.code.len()];
        for (index, found) in loops.iter().enumerate() {
            owners[found.header..=found.last].fill(Some(index as u32));
        }
        for (pc, owner) in owners.iter().enumerate().filter_map(|(pc, owner)| Some((pc, (*owner)? as usize)))
        {
            let access = function.access(pc);
            loops[owner].assigned |= access.writes | access.writes_on_jump | access.clobbers;
        }
        for index in (0..loops.len()).rev() {
            if let Loop { parent: Some(parent), assigned, .. } = loops[index] {
                loops[parent].assigned |= assigned;
            }
        }
        for (index, edges) in groups().enumerate() {
            edges.iter().for_each(|&(_, _, pc)| owners[pc] = Some(index as u32));
        }
        let has_calls =
            function.code.iter().any(|instr| matches!(instr, Instr::Call { .. } | Instr::TailCall { .. }));
        Structure { liveness: Liveness::new(function), has_calls, loops, owners }
    }

    pub(crate) fn loop_of_back_edge(&self, pc: usize) -> usize {
        self.owners[pc].expect("a back edge is in its loop") as usize
    }

    /// The loops around this one, innermost first.
    pub(crate) fn enclosing_loops(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.loops[index].parent, |&outer| self.loops[outer].parent)
    }

    /// The indices of the loops that start at `pc`, outermost first.
    pub(crate) fn loops_at(&self, pc: usize) -> std::ops::Range<usize> {
        self.loops.partition_point(|found| found.header < pc)
            ..self.loops.partition_point(|found| found.header <= pc)
    }

    /// Whether a forward jump lands inside a loop that it does not start in, past that loop's head.
    pub(crate) fn enters_loop_sideways(&self, from: usize, to: usize) -> bool {
        let later = self.loops.partition_point(|found| found.header <= from);
        self.loops[later..].iter().take_while(|found| found.header < to).any(|found| found.contains(to))
    }
}
