// Paints a laid-out graph. Only what is in view is painted.

/** @type {Record<EdgeKind, {color: string, dash: number[], width: number}>} */
const EDGE_STYLES = {
  control: { color: "control", dash: [], width: 2 },
  value: { color: "value", dash: [], width: 1 },
  memory: { color: "memory", dash: [6, 3], width: 1.3 },
  dependency: { color: "dependency", dash: [2, 3], width: 1.2 },
  owner: { color: "state", dash: [], width: 1 },
  state: { color: "state", dash: [1, 3], width: 1 },
};
/** @type {Record<string, string>} */
const NODE_COLORS = {
  control: "control",
  guard: "dependency",
  memory: "memory",
  phi: "phi",
  state: "state",
  value: "value",
};
/** Below this zoom, text cannot be read and the edges between nodes are only noise. */
const LEGIBLE = 0.35;
/** Longer edges are drawn faintly, unless they are selected. */
const LONG_EDGE = 260;

/** One frame of a drawing. */
class Painter {
  color = palette();

  /** @param {Drawing} drawing @param {CanvasRenderingContext2D} context */
  constructor(drawing, context) {
    this.drawing = drawing;
    this.context = context;
    this.visible = drawing.visible();
    this.isLegible = drawing.view.zoom >= LEGIBLE;
    context.font = '11px ui-monospace, "DejaVu Sans Mono", monospace';
  }

  /** @param {Layout} layout */
  paint(layout) {
    const isVisible = (/** @type {Box} */ box) => overlap(box, this.visible);
    for (const loop of layout.loops.filter(isVisible)) {
      this.context.globalAlpha = 0.08;
      this.box(loop, "loop", "loop", 12);
      this.context.globalAlpha = 1;
      this.text("loop", loop.x + 8, loop.y + 13, "loop");
    }
    for (const jump of layout.jumps) this.jump(jump);
    for (const edge of layout.backEdges) this.backEdge(edge);
    for (const block of layout.blocks.filter(isVisible)) {
      this.box(block, block.isCold ? "panel" : "paper", block.title.mark === "added" ? "good" : "line", 4);
      this.text(shorten(block.title.text), block.x + 8, block.y + 14, "faint");
    }
    for (const edge of layout.edges) this.edge(edge);
    for (const node of layout.nodes.filter(isVisible)) {
      const { kind, mark } = node.row;
      const fill = this.drawing.emphasis(node.row) || mark || "paper";
      this.box(
        node,
        fill,
        mark === "removed" ? fill : NODE_COLORS[kind],
        kind === "value" || kind === "phi" ? 9 : 2,
      );
      this.text(
        node.label,
        node.x + 5,
        node.y + 13,
        mark === "removed" ? "dependency" : "ink",
        node.width - 10,
      );
      if (mark === "removed") this.context.fillRect(node.x + 4, node.y + 9, node.width - 8, 0.7);
    }
  }

  /** @param {Box} box @param {string} fill @param {string} stroke @param {number} radius */
  box({ x, y, width, height }, fill, stroke, radius) {
    this.begin({ color: stroke, dash: [], width: 1 });
    this.context.fillStyle = this.color(fill);
    this.context.roundRect(x, y, width, height, radius);
    this.context.fill();
    this.context.stroke();
  }

  /** @param {string} text @param {number} x @param {number} y @param {string} color @param {number} [width] */
  text(text, x, y, color, width) {
    this.context.fillStyle = this.color(color);
    if (this.isLegible) this.context.fillText(text, x, y, width);
  }

  /** @param {typeof EDGE_STYLES.value} style */
  begin({ color, dash, width }) {
    this.context.strokeStyle = this.context.fillStyle = this.color(color);
    this.context.lineWidth = width;
    this.context.setLineDash(dash);
    this.context.beginPath();
  }

  /** Strokes the path, which ends downwards at this point. @param {number} x @param {number} y */
  arrow(x, y, size = 5) {
    this.context.stroke();
    this.context.beginPath();
    this.context.moveTo(x, y + 1);
    this.context.lineTo(x - size * 0.7, y - size);
    this.context.lineTo(x + size * 0.7, y - size);
    this.context.fill();
  }

  /** A curve that leaves and arrives downwards. @param {number[]} from @param {number[]} to */
  curve([x1, y1], [x2, y2]) {
    const reach = y2 > y1 ? Math.min((y2 - y1) / 2, 60) : 50;
    this.context.moveTo(x1, y1);
    this.context.bezierCurveTo(x1, y1 + reach, x2, y2 - reach, x2, y2);
  }

  /** @param {Route} route */
  jump({ from, through, to }) {
    if (to.y < this.visible.y || from.y > this.visible.y + this.visible.height) return;
    this.begin(EDGE_STYLES.control);
    let last = [from.x + from.width / 2, from.y + from.height];
    for (const lane of through) {
      this.curve(last, [lane.x, lane.y]);
      last = [lane.x, lane.y + lane.height];
      this.context.lineTo(last[0], last[1]);
    }
    this.curve(last, [to.x + to.width / 2, to.y]);
    this.arrow(to.x + to.width / 2, to.y, 7);
  }

  /** It runs round the right edge of its loop. @param {Layout["backEdges"][0]} edge */
  backEdge({ from, to, loop }) {
    const [right, bottom, top] = [loop.x + loop.width - 10, from.y + from.height + 12, to.y - 18];
    const [start, end] = [from.x + from.width / 2, to.x + to.width / 2 + 24];
    this.begin({ ...EDGE_STYLES.control, color: "loop", width: 2.5 });
    this.context.moveTo(start, from.y + from.height);
    this.context.arcTo(start, bottom, right, bottom, 8);
    this.context.arcTo(right, bottom, right, top, 8);
    this.context.arcTo(right, top, end, top, 8);
    this.context.arcTo(end, top, end, to.y, 8);
    this.context.lineTo(end, to.y);
    this.arrow(end, to.y, 7);
  }

  /** @param {Layout["edges"][0]} edge */
  edge({ from, to, kind }) {
    const { emphasis, hiddenEdges } = this.drawing;
    const isSelected = emphasis(from.row) === "selected" || emphasis(to.row) === "selected";
    // A value may have thousands of users, and edges to those far away would hide all else.
    const isNear = Math.abs(to.y - from.y) < 2 * LONG_EDGE;
    const hasVisibleEnd = overlap(to, this.visible) || (isNear && overlap(from, this.visible));
    if (!isSelected && (!this.isLegible || !hasVisibleEnd || hiddenEdges.has(kind))) return;
    const style = EDGE_STYLES[kind];
    const [x1, y1] = [from.x + from.width / 2, from.y + from.height];
    const x2 =
      to.x + to.width / 2 + Math.max(-0.35, Math.min(0.35, (x1 - to.x - to.width / 2) / 400)) * to.width;
    this.context.globalAlpha = isSelected ? 1 : Math.hypot(x2 - x1, to.y - y1) > LONG_EDGE ? 0.22 : 0.8;
    this.begin({ ...style, width: style.width + (isSelected ? 1.2 : 0) });
    this.curve([x1, y1], [x2, to.y]);
    this.arrow(x2, to.y, 4);
    this.context.globalAlpha = 1;
  }
}
