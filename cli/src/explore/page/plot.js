// The number of phis after each round of splitting, with the progress rule and without.

/** @typedef {"with" | "without"} Series */

const PLOT = { left: 30, right: 230, top: 10, bottom: 108 };
/** @type {Series[]} */
const SERIES = ["without", "with"];

/** @param {string} tag @param {Record<string, string | number>} attributes */
function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text;
  return element;
}

/**
 * @param {Record<Series, Step[]>} study @param {Step} current
 * @param {(series: Series, index: number) => void} onPick
 */
function drawPlot(study, current, onPick) {
  const { left, right, top, bottom } = PLOT;
  const rounds = largest([1, ...SERIES.map((series) => study[series].length - 1)]);
  const most = largest([1, ...SERIES.flatMap((series) => study[series].map((step) => step.phis))]);
  /** @type {(step: Step, round: number) => number[]} */
  const point = (step, round) => [
    left + (round / rounds) * (right - left),
    bottom - (step.phis / most) * (bottom - top),
  ];
  const curves = SERIES.flatMap((series) => {
    const dots = study[series].map((step, round) => {
      const [cx, cy] = point(step, round);
      const dot = shape("circle", { cx, cy, r: step === current ? 5 : 2.2, class: series });
      dot.append(shape("title", {}, `round ${round}: ${step.phis} phis`));
      dot.onclick = () => onPick(series, round);
      return dot;
    });
    return [shape("polyline", { points: study[series].map(point).join(" "), class: series }), ...dots];
  });
  byId("plot").replaceChildren(
    shape("polyline", { points: `${left},${top} ${left},${bottom} ${right},${bottom}`, class: "axis" }),
    shape("text", { x: left - 6, y: top + 4, "text-anchor": "end" }, String(most)),
    shape("text", { x: left - 6, y: bottom + 4, "text-anchor": "end" }, "0"),
    shape("text", { x: right, y: bottom + 14, "text-anchor": "end" }, `round ${rounds}`),
    ...curves,
  );
}
