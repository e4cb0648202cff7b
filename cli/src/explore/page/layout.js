// Places a graph for drawing. One layered layout serves at every level: for the nodes of a block, and
// for the blocks and inner loops of a loop. A loop is therefore a rectangle, and the cost is near linear.

/**
 * @typedef {{x: number, y: number, width: number, height: number}} Box
 * @typedef {Box & {above: Item[], children: Item[], rank: number}} Item Placed relative to its parent at first.
 * @typedef {Item & {row: GraphRow, label: string}} NodeBox
 * @typedef {Item & {title: GraphRow, isCold: boolean}} BlockBox
 * @typedef {{from: Box, through: Box[], to: Box}} Route
 *
 * @typedef {object} Layout
 * @property {Box} bounds
 * @property {NodeBox[]} nodes
 * @property {BlockBox[]} blocks
 * @property {Box[]} loops
 * @property {Route[]} jumps
 * @property {{from: Box, to: Box, loop: Box}[]} backEdges
 * @property {{from: NodeBox, to: NodeBox, kind: EdgeKind}[]} edges
 */

const LETTER_WIDTH = 6.65;
const NODE_HEIGHT = 18;
const LONGEST_LABEL = 60;
const NODE_SPACING = { across: 8, down: 13, side: 8, top: 22, bottom: 8, widest: 420 };
const BLOCK_SPACING = { across: 18, down: 28, side: 24, top: 26, bottom: 22, widest: Infinity };
/** A jump over more layers than this is drawn straight, instead of having room made for it. */
const LONGEST_ROUTE = 12;

/** @returns {Item} */
function newItem(width = 0, height = 0) {
  return { x: 0, y: 0, width, height, above: [], children: [], rank: 0 };
}

/** Puts each item one layer below the lowest of those above it. @param {Item[]} items In topological order. */
function rank(items) {
  for (const item of items) item.rank = largest(item.above.map((other) => other.rank + 1));
}

/**
 * Places the ranked children of `parent`, each as near as possible to the middle of those above it.
 * @param {Item} parent @param {typeof NODE_SPACING} spacing
 */
function arrange(parent, spacing) {
  const layers = Map.groupBy(
    parent.children.toSorted((a, b) => a.rank - b.rank),
    (item) => item.rank,
  );
  let y = spacing.top;
  for (const layer of layers.values()) {
    for (const item of layer) {
      const middles = item.above.reduce((sum, other) => sum + other.x + other.width / 2, 0);
      // Nodes stay in a column, and blocks may drift.
      item.x = (middles / (item.above.length || 1)) * (spacing === NODE_SPACING ? 0.5 : 1) - item.width / 2;
    }
    layer.sort((a, b) => a.x + a.width / 2 - (b.x + b.width / 2));
    for (const line of wrap(layer, spacing)) {
      let [end, displacement] = [-Infinity, 0];
      for (const item of line) {
        const x = Math.max(item.x, end);
        displacement += x - item.x;
        [item.x, item.y, end] = [x, y, x + item.width + spacing.across];
      }
      for (const item of line) item.x -= displacement / line.length;
      const height = largest(line.map((item) => item.height));
      for (const item of line) item.height ||= height;
      y += height + spacing.down;
    }
  }
  const left = -largest(parent.children.map((item) => -item.x));
  const width = largest(parent.children.map((item) => item.x + item.width)) - left;
  parent.width = Math.max(parent.width, width + 2 * spacing.side);
  parent.height = parent.children.length ? y - spacing.down + spacing.bottom : spacing.top;
  for (const item of parent.children) item.x += (parent.width - width) / 2 - left;
}

/** @param {Item[]} layer @param {typeof NODE_SPACING} spacing */
function wrap(layer, spacing) {
  /** @type {Item[][]} */
  const lines = [[]];
  let width = 0;
  for (const item of layer) {
    if (width > 0 && width + item.width > spacing.widest) [width, lines[lines.length]] = [0, []];
    lines[lines.length - 1].push(item);
    width += item.width + spacing.across;
  }
  return lines;
}

/** @param {string} text */
function shorten(text) {
  const label = text
    .replace(/ (reason|site|reads|writes|results|address|id|marks|policy)=\S+/g, "")
    .replace(/\d+:\d+\[/, "[")
    .replace(/0x\w{5,}(\w{3})/g, "…$1");
  return label.length > LONGEST_LABEL ? `${label.slice(0, LONGEST_LABEL - 1)}…` : label;
}

/** @param {Block} block @param {Map<number | null, NodeBox>} nodes Gets its nodes. @returns {BlockBox} */
function layOutBlock({ rows: [title, ...rows], isCold }, nodes) {
  const box = { ...newItem(shorten(title.text).length * LETTER_WIDTH + 16), title, isCold };
  /** @type {Map<number | null, NodeBox>} */
  const own = new Map();
  for (const row of rows.filter(({ node }) => node !== null)) {
    const label = shorten(row.text);
    const above = row.inputs.flatMap(([input]) => own.get(input) ?? []);
    const node = { ...newItem(label.length * LETTER_WIDTH + 10, NODE_HEIGHT), row, label };
    // A phi takes its inputs from other blocks, even if they are computed here.
    own.set(row.node, Object.assign(node, { above: row.text.includes("= phi.") ? [] : above }));
    nodes.set(row.node, node);
  }
  box.children = [...own.values()];
  rank(box.children);
  const last = own.get(rows[rows.length - 1]?.node);
  if (last && last.row.mark !== "removed") {
    last.rank = largest(box.children.map((item) => (item === last ? 0 : item.rank + 1)));
  }
  arrange(box, NODE_SPACING);
  return box;
}

/** Puts each block and each loop into the box of the loop around it. @param {Graph} graph @param {BlockBox[]} blocks */
function nest(graph, blocks) {
  const [root, loops] = [newItem(), graph.loops.map(() => newItem())];
  // The boxes around each block, from the root down to its own.
  const paths = graph.blocks.map((block, index) => {
    const around = loopsAround(graph, block.loop).map((loop) => loops[loop]);
    return [root, ...around.reverse(), blocks[index]];
  });
  /** Parents come before their children. @type {Set<Item>} */
  const known = new Set([root]);
  for (const path of paths) {
    path.forEach((item, depth) => {
      if (!known.has(item)) path[depth - 1].children.push(item);
      known.add(item);
    });
  }
  return { root, loops, paths, known };
}

/** @param {Graph} graph @returns {Layout} */
function layOut(graph) {
  /** @type {Map<number | null, NodeBox>} */
  const nodes = new Map();
  const blocks = graph.blocks.map((block) => layOutBlock(block, nodes));
  const { root, loops, paths, known } = nest(graph, blocks);

  /** @type {Layout["backEdges"]} */
  const backEdges = [];
  const forward = graph.blocks.flatMap(({ successors }, from) =>
    successors.flatMap((to) => {
      if (to <= from) {
        backEdges.push({ from: blocks[from], to: blocks[to], loop: paths[to][paths[to].length - 2] });
        return [];
      }
      const depth = paths[from].findIndex((item, level) => item !== paths[to][level]);
      const [source, target] = [paths[from][depth], paths[to][depth]];
      target.above.push(source);
      return [{ from: blocks[from], to: blocks[to], parent: paths[from][depth - 1], source, target }];
    }),
  );
  const regions = [...known].filter((item) => !("title" in item));
  for (const region of regions) rank(region.children);
  const jumps = forward.map(({ from, to, parent, source, target }) => ({
    from,
    to,
    through: route(parent, source, target),
  }));
  for (const region of regions.toReversed()) arrange(region, BLOCK_SPACING);
  for (const parent of known) {
    for (const child of parent.children) [child.x, child.y] = [child.x + parent.x, child.y + parent.y];
  }

  return { bounds: root, nodes: [...nodes.values()], blocks, loops, jumps, backEdges, edges: edgesOf(nodes) };
}

/** @param {Map<number | null, NodeBox>} nodes */
function edgesOf(nodes) {
  return [...nodes.values()].flatMap((to) =>
    to.row.inputs.flatMap(([input, kind]) => {
      const from = nodes.get(input);
      return from && to.row.mark !== "removed" ? [{ from, to, kind }] : [];
    }),
  );
}

/** Reserves a lane in each layer that a jump crosses. @param {Item} parent @param {Item} source @param {Item} target */
function route(parent, source, target) {
  const lanes = [];
  let last = source;
  while (last.rank + 1 < target.rank && target.rank - source.rank <= LONGEST_ROUTE) {
    last = { ...newItem(), rank: last.rank + 1, above: [last] };
    lanes.push(last);
  }
  parent.children.push(...lanes);
  target.above[target.above.indexOf(source)] = last;
  return lanes;
}
