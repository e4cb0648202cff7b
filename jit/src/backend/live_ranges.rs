//! Predicts the register allocator's work on a function.
//!
//! The allocator builds a live range for each value in each block that it is live into. Many values that
//! stay live across many blocks thus take quadratic time and memory, though the function's size is modest.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Block, Function, Value, ValueDef};

/// Whether there are at most `limit` pairs of a value and a block that it is live into.
pub(super) fn are_at_most(function: &Function, limit: usize) -> bool {
    let (dfg, layout) = (&function.dfg, &function.layout);
    if dfg.num_values().saturating_mul(dfg.num_blocks()) <= limit {
        return true;
    }
    let defining_block = |value| match dfg.value_def(value) {
        ValueDef::Result(inst, _) => layout.inst_block(inst),
        ValueDef::Param(block, _) => Some(block),
        ValueDef::Union(..) => None,
    };
    let mut uses: Vec<(Value, Block)> = Vec::new();
    for block in layout.blocks() {
        let values = layout.block_insts(block).flat_map(|inst| dfg.inst_values(inst));
        uses.extend(values.filter(|&value| defining_block(value) != Some(block)).map(|value| (value, block)));
    }
    uses.sort_unstable();

    // Climbs from each use to the definition. The uses of one value are adjacent, so one mark for each block does.
    let cfg = ControlFlowGraph::with_function(function);
    let (mut last_live, mut pending, mut count) =
        (SecondaryMap::<Block, Option<Value>>::new(), Vec::new(), 0);
    for (value, block) in uses {
        let defining_block = defining_block(value);
        pending.push(block);
        while let Some(block) = pending.pop() {
            if Some(block) != defining_block && last_live[block].replace(value) != Some(value) {
                count += 1;
                pending.extend(cfg.pred_iter(block).map(|edge| edge.block));
            }
        }
        if count > limit {
            return false;
        }
    }
    true
}
