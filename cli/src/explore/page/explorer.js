// Ties the panes together. They are linked by the selection: some origins, and perhaps one node.

/** Shows one compilation. */
class Explorer {
  /** Which steps are listed: the pipeline's, or one series of the study. @type {Series | null} */
  series = null;
  position = 0;
  source = -1;
  /** @type {{origins: Set<number>, node: number | null}} */
  selection = { origins: new Set(), node: null };

  /** @param {Details} details */
  constructor(details) {
    this.details = details;
  }

  get steps() {
    return this.series && this.details.study ? this.details.study[this.series] : this.details.steps;
  }

  /** @param {{node?: number | null, origins: number[]}} row */
  emphasis({ node, origins }) {
    if (this.selection.node !== null && node === this.selection.node) return "selected";
    return origins.some((origin) => this.selection.origins.has(origin)) ? "related" : "";
  }

  /** What makes a row of a graph or of code take part in the selection. @param {number | null} node @param {number | null} origin */
  link(node, origin) {
    const origins = origin === null ? [] : [origin];
    return { node, origins, pick: () => this.select(new Set(origins), node) };
  }

  start() {
    const { functions, clif, assembly, study } = this.details;
    const sources = new Set(functions.map(({ source }) => source));
    sourceMenu.replaceChildren(
      ...[...sources].map((source) => new Option(index.sources[source].name, String(source))),
    );
    panes.bytecode.show(this.bytecodeRows());
    panes.clif.show(clif.map(([text, node, origin]) => ({ text, ...this.link(node, origin) })));
    panes.assembly.show(assembly.map(([text, node, origin]) => ({ text, ...this.link(node, origin) })));
    summarizeStudy(study);
    this.showSource(functions[0].source);
    for (const pane of Object.values(panes)) pane.element.scrollTo(0, 0);
    for (const pane of [panes.source, panes.bytecode]) pane.reveal((row) => row.origins.includes(0));
    this.listSteps(null, this.details.steps.length - 1, true);
  }

  bytecodeRows() {
    const { functions, origins } = this.details;
    const atInstruction = Map.groupBy(origins.keys(), (origin) => origins[origin].slice(0, 2).join());
    return functions.flatMap(({ name, rows }, func) => [
      { text: name, className: "heading", ...this.link(null, null) },
      ...rows.map(([text, , note], pc) => ({
        text: compact(text),
        note,
        ...this.linkAll(atInstruction.get(`${func},${pc}`)),
      })),
    ]);
  }

  /** The like of `link`, for a row of source or bytecode. @param {number[]} origins */
  linkAll(origins = []) {
    const pick = () =>
      this.select(
        originsWhere(this.details, (origin) => origins.includes(origin)),
        null,
      );
    return { origins, className: origins.length ? "" : "unused", pick };
  }

  /** @param {number} source */
  showSource(source) {
    this.source = source;
    sourceMenu.value = String(source);
    const onLine = Map.groupBy(this.details.origins.keys(), (origin) => {
      const place = placeOf(this.details, origin);
      return place.source === source ? place.line : 0;
    });
    const lines = (index.sources[source].text ?? "-- The text of this chunk is not available.").split(
      /\r\n|\n\r|\n|\r/,
    );
    const width = String(lines.length).length;
    panes.source.show(
      lines.map((text, at) => ({
        text,
        gutter: String(at + 1).padStart(width),
        ...this.linkAll(onLine.get(at + 1)),
      })),
    );
  }

  /** @param {Series | null} series @param {number} position */
  listSteps(series, position, isNewGraph = false) {
    this.series = series;
    for (const name of SERIES) byId(`study-${name}`).ariaPressed = String(name === series);
    byId("study-end").hidden = !series;
    const buttons = countChanges(this.details, this.steps).map(({ added, removed }, at) => {
      const counts = [
        make("span", "plus", added ? `+${added}` : ""),
        make("span", "minus", removed ? `−${removed}` : ""),
      ];
      const button = make("button", "step", make("span", "", this.nameOf(at)), ...counts);
      button.onclick = () => this.goTo(at);
      return button;
    });
    byId("steps").replaceChildren(...buttons);
    this.goTo(position, isNewGraph);
  }

  /** @param {number} position */
  nameOf(position) {
    const { pass, round } = this.steps[position];
    if (this.series) return round ? `round ${round}: ${this.steps[position].phis} phis` : "before splitting";
    return position === 0 ? "lifted from bytecode" : `${pass}${round ? ` ${round}` : ""}`;
  }

  /** @param {number} position */
  goTo(position, isNewGraph = false) {
    const step = this.steps[position];
    if (!step) return;
    this.position = position;
    [...byId("steps").children].forEach((button, at) => (button.ariaCurrent = String(at === position)));
    byId("steps").children[position].scrollIntoView({ block: "nearest" });
    byId("counts").textContent =
      `${step.nodes} nodes, ${plural(step.phis, "phi")}, ${plural(step.blocks.length, "block")}, ${plural(step.loops.length, "loop")}`;
    this.describe(step);
    if (this.details.study)
      drawPlot(this.details.study, step, (series, round) => this.listSteps(series, round));

    this.showGraph(compare(this.details, step, this.steps[position - 1]), isNewGraph);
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
      const bars = "│ ".repeat(loopsAround(graph, block.loop).length);
      return block.rows.map(({ node, text, kind, origin, mark }) => ({
        gutter: `${{ added: "+", removed: "−", changed: "~", "": " " }[mark]} ${bars}`,
        text: kind === "label" ? text : `  ${text}`,
        className: `${kind} ${mark}`,
        ...this.link(node, origin),
      }));
    });
    panes.text.show(rows);
    drawing.show(layOut(graph), isNewGraph);
    if (this.selection.node !== null) {
      this.reveal();
    } else {
      panes.text.reveal((row) => /added|removed/.test(row.className ?? ""));
      if (!isNewGraph) drawing.reveal((row) => row.mark === "added" || row.mark === "removed");
    }
  }

  /** Says what the pass is for, and what it remarked on in any of its runs. @param {Step} step */
  describe(step) {
    const remarks = this.series ? [] : this.details.remarks.filter(([pass]) => pass === step.pass);
    const alike = Map.groupBy(
      remarks,
      ([, origin, text]) => `line ${placeOf(this.details, origin).line}: ${text}`,
    );
    const buttons = [...alike].map(([text, group]) => {
      const button = make("button", "", text, group.length > 1 ? ` (${group.length} times)` : "");
      button.onclick = () => this.select(new Set(group.map(([, origin]) => origin)), null);
      return button;
    });
    const summary = index.passes[step.pass] ?? "the graph that the passes start from";
    byId("about").replaceChildren(make("b", "", step.pass), `: ${summary}`, ...buttons);
  }

  /** @param {Set<number>} origins @param {number | null} node */
  select(origins, node) {
    this.selection = { origins, node };
    const sources = [...origins].map((origin) => placeOf(this.details, origin).source);
    if (sources.length && !sources.includes(this.source)) this.showSource(sources[0]);
    this.reveal();
  }

  /** @param {JitEvent} event */
  selectPlace({ source, line }) {
    const isThere = (/** @type {number} */ origin) => {
      const place = placeOf(this.details, origin);
      return place.line === line && index.sources[place.source].name === source;
    };
    this.select(originsWhere(this.details, isThere), null);
  }

  /** Brings the selection into view in every pane. */
  reveal() {
    for (const pane of Object.values(panes)) {
      const best = pane.rows.some((row) => this.emphasis(row) === "selected") ? "selected" : "related";
      pane.reveal((row) => this.emphasis(row) === best);
    }
    drawing.reveal(
      (row) => drawing.emphasis(row) === (this.selection.node === null ? "related" : "selected"),
    );
    drawing.refresh();
  }
}

/** Leaves room for the profile beside an instruction. @param {string} text */
function compact(text) {
  return text.replace(/ \{ (.*?) \}/, (_, operands) => ` ${operands.replace(/\w+: /g, "")}`);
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
