// The events of the run: a strip that shows when they happened, above a list.

const EVENT_COLORS = { compiled: "good", deoptimized: "dependency", invalidated: "memory", refused: "phi" };

class Timeline {
  /** The compilation whose events stand out. @type {number | null} */
  number = null;
  canvas = /** @type {HTMLCanvasElement} */ (byId("timeline"));

  /** The selected event. @type {number | null} */
  chosen = null;

  /** @param {JitEvent[]} events @param {(event: number) => void} onPick */
  constructor(events, onPick) {
    this.events = events;
    this.duration = events.at(-1)?.milliseconds ?? 0;
    this.listing = new Listing("events", (_, at) => {
      if (at === this.chosen) return "selected";
      return events[at].number === this.number ? "changed" : "";
    });
    const rows = events.map(({ milliseconds, number, kind, place, text }, at) => ({
      gutter: `${milliseconds.toFixed(1).padStart(7)} ms ${(number ? `#${number}` : "").padStart(4)}`,
      text: `${kind.padEnd(11)} ${place}: ${text}`,
      className: kind,
      origins: [],
      pick: () => onPick(at),
    }));
    this.listing.show(rows);
    this.canvas.onclick = ({ offsetX }) => {
      const nearest = least([...events.keys()], (at) => Math.abs(this.positionOf(events[at]) - offsetX));
      rows[nearest]?.pick();
    };
    new ResizeObserver(() => this.draw()).observe(this.canvas);
  }

  /** @param {JitEvent} event */
  positionOf(event) {
    return 4 + (event.milliseconds / (this.duration || 1)) * (this.canvas.clientWidth - 80);
  }

  /** @param {number} number @param {number | null} chosen */
  highlight(number, chosen) {
    const hasMoved = number !== this.number || chosen !== null;
    [this.number, this.chosen] = [number, chosen];
    this.listing.reveal(
      (_, at) => hasMoved && (chosen === null ? this.events[at].number === number : at === chosen),
    );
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
