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
      return shape("circle", { cx, cy, r: step === current ? 5 : 2.2, class: series });
    });
    return [shape("polyline", { points: study[series].map(point).join(" "), class: series }), ...dots];
  });

  // The points are small, so the pointer always means the nearest. A ring and a caption say which that is.
  const plot = /** @type {SVGSVGElement} */ (document.querySelector("#plot"));
  const [ring, caption] = [shape("circle", { class: "ring" }), shape("text", { x: left + 6, y: top + 4 })];
  const all = SERIES.flatMap((series) => study[series].map((step, round) => ({ series, step, round })));
  const nearest = (/** @type {MouseEvent} */ { clientX, clientY }) => {
    const pointer = new DOMPoint(clientX, clientY).matrixTransform(plot.getScreenCTM()?.inverse());
    return least(all, ({ step, round }) => {
      const [x, y] = point(step, round);
      return Math.hypot(x - pointer.x, y - pointer.y);
    });
  };
  plot.onpointermove = (event) => {
    const { step, round } = nearest(event);
    const [cx, cy] = point(step, round);
    for (const [name, value] of Object.entries({ cx, cy, r: 6 })) ring.setAttribute(name, String(value));
    caption.textContent = `round ${round}: ${step.phis} phis`;
  };
  plot.onclick = (event) => {
    const { series, round } = nearest(event);
    onPick(series, round);
  };
  plot.replaceChildren(
    shape("polyline", { points: `${left},${top} ${left},${bottom} ${right},${bottom}`, class: "axis" }),
    shape("text", { x: left - 6, y: top + 4, "text-anchor": "end" }, String(most)),
    shape("text", { x: left - 6, y: bottom + 4, "text-anchor": "end" }, "0"),
    shape("text", { x: right, y: bottom + 14, "text-anchor": "end" }, `round ${rounds}`),
    ...curves,
    ring,
    caption,
  );
}

/** @param {Details["study"]} study */
function summarizeStudy(study) {
  byId("study").hidden = !study;
  if (study) {
    const outcome = (/** @type {Step[]} */ steps) => plural(steps.length - 1, "round");
    const ending = study.runsAway ? `cut off after ${outcome(study.without)}` : outcome(study.without);
    byId("study-with").replaceChildren(make("span", "with", "● "), `With the rule: ${outcome(study.with)}`);
    byId("study-without").replaceChildren(make("span", "without", "● "), `Without: ${ending}`);
  }
}
