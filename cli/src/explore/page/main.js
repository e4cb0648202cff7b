// Makes the panes, and keeps the page and its address on the same view.

const index = readIndex();
const sourceMenu = /** @type {HTMLSelectElement} */ (byId("sources"));
/** The view that was asked for last. Its compilation may still be being unpacked. */
let view = viewInAddress();
/** @type {Explorer | undefined} */
let explorer;

const emphasis = (/** @type {Parameters<typeof emphasisOf>[1]} */ row) =>
  explorer ? emphasisOf(explorer.selected, row) : "";
const panes = {
  source: new Listing("source", (row, at) => explorer?.emphasisOfLine(row, at) ?? ""),
  bytecode: new Listing("bytecode", emphasis),
  text: new Listing("text", emphasis),
  clif: new Listing("clif", emphasis),
  assembly: new Listing("assembly", emphasis),
};
const drawing = new Drawing(/** @type {HTMLCanvasElement} */ (byId("graph")), (row) =>
  link(row?.node ?? null, row?.origin ?? null).pick(),
);
drawing.emphasis = ({ node, origin }) => emphasis(link(node, origin));
const picker = new Picker(index.compilations, (number) => navigate(startOf(number)));
const timeline = new Timeline(index.events, (event) => {
  const { number } = summaryOf(index.events[event].number) ?? view;
  select({ ...(number === view.number ? {} : startOf(number)), event });
});

/** @param {number | null} number */
function summaryOf(number) {
  return index.compilations.find((summary) => summary.number === number);
}

/** The first view of a compilation, with the page arranged as it is now. @param {number} number @returns {View} */
function startOf(number) {
  return { ...parseAddress(`#${number}`), toggled: view.toggled, enlarged: view.enlarged };
}

/** Without a compilation in the address, the page shows the costliest, or one of the next that has a runaway to study. */
function viewInAddress() {
  const asked = parseAddress(location.hash);
  if (summaryOf(asked.number)) return asked;
  const costliest = byShare(index.compilations).slice(0, 3);
  return parseAddress(`#${(costliest.find(({ runsAway }) => runsAway) ?? costliest.at(0))?.number}`);
}

/** Changes the view. Back returns to the old one, unless this `replaces` it. @param {Partial<View>} changes */
function navigate(changes, replaces = false) {
  view = { ...view, ...changes };
  const address = formatAddress(view);
  if (address !== location.hash) history[replaces ? "replaceState" : "pushState"](null, "", address);
  void showView();
}

async function showView() {
  const summary = summaryOf(view.number);
  if (!summary) return;
  showControls(view);
  if (explorer?.view?.number !== summary.number) {
    const details = await unpack(summary.number);
    // Another may have been chosen meanwhile.
    if (view.number !== summary.number) return;
    showSummary(summary);
    explorer = new Explorer(details);
  }
  explorer.show(view);
  timeline.highlight(view.number, view.event);
  document.body.dataset.shown = String(view.number);
}

/** @param {Summary} summary */
function showSummary({ number, title, share, bytes, milliseconds, replaces }) {
  byId("compilation").textContent = `#${number} ${title} ▾`;
  const successor = index.compilations.find((other) => other.replaces === number)?.number;
  const mention = (/** @type {string} */ words, /** @type {number | null | undefined} */ other) =>
    other ? [`, ${words} `, Object.assign(make("a", "", `#${other}`), { href: `#${other}` })] : [];
  byId("summary").replaceChildren(
    `${percent(share)} of the time, ${bytes} bytes in ${milliseconds.toFixed(1)} ms`,
    ...mention("replaces", replaces),
    ...mention("replaced by", successor),
  );
}

function start() {
  document.title = `${index.title}: moontide explorer`;
  byId("title").textContent = byId("title").title = index.title;
  byId("target").textContent = index.target;
  byId("error").hidden = index.error === null;
  byId("error").textContent = `The script ended in an error: ${index.error}`;
  connectControls();
  if (!index.compilations.length) {
    byId("compilation").hidden = true;
    byId("notice").hidden = false;
    byId("notice").textContent =
      "Nothing ran often enough to be compiled. With --jit=eager, a few runs are enough.";
    return;
  }
  // This comes with Back and Forward, and when the address is edited.
  window.onpopstate = () => navigate(viewInAddress(), true);
  navigate({}, true);
}

start();
