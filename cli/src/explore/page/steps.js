// The graph of a step, with marks for what changed since the step before.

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

/** @param {PackedRow} row @param {GraphRow["mark"]} mark @returns {GraphRow} */
function marked([node, text, kind, origin, inputs], mark) {
  return { node, text, kind, origin, inputs, mark };
}

/** @param {Details} details @param {Step[]} steps @param {number} position @returns {Graph} */
function markChanges(details, steps, position) {
  const [step, matching] = [steps[position], matchingAt(details, steps, position)];
  const removedAfter = placeRemoved(details, step, steps[position - 1] ?? step, matching);
  const blocks = step.blocks.map(([numbers, successors, loop, isCold]) => {
    const packed = numbers.map((number) => details.rows[number]);
    const rows = packed.flatMap((row) => [
      marked(row, matching.markOf(row)),
      ...(removedAfter.get(row[0]) ?? []),
    ]);
    return { rows, successors, loop, isCold };
  });
  return { blocks, loops: step.loops };
}

/**
 * The removed nodes, by the node that each is shown after: the last one before it that has stayed in place.
 * One that has moved, as out of a loop, must not take them along.
 * @param {Details} details @param {Step} step @param {Step} previous @param {Matching} matching
 */
function placeRemoved(details, step, previous, matching) {
  /** @typedef {{node: number | null, block: number, depth: number}} Place */
  /** Where each old row is now. @type {Map<PackedRow | undefined, Place>} */
  const places = new Map();
  step.blocks.forEach(([numbers, , loop], block) => {
    const depth = loopsAround(step, loop).length;
    for (const [node] of numbers.map((number) => details.rows[number])) {
      places.set(matching.oldRows.get(node), { node, block, depth });
    }
  });

  /** @type {Map<number | null, GraphRow[]>} */
  const removedAfter = new Map();
  /** By old loop, the last place in it. A block that is gone is shown there. @type {Map<number | null, Place>} */
  const lastInLoop = new Map();
  /** @type {Place} */
  let anchor = { node: details.rows[step.blocks[0][0][0]][0], block: 0, depth: 0 };
  for (const [numbers, , loop] of previous.blocks) {
    const depth = loopsAround(previous, loop).length;
    anchor = lastInLoop.get(loop) ?? anchor;
    for (const row of numbers.map((number) => details.rows[number])) {
      const place = places.get(row);
      if (place) {
        const isPinned = row[4].some(([, kind]) => kind === "control") && place.depth === depth;
        if (row[2] === "label" || isPinned || place.block === anchor.block) anchor = place;
      } else if (matching.removed.has(row) && row[2] !== "label") {
        const rows = removedAfter.get(anchor.node) ?? [];
        // A negative number cannot be that of a living node.
        rows.push({ ...marked(row, "removed"), node: -Number(row[0]) });
        removedAfter.set(anchor.node, rows);
      }
    }
    lastInLoop.set(loop, anchor);
  }
  return removedAfter;
}

/** @param {Pick<Graph, "loops">} graph @param {number | null} loop */
function loopsAround(graph, loop) {
  const loops = [];
  for (; loop !== null; loop = graph.loops[loop][1]) loops.push(loop);
  return loops;
}
