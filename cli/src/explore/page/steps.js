// Compares a step with the one before it. A node keeps its number from pass to pass.

/**
 * @typedef {object} GraphRow
 * @property {number | null} node
 * @property {string} text
 * @property {string} kind
 * @property {number | null} origin
 * @property {[number, EdgeKind][]} inputs
 * @property {"" | "added" | "removed" | "changed"} mark
 *
 * @typedef {{rows: GraphRow[], successors: number[], loop: number | null, isCold: boolean}} Block
 * @typedef {{blocks: Block[], loops: Step["loops"]}} Graph
 */

/**
 * A round is shown as a tidied copy, whose exit markers take numbers that later go to other nodes.
 * So a node is known by its operation too. @param {PackedRow} row
 */
function identity([node, text, kind]) {
  return kind === "label" ? `${node}` : `${node} ${text.match(/^(?:\w+ = )?(\S+)/)?.[1]}`;
}

/** The rows of a step's nodes, in order. @param {Details} details @param {Step} step */
function rowsByNode(details, step) {
  const rows = step.blocks.flatMap(([numbers]) => numbers.map((number) => details.rows[number]));
  return new Map(rows.filter(([node]) => node !== null).map((row) => [identity(row), row]));
}

/**
 * The graph of `step` with what changed marked. A removed node follows the last survivor before it.
 * @param {Details} details @param {Step} step @param {Step | undefined} previous @returns {Graph}
 */
function compare(details, step, previous) {
  const now = rowsByNode(details, step);
  const before = previous ? rowsByNode(details, previous) : now;
  /** @type {(row: PackedRow, mark: GraphRow["mark"]) => GraphRow} */
  const marked = ([node, text, kind, origin, inputs], mark) => ({ node, text, kind, origin, inputs, mark });

  /** @type {Map<string, GraphRow[]>} */
  const removedAfter = new Map();
  /** @type {GraphRow[]} */
  let removed = [];
  for (const [key, row] of before) {
    if (now.has(key)) removedAfter.set(key, (removed = []));
    // A negative number cannot be that of a living node.
    else if (row[2] !== "label") removed.push({ ...marked(row, "removed"), node: -Number(row[0]) });
  }

  // Blocks are numbered afresh after every pass, which changes no node.
  const essence = (/** @type {PackedRow} */ row) => row[1].replace(/\bb\d+/g, "");
  const markOf = (/** @type {PackedRow} */ row) => {
    const old = row[0] === null ? row : before.get(identity(row));
    if (!old) return "added";
    return old === row || essence(old) === essence(row) ? "" : "changed";
  };
  const blocks = step.blocks.map(([numbers, successors, loop, isCold]) => {
    const packed = numbers.map((number) => details.rows[number]);
    const rows = packed.flatMap((row) => [
      marked(row, markOf(row)),
      ...(removedAfter.get(identity(row)) ?? []),
    ]);
    return { rows, successors, loop, isCold };
  });
  return { blocks, loops: step.loops };
}

/** How many nodes each step added and removed. @param {Details} details @param {Step[]} steps */
function countChanges(details, steps) {
  const rows = steps.map((step) => rowsByNode(details, step));
  return rows.map((now, index) => {
    const before = rows[index - 1] ?? now;
    const added = [...now.keys()].filter((node) => !before.has(node)).length;
    return { added, removed: before.size + added - now.size };
  });
}

/** @param {Graph} graph @param {number | null} loop */
function loopsAround(graph, loop) {
  const loops = [];
  for (; loop !== null; loop = graph.loops[loop][1]) loops.push(loop);
  return loops;
}
