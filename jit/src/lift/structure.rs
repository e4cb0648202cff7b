//! What the lifter needs to know about a function's control flow: its loops, and what is live where.
//!
//! This is computed for hot functions of any size, so it takes time in proportion to the code.

use moontide_bytecode::{Function, Instr, Liveness, RegSet};

/// Loops that gotos make overlap are nested up to this depth. Any deeper become part of a state machine.
const MAX_TANGLED_LEVELS: usize = 6;

/// The instructions `header..=last`. Two loops are nested or disjoint.
pub(crate) struct Loop {
    pub header: usize,
    /// The last back edge.
    pub end: usize,
    /// The last instruction that counts as inside. Past `end` only where gotos make loops overlap.
    pub last: usize,
    /// Where it is entered or repeated, in order, from the header on. A loop with several entries is a
    /// *state machine*: its code has one header, which is told the entry to go on at.
    pub entries: Vec<usize>,
    /// Whether it is a numeric `for`.
    pub is_counted: bool,
    /// The registers that it may write.
    pub assigned: RegSet,
    pub parent: Option<usize>,
    /// How many levels of loops it consists of: one if it has no inner loop.
    pub levels: usize,
}

impl Loop {
    pub(crate) fn instructions(&self) -> std::ops::Range<usize> {
        self.header..self.last + 1
    }

    pub(crate) fn contains(&self, pc: usize) -> bool {
        (self.header..=self.last).contains(&pc)
    }

    pub(crate) fn is_state_machine(&self) -> bool {
        self.entries.len() > 1
    }

    fn is_for(&self, code: &[Instr]) -> bool {
        self.is_counted || matches!(code[self.header], Instr::ForInCall { .. })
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
        forward_jumps(code).for_each(|(_, target)| is_join[target] = true);
        let mut structure = Structure {
            liveness: Liveness::new(function),
            has_calls: code.iter().any(|instr| matches!(instr, Instr::Call { .. } | Instr::TailCall { .. })),
            is_regular: false,
            innermost: find_innermost(&loops, code.len()),
            loops,
            back_edges,
            is_join,
        };
        let is_reducible = structure.form_state_machines(code);
        structure.summarize_loops(function);
        structure.is_regular = structure.liveness.is_complete()
            && is_reducible
            && (0..code.len()).all(|pc| structure.keeps_conventions(code, pc));
        structure
    }

    /// Gives each loop the entries that jumps into its middle need. Loops that overlap and are entered so
    /// become one, and no jump then enters two loops in their middles. So graphs are always reducible.
    ///
    /// Returns false if a jump enters a `for` loop, as only a dump can have it.
    fn form_state_machines(&mut self, code: &[Instr]) -> bool {
        let mut earliest_source = vec![usize::MAX; self.loops.len()];
        for (from, to) in forward_jumps(code) {
            if let Some(index) = self.loop_entered_before(to) {
                earliest_source[index] = earliest_source[index].min(from);
            }
        }
        for index in (0..self.loops.len()).rev() {
            if let Some(parent) = self.loops[index].parent {
                earliest_source[parent] = earliest_source[parent].min(earliest_source[index]);
            }
        }

        // For each of the old loops, the index of the new one that it is, or is a part of.
        let mut places: Vec<usize> = Vec::with_capacity(self.loops.len());
        let (mut merged, mut depths) = (Vec::<Loop>::new(), Vec::new());
        let mut is_entered_sideways = Vec::new();
        for (found, source) in self.loops.iter().zip(earliest_source) {
            let (is_sideways, outer) = (source < found.header, found.parent.map(|parent| places[parent]));
            let overlaps =
                found.last > found.end || found.parent.is_some_and(|it| found.end > self.loops[it].end);
            let joins = |&outer: &usize| {
                let is_machine = is_entered_sideways[outer] || merged[outer].is_state_machine();
                !(found.is_for(code) || merged[outer].is_for(code))
                    && (is_sideways && (is_machine || overlaps)
                        || overlaps && depths[outer] >= MAX_TANGLED_LEVELS)
            };
            if let Some(outer) = outer.filter(joins) {
                merged[outer].entries.push(found.header);
                merged[outer].end = merged[outer].end.max(found.end);
                places.push(outer);
            } else {
                places.push(merged.len());
                depths.push(outer.map_or(1, |outer| depths[outer] + 1));
                is_entered_sideways.push(is_sideways);
                merged.push(Loop { parent: outer, entries: vec![found.header], ..*found });
            }
        }
        self.back_edges.iter_mut().for_each(|(_, index)| *index = places[*index]);
        self.innermost.iter_mut().flatten().for_each(|index| *index = places[*index as usize] as u32);
        self.loops = merged;
        for (from, to) in forward_jumps(code) {
            if let Some(index) = self.loop_entered_sideways(from, to) {
                self.loops[index].entries.push(to);
            }
        }
        for found in &mut self.loops {
            found.entries.sort_unstable();
            found.entries.dedup();
        }
        self.loops
            .iter()
            .zip(is_entered_sideways)
            .all(|(found, is_sideways)| !(is_sideways && found.is_for(code)))
    }

    /// Fills in what each loop's instructions and inner loops do.
    fn summarize_loops(&mut self, function: &Function) {
        for (pc, instr) in function.code.iter().enumerate() {
            let Some(index) = self.innermost_loop(pc) else { continue };
            let (found, access) = (&mut self.loops[index], function.access(pc));
            found.assigned |= access.writes | access.writes_on_jump | access.clobbers;
            // The call moves a cursor. A loop that starts with it gives that a phi by itself.
            if let Instr::ForInCall { base, .. } = *instr
                && let Some(outer) = self.loop_entered_before(pc)
            {
                self.loops[outer].assigned.insert(base + 3);
            }
        }
        for index in (0..self.loops.len()).rev() {
            if let Loop { parent: Some(parent), assigned, levels, .. } = self.loops[index] {
                let parent = &mut self.loops[parent];
                parent.assigned |= assigned;
                parent.levels = parent.levels.max(levels + 1);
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
        self.loops_around(pc).find(|&index| self.loops[index].header < pc)
    }

    pub(crate) fn loop_of_back_edge(&self, pc: usize) -> usize {
        let position = self.back_edges.binary_search_by_key(&pc, |&(edge, _)| edge);
        self.back_edges[position.expect("the instruction is a back edge")].1
    }

    /// The loops around `pc`, innermost first.
    pub(crate) fn loops_around(&self, pc: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.innermost_loop(pc), |&index| self.loops[index].parent)
    }

    /// The registers that are live at any entry of a loop.
    pub(crate) fn live_at_entries(&self, found: &Loop) -> RegSet {
        found.entries.iter().fold(RegSet::EMPTY, |live, &pc| live | self.liveness.live_in(pc))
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

    /// The loop that a forward jump lands in the middle of, if it does not start there.
    pub(crate) fn loop_entered_sideways(&self, from: usize, to: usize) -> Option<usize> {
        self.loop_entered_before(to).filter(|&index| self.loops[index].header > from)
    }
}

/// Where each starts and ends.
fn forward_jumps(code: &[Instr]) -> impl Iterator<Item = (usize, usize)> {
    let jumps = code.iter().enumerate().filter_map(|(pc, instr)| Some((pc, instr.jump_target(pc)?)));
    jumps.filter(|&(from, to)| to > from)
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
            entries: Vec::new(),
            is_counted: !is_plain,
            assigned: RegSet::EMPTY,
            parent,
            levels: 1,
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
