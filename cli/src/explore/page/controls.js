// The buttons, check boxes and keys. Each only asks for another view.

/** @type {EdgeKind[]} */
const LEGEND = ["control", "value", "memory", "dependency"];
/** In milliseconds. Browsers limit how often the address may change, so the drawing must first come to rest. */
const CAMERA_DELAY = 200;

function checkBoxes() {
  return [...document.querySelectorAll("input")].filter(({ type }) => type === "checkbox");
}

function connectControls() {
  byId("compilation").onclick = () => picker.open();
  sourceMenu.onchange = () => navigate({ file: Number(sourceMenu.value), line: null });
  for (const study of SERIES)
    byId(`study-${study}`).onclick = () => navigate({ study, step: "1", camera: [] });
  byId("study-end").onclick = () => navigate({ study: null, step: null, camera: [] });
  for (const kind of LEGEND) {
    const box = Object.assign(make("input", ""), {
      type: "checkbox",
      id: `show-${kind}`,
      defaultChecked: true,
    });
    byId("legend").appendChild(make("label", "", box, kind)).style.color = `var(--${kind})`;
  }
  for (const box of checkBoxes()) {
    box.onchange = () => {
      const toggled = checkBoxes().filter(({ checked, defaultChecked }) => checked !== defaultChecked);
      navigate({ toggled: toggled.map(({ id }) => id) });
    };
  }
  for (const heading of document.querySelectorAll("section:not(#step-pane) > h2")) {
    const [button, name] = [make("button", "enlarge", "⤢"), heading.parentElement?.id ?? null];
    button.title = button.ariaLabel = "Enlarge or restore this pane";
    button.onclick = () => navigate({ enlarged: view.enlarged === name ? null : name });
    heading.append(button);
  }
  connectCamera();
  document.onkeydown = pressKey;
}

function connectCamera() {
  let timer = 0;
  drawing.onMove = () => {
    const { x, y, zoom } = drawing.view;
    view = { ...view, camera: [x, y, zoom].map((part) => Number(part.toPrecision(6))) };
    drawing.look(view.camera[0], view.camera[1], view.camera[2]);
    clearTimeout(timer);
    timer = setTimeout(() => history.replaceState(null, "", formatAddress(view)), CAMERA_DELAY);
  };
  byId("fit").onclick = () => {
    if (drawing.layout) drawing.fit(drawing.layout.bounds);
    drawing.onMove();
  };
}

/** @param {View} view */
function showControls({ toggled, enlarged }) {
  for (const box of checkBoxes()) box.checked = box.defaultChecked !== toggled.includes(box.id);
  drawing.hiddenEdges = new Set(LEGEND.filter((kind) => !isChecked(`show-${kind}`)));
  const sections = [...document.querySelectorAll("section")].filter(({ id }) => id !== "step-pane");
  const large = sections.find(({ id }) => id === enlarged);
  for (const section of sections) {
    section.classList.toggle("enlarged", section === large);
    // Tab must not lead to a pane that is covered.
    section.inert = large !== undefined && section !== large;
  }
}

/** @param {KeyboardEvent} event */
function pressKey(event) {
  if (event.defaultPrevented || hasModifier(event) || picker.dialog.open || !explorer) return;
  const isInSteps = byId("steps").contains(document.activeElement);
  /** @type {Record<string, number>} */
  const moves = { ArrowLeft: -1, ArrowRight: 1, ...(isInSteps ? { ArrowUp: -1, ArrowDown: 1 } : {}) };
  if (event.key === "/") {
    picker.open();
  } else if (event.key === "Escape") {
    navigate(view.enlarged ? { enlarged: null } : NO_SELECTION);
  } else if (event.key in moves) {
    const step = explorer.names[explorer.position + moves[event.key]];
    // A key that is held down leaves one entry in the history.
    if (step) navigate({ step, camera: [] }, event.repeat);
  } else {
    return;
  }
  event.preventDefault();
}
