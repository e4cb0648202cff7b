// Finds which nodes of a step are those of the step before.
//
// Most nodes keep their number. But a round is shown as a tidied copy of the graph, and what tidying adds,
// mainly exit markers, gets new numbers each time. Such a node is known by its operation and its inputs.

const EXIT_MARKERS = new Set(["loop_exit", "exit_value", "exit_effect"]);

/** @param {PackedRow} row */
function operationOf([, text, kind]) {
  return kind === "label" ? kind : (text.match(/^(?:\w+ = )?(\S+)/)?.[1] ?? "");
}

/** The rows of a step's nodes, in order. @param {Details} details @param {Step} step */
function nodeRows(details, step) {
  const rows = step.blocks.flatMap(([numbers]) => numbers.map((number) => details.rows[number]));
  return rows.filter(([node]) => node !== null);
}

/**
 * What a row computes, without its own name and without the numbers of blocks, which change in every step.
 * @param {PackedRow} row @param {(node: number) => number | string} rename
 */
function meaningOf([, text], rename) {
  const operation = text.replace(/^\w+ = /, "").replace(/\bb\d+/g, "");
  return operation.replace(/\b[vmcs](\d+)\b/g, (_, node) => `%${rename(Number(node))}`);
}

/** The nodes of two steps, paired. */
class Matching {
  /** By the number of a new node, its old row. @type {Map<number | null, PackedRow>} */
  oldRows = new Map();

  /** @param {PackedRow[]} before @param {PackedRow[]} now */
  constructor(before, now) {
    /** The old rows that have no partner. */
    this.removed = new Set(before);
    this.byNumber = new Map(before.map((row) => [row[0], row]));
    const pairByNumber = (/** @type {PackedRow} */ row) => {
      const old = this.byNumber.get(row[0]);
      if (old && (old === row || operationOf(old) === operationOf(row))) this.pair(row, old);
    };
    now.filter((row) => !EXIT_MARKERS.has(operationOf(row))).forEach(pairByNumber);

    const bySignature = Map.groupBy(this.removed, (row) => this.signature(row, (node) => node));
    // Inputs come before their users, so they have been paired by then.
    for (const row of now.filter(([node]) => !this.oldRows.has(node))) {
      const signature = this.signature(row, (node) => this.oldNumber(node));
      const old = bySignature.get(signature)?.shift();
      if (old) this.pair(row, old);
    }
    // What is left of the markers may have been given other inputs.
    now.filter(([node]) => !this.oldRows.has(node)).forEach(pairByNumber);
    this.addedCount = now.length - this.oldRows.size;
  }

  /** @param {PackedRow} row @param {PackedRow} old */
  pair(row, old) {
    if (this.removed.delete(old)) this.oldRows.set(row[0], old);
  }

  /**
   * A constant has no row, and keeps its number. A new node must not pass for the old one of its number.
   * @param {number} node
   */
  oldNumber(node) {
    return this.oldRows.get(node)?.[0] ?? (this.byNumber.has(node) ? "new" : node);
  }

  /** Its meaning and its place in the control flow. @param {PackedRow} row @param {(node: number) => number | string} rename */
  signature(row, rename) {
    const anchors = row[4].filter(([, kind]) => kind === "control" || kind === "owner");
    return `${meaningOf(row, rename)} at ${anchors.map(([node]) => rename(node)).join()}`;
  }

  /** @param {PackedRow} row A row of the newer step. @returns {GraphRow["mark"]} */
  markOf(row) {
    if (row[0] === null) return "";
    const old = this.oldRows.get(row[0]);
    if (!old) return "added";
    const meaning = meaningOf(row, (node) => this.oldNumber(node));
    return meaning === meaningOf(old, (node) => node) ? "" : "changed";
  }
}

/** @type {WeakMap<Step, Matching>} */
const knownMatchings = new WeakMap();

/** The first step is matched with itself. @param {Details} details @param {Step[]} steps @param {number} position */
function matchingAt(details, steps, position) {
  const [step, previous] = [steps[position], steps[Math.max(0, position - 1)]];
  const matching =
    knownMatchings.get(step) ?? new Matching(nodeRows(details, previous), nodeRows(details, step));
  knownMatchings.set(step, matching);
  return matching;
}
