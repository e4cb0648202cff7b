// The events of the run: a strip that shows when they happened, above a list.

const EVENT_COLORS = { compiled: "good", deoptimized: "dependency", invalidated: "memory", refused: "phi" };

class Timeline {
  /** The compilation whose events stand out. @type {number | null} */
  number = null;
  canvas = /** @type {HTMLCanvasElement} */ (byId("timeline"));

  /** @param {JitEvent[]} events @param {(event: JitEvent) => void} onPick */
  constructor(events, onPick) {
    this.events = events;
    this.duration = events.at(-1)?.milliseconds ?? 0;
    // Here a row's node is the number of its compilation.
    this.listing = new Listing("events", (row) => (row.node === this.number ? "changed" : ""));
    const rows = events.map((event) => ({
      gutter: `${event.milliseconds.toFixed(1).padStart(8)} ms`,
      text:
        `${event.number ? `#${event.number}` : ""}`.padEnd(6) +
        `${event.kind.padEnd(12)} ${event.source}:${event.line}: ${event.text}`,
      className: event.kind,
      node: event.number,
      origins: [],
      pick: () => onPick(event),
    }));
    this.listing.show(rows);
    this.canvas.onclick = ({ offsetX }) => {
      const distances = events.map((event) => Math.abs(this.positionOf(event) - offsetX));
      const nearest = rows[distances.indexOf(distances.reduce((a, b) => Math.min(a, b), Infinity))];
      this.listing.reveal((row) => row === nearest);
      nearest?.pick();
    };
    new ResizeObserver(() => this.draw()).observe(this.canvas);
  }

  /** @param {JitEvent} event */
  positionOf(event) {
    return 4 + (event.milliseconds / (this.duration || 1)) * (this.canvas.clientWidth - 80);
  }

  /** @param {number} number */
  highlight(number) {
    this.number = number;
    this.listing.reveal((row) => row.node === number);
    this.draw();
  }

  draw() {
    const [context, color] = [freshContext(this.canvas), palette()];
    context.fillStyle = color("faint");
    context.fillRect(4, 12, this.canvas.clientWidth - 80, 0.5);
    context.fillText(`${this.duration.toFixed(1)} ms`, this.canvas.clientWidth - 68, 16);
    for (const event of this.events) {
      const [width, height] = event.number === this.number ? [4, 12] : [2, 7];
      context.fillStyle = color(EVENT_COLORS[event.kind]);
      context.fillRect(this.positionOf(event), event.kind === "compiled" ? 12 - height : 12, width, height);
    }
  }
}
