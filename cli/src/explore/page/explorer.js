// Fills the panes with one compilation, as a view asks.

class Explorer {
  /** What is shown. Only the panes that a new view affects are filled again. @type {View | null} */
  view = null;
  /** @type {Selected} */
  selected = { origins: new Set(), node: null, file: null, line: null };
  file = -1;
  /** @type {Step[]} */
  steps = [];
  /** @type {string[]} */
  names = [];
  position = 0;

  /** @param {Details} details */
  constructor(details) {
    this.details = details;
    panes.bytecode.show(this.bytecodeRows());
    panes.clif.show(details.clif.map(([text, node, origin]) => ({ text, ...link(node, origin) })));
    panes.assembly.show(details.assembly.map(([text, node, origin]) => ({ text, ...link(node, origin) })));
    summarizeStudy(details.study);
    for (const pane of Object.values(panes)) pane.element.scrollTo(0, 0);
    panes.bytecode.reveal((row) => row.origins.includes(0));
  }

  /** @param {View} view */
  show(view) {
    const [old, { details }] = [this.view, this];
    const differs = (/** @type {(keyof View)[]} */ ...keys) =>
      !old || keys.some((key) => String(old[key]) !== String(view[key]));
    [this.view, this.selected] = [view, selectionOf(details, view)];
    const file = view.file ?? this.selected.file ?? details.functions[0].source;
    if (file !== this.file) this.showSource(file);
    if (differs("study")) this.listSteps(details.study && view.study);
    if (differs("study", "step", "toggled")) this.showStep(view, !old);
    this.revealSelection();
    const [x, y, zoom] = view.camera;
    if (zoom > 0) drawing.look(x, y, zoom);
  }

  bytecodeRows() {
    const { functions, origins } = this.details;
    const atInstruction = Map.groupBy(origins.keys(), (origin) => origins[origin].slice(0, 2).join());
    return functions.flatMap(({ name, rows }, func) => [
      { text: name, className: "heading", ...link(null, null) },
      ...rows.map(([text, , note], pc) => {
        const origins = atInstruction.get(`${func},${pc}`) ?? [];
        const className = origins.length ? "" : "unused";
        return { text: compact(text), note, origins, className, pick: () => select({ origins }) };
      }),
    ]);
  }

  /** @param {number} file */
  showSource(file) {
    this.file = file;
    const files = new Set([...this.details.functions.map(({ source }) => source), file]);
    sourceMenu.replaceChildren(...[...files].map((at) => new Option(fileName(at), String(at))));
    sourceMenu.value = String(file);
    const onLine = Map.groupBy(this.details.origins.keys(), (origin) => {
      const place = placeOf(this.details, origin);
      return place.source === file ? place.line : 0;
    });
    const source = index.sources[file].text ?? "-- The text of this chunk is not available.";
    const lines = source.split(/\r\n|\n\r|\n|\r/);
    const width = String(lines.length).length;
    panes.source.show(
      lines.map((text, at) => ({
        text,
        gutter: String(at + 1).padStart(width),
        origins: onLine.get(at + 1) ?? [],
        className: onLine.has(at + 1) ? "" : "unused",
        pick: () => select({ file, line: at + 1 }),
      })),
    );
    // The first origin in a file is where the compilation enters it.
    const first = [...onLine.keys()].find((line) => line > 0);
    panes.source.reveal((_, at) => at + 1 === first);
  }

  /** @param {Row} row @param {number} at */
  emphasisOfLine(row, at) {
    const { file, line } = this.selected;
    return file === this.file && line === at + 1 ? "selected" : emphasisOf(this.selected, row);
  }

  /** Lists the passes, or the rounds of one series of the study. @param {Series | null} series */
  listSteps(series) {
    const { study, steps } = this.details;
    this.steps = series && study ? study[series] : steps;
    this.names = stepNames(this.steps, series !== null);
    for (const name of SERIES) byId(`study-${name}`).ariaPressed = String(name === series);
    byId("study-end").hidden = !series;
    const buttons = this.steps.map(({ pass, round, phis }, at) => {
      const { addedCount, removed } = matchingAt(this.details, this.steps, at);
      const titles = series
        ? ["before splitting", `round ${round}: ${phis} phis`]
        : ["lifted from bytecode", `${pass}${round ? ` ${round}` : ""}`];
      const button = make(
        "button",
        "step",
        make("span", "", titles[Math.min(at, 1)]),
        make("span", "plus", addedCount ? `+${addedCount}` : ""),
        make("span", "minus", removed.size ? `−${removed.size}` : ""),
      );
      button.onclick = () => navigate({ step: this.names[at], camera: [] });
      return button;
    });
    byId("steps").replaceChildren(...buttons);
  }

  /** @param {View} view @param {boolean} isNewGraph */
  showStep(view, isNewGraph) {
    const named = this.names.indexOf(view.step ?? "");
    this.position = named < 0 ? this.steps.length - 1 : named;
    const [step, buttons] = [this.steps[this.position], [...byId("steps").querySelectorAll("button")]];
    // Tab stops only at the current step, since the arrows lead to the others.
    buttons.forEach((button, at) => {
      [button.ariaCurrent, button.tabIndex] = at === this.position ? ["true", 0] : ["false", -1];
    });
    if (byId("steps").contains(document.activeElement)) buttons[this.position].focus();
    buttons[this.position].scrollIntoView({ block: "nearest" });
    byId("counts").textContent =
      `${step.nodes} nodes, ${plural(step.phis, "phi")}, ${plural(step.blocks.length, "block")}, ${plural(step.loops.length, "loop")}`;
    this.describe(step);
    if (this.details.study) {
      drawPlot(this.details.study, step, (study, round) =>
        navigate({ study, step: String(round), camera: [] }),
      );
    }
    this.showGraph(markChanges(this.details, this.steps, this.position), isNewGraph);
  }

  /** @param {Graph} graph @param {boolean} isNewGraph */
  showGraph(graph, isNewGraph) {
    const [showsStates, showsRemoved] = [isChecked("show-states"), isChecked("show-removed")];
    for (const block of graph.blocks) {
      block.rows = block.rows.filter(
        (row) => (showsStates || row.kind !== "state") && (showsRemoved || row.mark !== "removed"),
      );
    }
    const rows = graph.blocks.flatMap((block) => {
      const bars = "│".repeat(loopsAround(graph, block.loop).length);
      return block.rows.map(({ node, text, kind, origin, mark }) => ({
        gutter: `${{ added: "+", removed: "−", changed: "~", "": " " }[mark]}${bars}`,
        text: kind === "label" ? text : `  ${text}`,
        className: `${kind} ${mark}`,
        ...link(node, origin),
      }));
    });
    panes.text.show(rows);
    drawing.show(layOut(graph), isNewGraph);
    // What is being followed matters more than what has changed.
    if (rows.some((row) => emphasisOf(this.selected, row))) return;
    panes.text.reveal((row) => /added|removed/.test(row.className ?? ""));
    if (!isNewGraph) drawing.reveal((row) => row.mark === "added" || row.mark === "removed");
  }

  /** Says what the pass is for, and what it remarked on in any of its runs. @param {Step} step */
  describe(step) {
    const isStudy = this.steps !== this.details.steps;
    const remarks = isStudy ? [] : this.details.remarks.filter(([pass]) => pass === step.pass);
    const alike = Map.groupBy(
      remarks,
      ([, origin, text]) => `line ${placeOf(this.details, origin).line}: ${text}`,
    );
    const buttons = [...alike].map(([text, group]) => {
      const button = make("button", "", text, group.length > 1 ? ` (${group.length} times)` : "");
      button.onclick = () => select({ origins: [...new Set(group.map(([, origin]) => origin))] });
      return button;
    });
    const summary = index.passes[step.pass] ?? "the graph that the passes start from";
    byId("about").replaceChildren(make("b", "", step.pass), `: ${summary}`, ...buttons);
  }

  /** Brings the selection into view in every pane: the very node or line if it is there, or else what is related. */
  revealSelection() {
    for (const pane of Object.values(panes)) {
      const best = pane.rows.some((row, at) => pane.emphasis(row, at) === "selected")
        ? "selected"
        : "related";
      pane.reveal((row, at) => pane.emphasis(row, at) === best);
    }
    const hasNode = drawing.layout?.nodes.some(({ row }) => drawing.emphasis(row) === "selected");
    drawing.reveal((row) => drawing.emphasis(row) === (hasNode ? "selected" : "related"));
    drawing.refresh();
  }
}

/** Leaves room for the profile beside an instruction. @param {string} text */
function compact(text) {
  return text.replace(/ \{ (.*?) \}/, (_, operands) => ` ${operands.replace(/\w+: /g, "")}`);
}

/** A long path by its last two parts, since the menu is narrow. @param {number} file */
function fileName(file) {
  const { name } = index.sources[file];
  return name.startsWith("[") ? name : name.split("/").slice(-2).join("/");
}
