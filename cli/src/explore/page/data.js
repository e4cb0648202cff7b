// The data in the page, as `explore/render.rs` writes it. An *origin* is an index into `Details.origins`.

/**
 * @typedef {object} Index
 * @property {string} title
 * @property {string} target
 * @property {string | null} error What ended the script.
 * @property {Record<string, string>} passes The summary of each.
 * @property {{name: string, text: string | null}[]} sources
 * @property {Summary[]} compilations
 * @property {JitEvent[]} events
 *
 * @typedef {object} Summary
 * @property {number} number
 * @property {string} title
 * @property {number} bytes
 * @property {number} milliseconds Spent compiling it.
 * @property {number} share Of the script's time, the part spent in its code and in the library calls of that.
 * @property {number | null} replaces The compilation of the same function or loop before it.
 * @property {boolean} runsAway Whether splitting would go on for ever without the progress rule.
 *
 * @typedef {object} JitEvent
 * @property {number} milliseconds
 * @property {"compiled" | "deoptimized" | "invalidated" | "refused"} kind
 * @property {number | null} number The compilation.
 * @property {string} place
 * @property {number | null} file An index into `Index.sources`.
 * @property {number} line
 * @property {number[]} origins Those of its instruction.
 * @property {string} text
 *
 * @typedef {object} Details One compilation.
 * @property {{name: string, source: number, rows: [text: string, line: number, profile: string][]}[]} functions
 * @property {[func: number, pc: number, caller: number | null][]} origins
 * @property {[pass: string, origin: number, text: string][]} remarks
 * @property {PackedRow[]} rows The distinct lines of all its graphs.
 * @property {Step[]} steps
 * @property {{with: Step[], without: Step[], runsAway: boolean} | null} study Splitting, run again.
 * @property {CodeRow[]} clif
 * @property {CodeRow[]} assembly
 *
 * @typedef {"control" | "owner" | "dependency" | "memory" | "state" | "value"} EdgeKind
 * @typedef {[node: number | null, text: string, kind: string, origin: number | null,
 *   inputs: [number, EdgeKind][]]} PackedRow
 * @typedef {[text: string, node: number | null, origin: number | null]} CodeRow
 *
 * @typedef {object} Step The graph after a pass or a round. Its blocks are in reverse postorder.
 * @property {string} pass
 * @property {number | null} round
 * @property {number} nodes
 * @property {number} phis
 * @property {[rows: number[], successors: number[], loop: number | null, isCold: boolean][]} blocks
 * @property {[header: number, parent: number | null][]} loops
 */

/** @returns {Index} */
function readIndex() {
  return JSON.parse(byId("index").textContent);
}

/** @param {number} number @returns {Promise<Details>} */
function unpack(number) {
  const text = atob(byId(`pack-${number}`).textContent);
  const bytes = Uint8Array.from(text, (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate-raw"))).json();
}

/** The source line of an origin. @param {Details} details @param {number} origin */
function placeOf(details, origin) {
  const [func, pc] = details.origins[origin];
  const { source, rows } = details.functions[func];
  return { source, line: rows[pc][1] };
}

/**
 * The origins that pass `test`, and those that were inlined at them.
 * @param {Details} details @param {(origin: number) => boolean} test
 */
function originsWhere(details, test) {
  /** @type {Set<number>} */
  const found = new Set();
  // A call's origin comes before those of its callee.
  details.origins.forEach(([, , caller], origin) => {
    if (test(origin) || (caller !== null && found.has(caller))) found.add(origin);
  });
  return found;
}
