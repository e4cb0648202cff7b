//! What the lifter needs to know about a function's control flow: its loops, and what is live where.
//!
//! This is computed for hot functions of any size, so it takes time in proportion to the code.

use moontide_bytecode::{Function, Instr, Liveness, RegSet};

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
    /// How many levels of loops it consists of: one if it has no inner loop.
    pub levels: usize,
    /// The earliest header that a back edge inside it goes to.
    earliest_target: usize,
}

impl Loop {
    pub(crate) fn instructions(&self) -> std::ops::Range<usize> {
        self.header..self.last + 1
    }

    pub(crate) fn contains(&self, pc: usize) -> bool {
        (self.header..=self.last).contains(&pc)
    }

    /// Whether gotos make it overlap with other loops, as the states of a state machine do.
    fn is_tangled(&self) -> bool {
        self.last > self.end || self.earliest_target < self.header
    }
}

pub(crate) struct Structure {
    pub liveness: Liveness,
    pub has_calls: bool,
    /// Whether the function keeps [the conventions](Structure::keeps_conventions) that the lifter relies on.
    pub is_regular: bool,
    /// By header, outermost first.
    pub loops: Vec<Loop>,
    /// By instruction, the innermost loop around it.
    innermost: Vec<Option<u32>>,
    /// Each back edge, in order, with the loop that it closes.
    back_edges: Vec<(usize, usize)>,
    /// By instruction, whether a forward jump goes there.
    is_join: Vec<bool>,
}

impl Structure {
    pub(crate) fn new(function: &Function) -> Structure {
        let code = &function.code;
        let (loops, back_edges) = find_loops(code);
        let mut is_join = vec![false; code.len()];
        for (pc, instr) in code.iter().enumerate() {
            if let Some(target) = instr.jump_target(pc).filter(|&target| target > pc) {
                is_join[target] = true;
            }
        }
        let mut structure = Structure {
            liveness: Liveness::new(function),
            has_calls: code.iter().any(|instr| matches!(instr, Instr::Call { .. } | Instr::TailCall { .. })),
            is_regular: false,
            innermost: find_innermost(&loops, code.len()),
            loops,
            back_edges,
            is_join,
        };
        structure.summarize_loops(function);
        structure.is_regular = structure.liveness.is_complete()
            && (0..code.len()).all(|pc| structure.keeps_conventions(code, pc));
        structure
    }

    /// Fills in what each loop's instructions and inner loops do.
    fn summarize_loops(&mut self, function: &Function) {
        for (pc, instr) in function.code.iter().enumerate() {
            let Some(index) = self.innermost_loop(pc) else { continue };
            let (found, access) = (&mut self.loops[index], function.access(pc));
            found.assigned |= access.writes | access.writes_on_jump | access.clobbers;
            found.earliest_target = found.earliest_target.min(instr.jump_target(pc).unwrap_or(pc));
            // The call moves a cursor. A loop that starts with it gives that a phi by itself.
            if let Instr::ForInCall { base, .. } = *instr
                && let Some(outer) = self.loop_entered_before(pc)
            {
                self.loops[outer].assigned.insert(base + 3);
            }
        }
        for index in (0..self.loops.len()).rev() {
            if let Loop { parent: Some(parent), assigned, levels, earliest_target, .. } = self.loops[index] {
                let parent = &mut self.loops[parent];
                parent.assigned |= assigned;
                parent.levels = parent.levels.max(levels + 1);
                parent.earliest_target = parent.earliest_target.min(earliest_target);
            }
        }
        // Code for a part of a tangle would be left as soon as it is entered, so the whole counts.
        for index in 0..self.loops.len() {
            if let Some(parent) = self.loops[index].parent.filter(|_| self.loops[index].is_tangled()) {
                self.loops[index].levels = self.loops[parent].levels;
            }
        }
    }

    /// Whether the instruction at `pc` is used as the compiler uses it. A loaded dump need not do so.
    ///
    /// - A `ForPrep` and its `ForLoop` bracket their loop, which has no other way in and leaves its
    ///   limit and step alone.
    /// - Nothing reads the variables of a generic `for` once it has ended.
    fn keeps_conventions(&self, code: &[Instr], pc: usize) -> bool {
        let target = |pc: usize| code[pc].jump_target(pc).expect("the instruction is a jump");
        let are_paired = |prep: usize, end: usize| match (code[prep], code[end]) {
            (Instr::ForPrep { base, .. }, Instr::ForLoop { base: same, .. }) => {
                base == same && target(prep) == end + 1 && target(end) == prep + 1
            }
            _ => false,
        };
        match code[pc] {
            Instr::ForPrep { .. } => are_paired(pc, target(pc) - 1),
            Instr::ForLoop { base, .. } => {
                let found = &self.loops[self.loop_of_back_edge(pc)];
                found.header.checked_sub(1).is_some_and(|prep| are_paired(prep, pc))
                    && !self.is_join[found.header]
                    && found.last == pc
                    && !(found.assigned.contains(base + 1) || found.assigned.contains(base + 2))
            }
            Instr::ForInTest { base, .. } => {
                let variables = RegSet::range(usize::from(base) + 4..256);
                (self.liveness.live_in(target(pc)) & variables).is_empty()
            }
            _ => true,
        }
    }

    /// Whether a forward jump goes to `pc`.
    pub(crate) fn is_join(&self, pc: usize) -> bool {
        self.is_join[pc]
    }

    pub(crate) fn innermost_loop(&self, pc: usize) -> Option<usize> {
        self.innermost[pc].map(|index| index as usize)
    }

    /// The innermost loop around `pc` that does not start there.
    fn loop_entered_before(&self, pc: usize) -> Option<usize> {
        std::iter::successors(self.innermost_loop(pc), |&index| self.loops[index].parent)
            .find(|&index| self.loops[index].header < pc)
    }

    pub(crate) fn loop_of_back_edge(&self, pc: usize) -> usize {
        let position = self.back_edges.binary_search_by_key(&pc, |&(edge, _)| edge);
        self.back_edges[position.expect("the instruction is a back edge")].1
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
        self.loop_entered_before(to).is_some_and(|index| self.loops[index].header > from)
    }
}

/// The loops, with their extents and parents, and the loop of each back edge.
fn find_loops(code: &[Instr]) -> (Vec<Loop>, Vec<(usize, usize)>) {
    let mut edges: Vec<(usize, bool, usize)> = (code.iter().enumerate())
        .filter(|(_, instr)| matches!(instr, Instr::Loop { .. } | Instr::ForLoop { .. }))
        .filter_map(|(pc, instr)| Some((instr.jump_target(pc)?, matches!(instr, Instr::Loop { .. }), pc)))
        .collect();
    edges.sort_unstable();

    // Ends the loops from `open` outwards that stop before `pc`, and gives the first that does not.
    let close_before = |loops: &mut [Loop], mut open: Option<usize>, pc: usize| {
        while let Some(Loop { last, parent, .. }) = open.map(|index| &loops[index]).filter(|it| it.last < pc)
        {
            let last = *last;
            open = *parent;
            if let Some(outer) = open {
                loops[outer].last = loops[outer].last.max(last);
            }
        }
        open
    };
    let (mut loops, mut back_edges) = (Vec::<Loop>::new(), Vec::with_capacity(edges.len()));
    for group in edges.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let (header, is_plain, end) = group[group.len() - 1];
        let previous = loops.len().checked_sub(1);
        let parent = close_before(&mut loops, previous, header);
        back_edges.extend(group.iter().map(|&(_, _, pc)| (pc, loops.len())));
        loops.push(Loop {
            header,
            end,
            last: end,
            is_counted: !is_plain,
            assigned: RegSet::EMPTY,
            parent,
            levels: 1,
            earliest_target: header,
        });
    }
    let previous = loops.len().checked_sub(1);
    close_before(&mut loops, previous, code.len());
    back_edges.sort_unstable();
    (loops, back_edges)
}

fn find_innermost(loops: &[Loop], length: usize) -> Vec<Option<u32>> {
    let (mut open, mut next) = (None::<usize>, 0);
    let innermost_at = |pc| {
        while let Some(ended) = open.filter(|&index| loops[index].last < pc) {
            open = loops[ended].parent;
        }
        while loops.get(next).is_some_and(|found| found.header == pc) {
            (open, next) = (Some(next), next + 1);
        }
        open.map(|index| index as u32)
    };
    (0..length).map(innermost_at).collect()
}
