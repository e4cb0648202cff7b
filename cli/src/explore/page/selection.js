// What a view selects. The panes are linked by it: some origins, and perhaps one node or one line.

/** @typedef {{origins: Set<number>, node: number | null, file: number | null, line: number | null}} Selected */

/** @param {Details} details @param {View} view @returns {Selected} */
function selectionOf(details, view) {
  if (view.event !== null) {
    // An event is about one instruction, and not about the functions that were inlined there.
    const { origins, number, file, line } = index.events[view.event];
    return { origins: new Set(number === view.number ? origins : []), node: null, file, line };
  }
  if (view.line !== null) {
    const file = view.file ?? details.functions[0].source;
    const isThere = (/** @type {number} */ origin) => {
      const { source, line } = placeOf(details, origin);
      return source === file && line === view.line;
    };
    return { origins: originsWhere(details, isThere), node: null, file, line: view.line };
  }
  const given = view.origins.filter((origin) => origin in details.origins);
  const origins =
    view.node === null ? originsWhere(details, (origin) => given.includes(origin)) : new Set(given);
  return {
    origins,
    node: view.node,
    file: given.length ? placeOf(details, given[0]).source : null,
    line: null,
  };
}

/** @param {Selected} selected @param {{node?: number | null, origins: number[]}} row */
function emphasisOf(selected, { node, origins }) {
  if (selected.node !== null && node === selected.node) return "selected";
  return origins.some((origin) => selected.origins.has(origin)) ? "related" : "";
}

/** Makes a row of a graph or of code take part in the selection. @param {number | null} node @param {number | null} origin */
function link(node, origin) {
  const origins = origin === null ? [] : [origin];
  return { node, origins, pick: () => select({ node, origins }) };
}

/** @param {Partial<View>} selection */
function select(selection) {
  navigate({ ...NO_SELECTION, file: null, camera: [], ...selection });
}
