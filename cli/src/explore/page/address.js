// The view, and its form in the address: `#3&step=predicate&line=17`. What has its default value is left out.

/**
 * @typedef {object} View All that decides what the page shows.
 * @property {number} number The compilation.
 * @property {Series | null} study The series of the study whose rounds are listed instead of the passes.
 * @property {string | null} step One of `stepNames`. The default is the last step.
 * @property {number | null} file An index into `Index.sources`. The default follows the selection.
 * @property {number | null} line A selected line of `file`.
 * @property {number | null} event A selected event of the timeline.
 * @property {number | null} node A selected node.
 * @property {number[]} origins The selected instructions, or that of the selected node.
 * @property {string[]} toggled The check boxes that are not as they were at first.
 * @property {string | null} enlarged The name of a pane.
 * @property {number[]} camera The middle of the drawing and its zoom, once they have been changed by hand.
 */

/** @type {Pick<View, "line" | "event" | "node" | "origins">} */
const NO_SELECTION = { line: null, event: null, node: null, origins: [] };

/** Whatever makes no sense gets its default. @param {string} hash @returns {View} */
function parseAddress(hash) {
  const [number, ...rest] = hash.slice(1).split("&");
  const fields = new URLSearchParams(rest.join("&"));
  const words = (/** @type {string} */ name) => fields.get(name)?.split(",").filter(Boolean) ?? [];
  const numbers = (/** @type {string} */ name) => words(name).map(Number).filter(Number.isFinite);
  return {
    number: Number(number),
    study: SERIES.find((series) => series === fields.get("study")) ?? null,
    step: fields.get("step"),
    file: numbers("file").find((file) => file in index.sources) ?? null,
    line: numbers("line").at(0) ?? null,
    event: numbers("event").find((event) => event in index.events) ?? null,
    node: numbers("node").at(0) ?? null,
    origins: numbers("origins"),
    toggled: words("toggled"),
    enlarged: fields.get("enlarged"),
    camera: numbers("camera"),
  };
}

/** @param {View} view */
function formatAddress({ number, ...rest }) {
  const fields = Object.entries(rest).map(([name, value]) => [name, String(value ?? "")]);
  const given = fields.filter(([, text]) => text).map(([name, text]) => `&${name}=${encodeURI(text)}`);
  return `#${number}${given.join("")}`;
}

/** A name for each step: its pass, with a count from the pass's second step on. @param {Step[]} steps */
function stepNames(steps, isStudy = false) {
  if (isStudy) return steps.map(({ round }) => String(round ?? 0));
  return steps.map(({ pass }, at) => {
    const earlier = steps.slice(0, at).filter((step) => step.pass === pass).length;
    return earlier ? `${pass}.${earlier + 1}` : pass;
  });
}
