//! The graphs of one compilation, as the page's steps.

use std::collections::HashMap;

use moontide_ir::{self as ir, Edge, Graph, Naming, NodeId, NodeMap, Op, Schedule, Stage, Type};
use serde_json::{Value, json};

const SPLITTING: &str = "split-through-phi";
const PROGRESS_RULE: &str = "split-progress-rule";
/// Splitting is run again only on graphs up to this size, since dozens of rounds of each are kept.
const MAX_STUDIED_NODES: usize = 600;

/// A line of a graph's text.
#[derive(PartialEq, Eq, Hash)]
struct Row {
    node: Option<usize>,
    text: String,
    kind: &'static str,
    origin: Option<u32>,
    inputs: Vec<(usize, &'static str)>,
}

/// Numbers the distinct rows. A pass leaves most as they were, so steps share them.
#[derive(Default)]
pub(super) struct Rows(HashMap<Row, usize>);

impl Rows {
    pub(super) fn steps(&mut self, stages: &[(Stage, Graph)]) -> Vec<Value> {
        // A pass that has shown its rounds has nothing to add at its end.
        let repeats = |index: usize| {
            index > 0 && stages[index - 1].0.round.is_some() && stages[index].0.round.is_none()
        };
        let shown =
            stages.iter().enumerate().filter(|&(index, _)| !repeats(index) || index + 1 == stages.len());
        shown.map(|(_, (stage, graph))| self.step(*stage, graph)).collect()
    }

    /// The rounds of splitting with the progress rule and without, from the graph that takes the most without.
    pub(super) fn study_splitting(&mut self, stages: &[(Stage, Graph)]) -> Option<Value> {
        let starts =
            stages.windows(2).filter(|pair| pair[1].0.pass == SPLITTING && pair[1].0.round == Some(1));
        let graphs = starts.map(|pair| &pair[0].1).filter(|graph| graph.node_count() <= MAX_STUDIED_NODES);
        let runs = graphs.map(|graph| (graph, split(graph, false)));
        // Reversed, so that the earliest wins among equals.
        let (graph, without) = runs.rev().max_by_key(|(_, without)| without.rounds.len())?;
        Some(json!({
            "with": self.steps(&split(graph, true).rounds),
            "without": self.steps(&without.rounds),
            "runsAway": without.runs_away,
        }))
    }

    fn step(&mut self, stage: Stage, graph: &Graph) -> Value {
        let schedule = Schedule::new(graph);
        let (cfg, inputs) = (&schedule.cfg, inputs_of_each(graph));
        let mut rows = vec![Vec::new(); cfg.blocks().len()];
        for ir::Line { block, node, mut text } in ir::listing(graph, &schedule, Naming::Stable) {
            // The origin that ends the line has a field of its own.
            text.truncate(text.rfind(" @").unwrap_or(text.len()));
            let row = Row {
                node: node.map(NodeId::index),
                text,
                kind: node.map_or("jump", |node| kind(graph, node)),
                origin: node.map(|node| graph.origin(node)),
                inputs: node.map(|node| inputs[node].clone()).unwrap_or_default(),
            };
            let next = self.0.len();
            rows[block.index()].push(*self.0.entry(row).or_insert(next));
        }
        let blocks = cfg.blocks().zip(rows).map(|(id, rows)| {
            let block = &cfg[id];
            let successors: Vec<usize> = block.successors.iter().map(|next| next.index()).collect();
            json!([rows, successors, block.in_loop.map(|id| id.index()), block.cold])
        });
        let loops =
            cfg.loops().map(|id| json!([cfg[id].header.index(), cfg[id].parent.map(|id| id.index())]));
        json!({
            "pass": stage.pass,
            "round": stage.round,
            "nodes": graph.node_count(),
            "phis": graph.nodes().filter(|&node| matches!(graph.op(node), Op::Phi(_))).count(),
            "blocks": Value::from_iter(blocks),
            "loops": Value::from_iter(loops),
        })
    }

    pub(super) fn into_json(self) -> Value {
        let mut rows = Vec::from_iter(self.0);
        rows.sort_unstable_by_key(|&(_, number)| number);
        rows.into_iter()
            .map(|(row, _)| json!([row.node, row.text, row.kind, row.origin, row.inputs]))
            .collect()
    }
}

struct Splitting {
    /// The graph at the start, and after each round.
    rounds: Vec<(Stage, Graph)>,
    /// Whether only the budget ended them.
    runs_away: bool,
}

fn split(graph: &Graph, has_rule: bool) -> Splitting {
    let mut options = ir::Options::default();
    options.verify = false;
    if !has_rule {
        options.disable(PROGRESS_RULE).expect("the switch exists");
    }
    let mut rounds = Vec::new();
    let mut keep = |stage: Stage, graph: &Graph| {
        if stage.round.is_some() || stage.pass != SPLITTING {
            rounds.push((stage, graph.clone()));
        }
    };
    let report = ir::run_passes(&mut graph.clone(), &[SPLITTING], &options, Some(&mut keep));
    Splitting { rounds, runs_away: report.expect("the pass exists").split_budget_hits > 0 }
}

fn inputs_of_each(graph: &Graph) -> NodeMap<Vec<(usize, &'static str)>> {
    let mut inputs = NodeMap::new(graph, Vec::new());
    for input in graph.nodes() {
        for &edge in graph.uses(input) {
            let kind = match graph.edge(edge) {
                Edge::Control => "control",
                Edge::Owner => "owner",
                Edge::Dependency => "dependency",
                Edge::Memory => "memory",
                Edge::Data if graph.ty(input) == Type::State => "state",
                Edge::Data => "value",
            };
            inputs[edge.user].push((input.index(), kind));
        }
    }
    inputs
}

fn kind(graph: &Graph, node: NodeId) -> &'static str {
    match graph.op(node) {
        op if op.starts_block() => "label",
        Op::LoopState => "state",
        Op::Guard { .. } | Op::Deopt { .. } => "guard",
        Op::Phi(ty) if ty != Type::Memory => "phi",
        Op::Load(_) | Op::VectorLoad(_) => "memory",
        op if op.is_memory_state() => "memory",
        op if op.is_control() => "control",
        _ if graph.ty(node) == Type::State => "state",
        _ => "value",
    }
}
