// Makes the panes, connects the controls, and opens the first compilation.

const index = readIndex();
const compilationMenu = /** @type {HTMLSelectElement} */ (byId("compilations"));
const sourceMenu = /** @type {HTMLSelectElement} */ (byId("sources"));
/** @type {Explorer | undefined} */
let explorer;

const newPane = (/** @type {string} */ id) => new Listing(id, (row) => explorer?.emphasis(row) ?? "");
const panes = {
  source: newPane("source"),
  bytecode: newPane("bytecode"),
  text: newPane("text"),
  clif: newPane("clif"),
  assembly: newPane("assembly"),
};
const drawing = new Drawing(/** @type {HTMLCanvasElement} */ (byId("graph")), (row) => {
  explorer?.link(row?.node ?? null, row?.origin ?? null).pick();
});
drawing.emphasis = ({ node, origin }) =>
  explorer?.emphasis({ node, origins: origin === null ? [] : [origin] }) ?? "";
const timeline = new Timeline(index.events, async (event) => {
  if (event.number !== null && event.number !== timeline.number) await openCompilation(event.number);
  explorer?.selectPlace(event);
});

/** @param {number} number */
async function openCompilation(number) {
  const summary = index.compilations.find((compilation) => compilation.number === number);
  if (!summary) return;
  compilationMenu.value = String(number);
  const details = await unpack(number);
  // Another may have been chosen meanwhile.
  if (compilationMenu.value !== String(number)) return;
  byId("summary").textContent =
    `${summary.bytes} bytes of machine code in ${summary.milliseconds.toFixed(1)} ms`;
  timeline.highlight(number);
  explorer = new Explorer(details);
  explorer.start();
  history.replaceState(null, "", `#${number}`);
  document.body.dataset.shown = String(number);
}

function connectControls() {
  compilationMenu.onchange = () => openCompilation(Number(compilationMenu.value));
  sourceMenu.onchange = () => explorer?.showSource(Number(sourceMenu.value));
  byId("show-states").onchange = byId("show-removed").onchange = () => explorer?.goTo(explorer.position);
  byId("fit").onclick = () => drawing.layout && drawing.fit(drawing.layout.bounds);
  for (const series of SERIES) byId(`study-${series}`).onclick = () => explorer?.listSteps(series, 1);
  byId("study-end").onclick = () => explorer?.listSteps(null, explorer.details.steps.length - 1);
  document.onkeydown = (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Escape") explorer?.select(new Set(), null);
    if (event.key === "ArrowLeft" || event.key === "ArrowRight") {
      event.preventDefault();
      explorer?.goTo(explorer.position + (event.key === "ArrowLeft" ? -1 : 1));
    }
  };
  for (const kind of /** @type {EdgeKind[]} */ (["control", "value", "memory", "dependency"])) {
    const box = Object.assign(make("input", ""), { type: "checkbox", checked: true });
    box.onchange = () => {
      drawing.hiddenEdges[box.checked ? "delete" : "add"](kind);
      drawing.refresh();
    };
    byId("legend").appendChild(make("label", "", box, kind)).style.color = `var(--${kind})`;
  }
  for (const heading of document.querySelectorAll("section:not(#step-pane) > h2")) {
    const button = heading.appendChild(make("button", "enlarge", "⤢"));
    button.title = "Enlarge or restore this pane";
    button.onclick = () => heading.parentElement?.classList.toggle("enlarged");
  }
}

function start() {
  document.title = `${index.title}: moontide explorer`;
  byId("title").textContent = index.title;
  byId("target").textContent = index.target;
  for (const { number, title, nodes } of index.compilations) {
    compilationMenu.add(new Option(`#${number} ${title}, ${nodes} nodes`, String(number)));
  }
  connectControls();
  const linked = index.compilations.find(({ number }) => location.hash === `#${number}`);
  const first = linked ?? index.compilations.find(({ runsAway }) => runsAway) ?? index.compilations.at(0);
  if (first) {
    void openCompilation(first.number);
  } else {
    byId("notice").hidden = false;
    byId("notice").textContent =
      "Nothing ran often enough to be compiled. With --jit=eager, a few runs are enough.";
  }
}

start();
