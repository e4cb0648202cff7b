// The canvas of the graph, which can be moved, zoomed and clicked.

/** The first view is never smaller than this. */
const COMFORTABLE = 0.7;
/** A pointer that moves further than this, in pixels, drags instead of clicking. */
const CLICK_TRAVEL = 5;
/** How far a key moves the view, in pixels. @type {Record<string, number[]>} */
const KEY_MOVES = { ArrowLeft: [-60, 0], ArrowRight: [60, 0], ArrowUp: [0, -60], ArrowDown: [0, 60] };
/** @type {Record<string, number>} */
const KEY_ZOOMS = { "+": 1.25, "=": 1.25, "-": 0.8 };
const ZOOM = { least: 0.005, most: 3 };

class Drawing {
  /** @type {Layout | null} */
  layout = null;
  /** @type {(row: GraphRow) => string} */
  emphasis = () => "";
  /** @type {Set<string>} */
  hiddenEdges = new Set();
  /** The point of the graph in the middle of the canvas. */
  view = { x: 0, y: 0, zoom: 1 };
  isDirty = false;
  /** Is told when the user has moved or zoomed. */
  onMove = () => {};

  /** @param {HTMLCanvasElement} canvas @param {(row: GraphRow | undefined) => void} onPick */
  constructor(canvas, onPick) {
    this.canvas = canvas;
    let travel = 0;
    canvas.onpointerdown = (event) => {
      travel = 0;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      canvas.title = this.rowAt(event)?.text ?? "";
      if (!event.buttons) return;
      travel += Math.abs(event.movementX) + Math.abs(event.movementY);
      const { x, y, zoom } = this.view;
      this.look(x - event.movementX / zoom, y - event.movementY / zoom, zoom);
      if (travel >= CLICK_TRAVEL) this.onMove();
    };
    canvas.onclick = (event) => {
      if (travel < CLICK_TRAVEL) onPick(this.rowAt(event));
    };
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoomAround(this.pointAt(event), Math.exp(-event.deltaY / 500));
    };
    canvas.onkeydown = (event) => {
      const [move, factor, { x, y, zoom }] = [KEY_MOVES[event.key], KEY_ZOOMS[event.key], this.view];
      // Without Shift, left and right step through the passes.
      const isForPasses = move?.[0] && !event.shiftKey;
      if (!(move || factor) || isForPasses || hasModifier(event)) return;
      event.preventDefault();
      if (move) this.look(x + move[0] / zoom, y + move[1] / zoom, zoom);
      this.zoomAround(this.view, factor ?? 1);
    };
    new ResizeObserver(() => this.refresh()).observe(canvas);
  }

  /** @param {{x: number, y: number}} fixed @param {number} factor */
  zoomAround(fixed, factor) {
    const { x, y, zoom } = this.view;
    const next = Math.min(ZOOM.most, Math.max(ZOOM.least, zoom * factor));
    this.look(fixed.x + ((x - fixed.x) * zoom) / next, fixed.y + ((y - fixed.y) * zoom) / next, next);
    this.onMove();
  }

  /** @param {MouseEvent} event */
  pointAt({ offsetX, offsetY }) {
    const [{ x, y, zoom }, { clientWidth, clientHeight }] = [this.view, this.canvas];
    return { x: x + (offsetX - clientWidth / 2) / zoom, y: y + (offsetY - clientHeight / 2) / zoom };
  }

  /** @param {MouseEvent} event */
  rowAt(event) {
    const point = { ...this.pointAt(event), width: 0, height: 0 };
    return this.layout?.nodes.find((node) => overlap(node, point))?.row;
  }

  /** @returns {Box} */
  visible() {
    const [width, height] = [
      this.canvas.clientWidth / this.view.zoom,
      this.canvas.clientHeight / this.view.zoom,
    ];
    return { x: this.view.x - width / 2, y: this.view.y - height / 2, width, height };
  }

  /** @param {number} x @param {number} y @param {number} zoom */
  look(x, y, zoom) {
    this.view = { x, y, zoom };
    this.refresh();
  }

  /** Shows all of `box`, or its top if that takes less than `leastZoom`. @param {Box} box */
  fit(box, leastZoom = 0) {
    const { clientWidth, clientHeight } = this.canvas;
    const zoom = Math.max(
      leastZoom,
      Math.min(1, clientWidth / (box.width + 20), clientHeight / (box.height + 20)),
    );
    this.look(box.x + box.width / 2, box.y + Math.min(box.height, clientHeight / zoom - 20) / 2, zoom);
  }

  /** Keeps a node that is in both layouts where it is. @param {Layout} layout @param {boolean} isNewGraph */
  show(layout, isNewGraph) {
    const distance = (/** @type {Box} */ box) => Math.hypot(box.x - this.view.x, box.y - this.view.y);
    const next = new Map(layout.nodes.map((node) => [node.row.node, node]));
    const shared = isNewGraph ? [] : (this.layout?.nodes.filter((node) => next.has(node.row.node)) ?? []);
    const anchor = shared.sort((a, b) => distance(a) - distance(b)).at(0);
    const moved = anchor && next.get(anchor.row.node);
    this.layout = layout;
    if (!moved) return this.fit(layout.loops.at(0) ?? layout.blocks[0], COMFORTABLE);
    const { bounds } = layout;
    const x = bounds.width < this.visible().width + 60 ? bounds.width / 2 : this.view.x + moved.x - anchor.x;
    this.look(x, this.view.y + moved.y - anchor.y, this.view.zoom);
  }

  /** Moves to the first row that passes `test`, unless one is in view. @param {(row: GraphRow) => boolean} test */
  reveal(test) {
    const [nodes, visible] = [this.layout?.nodes.filter((node) => test(node.row)) ?? [], this.visible()];
    if (nodes.length && !nodes.some((node) => overlap(node, visible))) {
      this.look(nodes[0].x + nodes[0].width / 2, nodes[0].y, this.view.zoom);
    }
  }

  refresh() {
    if (this.isDirty) return;
    this.isDirty = true;
    requestAnimationFrame(() => {
      this.isDirty = false;
      const [context, visible] = [freshContext(this.canvas), this.visible()];
      context.scale(this.view.zoom, this.view.zoom);
      context.translate(-visible.x, -visible.y);
      if (this.layout) new Painter(this, context).paint(this.layout);
    });
  }
}

/** @param {Box} a @param {Box} b */
function overlap(a, b) {
  return a.x <= b.x + b.width && b.x <= a.x + a.width && a.y <= b.y + b.height && b.y <= a.y + a.height;
}
