// A scrolling list of text rows. Only the rows in view are in the document, so its length does not matter.
// Long rows are wrapped. The keyboard moves a cursor, and Enter picks the row under it.

/**
 * @typedef {object} Row
 * @property {string} text
 * @property {string} [gutter]
 * @property {string} [note]
 * @property {string} [className]
 * @property {number | null} [node]
 * @property {number[]} origins
 * @property {() => void} pick
 */

/** In pixels, as the style sheet has them. */
const LINE_HEIGHT = 15;
const ROW_PADDING = 14;

class Listing {
  /** @type {Row[]} */
  rows = [];
  /** Where each row starts, in pixels, and then where the last ends. */
  tops = [0];
  columns = 0;
  cursor = 0;
  spacer = make("div", "");
  window = make("div", "window");

  /** @param {string} id @param {(row: Row, at: number) => string} emphasis A class for the row. */
  constructor(id, emphasis) {
    this.element = byId(id);
    this.emphasis = emphasis;
    Object.assign(this.element, { className: "scroll listing", tabIndex: 0, role: "listbox", ariaLabel: id });
    this.element.append(this.spacer, this.window);
    this.element.onscroll = () => this.refresh();
    this.element.onkeydown = (event) => this.press(event);
    this.window.onclick = (event) => {
      // Dragging over text selects it for copying.
      if (getSelection()?.type === "Range" && getSelection()?.containsNode(this.window, true)) return;
      this.cursor = this.rowAt(event.clientY - this.spacer.getBoundingClientRect().top);
      this.rows[this.cursor]?.pick();
    };
    new ResizeObserver(() => this.resize()).observe(this.element);
  }

  /** @param {Row[]} rows */
  show(rows) {
    this.rows = rows;
    this.window.replaceChildren();
    this.measure();
    this.refresh();
  }

  fittingColumns() {
    return Math.floor((this.element.clientWidth - ROW_PADDING) / LETTER_WIDTH);
  }

  measure() {
    [this.columns, this.tops] = [this.fittingColumns(), [0]];
    this.rows.forEach((row, at) =>
      this.tops.push(this.tops[at] + wrapRow(row, this.columns).height * LINE_HEIGHT),
    );
    this.spacer.style.height = `${this.tops.at(-1)}px`;
  }

  /** Wraps the rows anew if the width has changed, and keeps the same one at the top. */
  resize() {
    if (this.columns !== this.fittingColumns()) {
      const first = this.rowAt(this.element.scrollTop);
      this.measure();
      this.element.scrollTop = this.tops[first];
    }
    this.refresh();
  }

  /** The row at this distance from the top, or the nearest. @param {number} y */
  rowAt(y) {
    let [low, high] = [0, this.rows.length - 1];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      [low, high] = this.tops[middle] <= y ? [middle, high] : [low, middle - 1];
    }
    return low;
  }

  /** @param {number} at */
  isInView(at) {
    const { scrollTop, clientHeight } = this.element;
    return this.tops[at] >= scrollTop - 1 && this.tops[at + 1] <= scrollTop + clientHeight + 1;
  }

  refresh() {
    const { scrollTop, clientHeight, id } = this.element;
    const [first, last] = [this.rowAt(scrollTop), this.rowAt(scrollTop + clientHeight)];
    const render = (/** @type {Row} */ row, /** @type {number} */ offset) => {
      const [at, { text, note }] = [first + offset, wrapRow(row, this.columns)];
      const classes = ["row", row.className, this.emphasis(row, at), at === this.cursor ? "cursor" : ""];
      const content = make("span", "content", text, make("span", "note", note));
      const element = make("div", classes.join(" "), make("span", "gutter", row.gutter ?? ""), content);
      return Object.assign(element, { id: `${id}-${at}`, role: "option" });
    };
    this.window.style.top = `${this.tops[first]}px`;
    this.window.replaceChildren(...this.rows.slice(first, last + 1).map(render));
    this.element.setAttribute("aria-activedescendant", `${id}-${this.cursor}`);
  }

  /** Scrolls to the first row that passes `test`, unless one is in view. @param {(row: Row, at: number) => boolean} test */
  reveal(test) {
    this.resize();
    const found = [...this.rows.keys()].filter((at) => test(this.rows[at], at));
    if (found.length && !found.some((at) => this.isInView(at))) {
      this.element.scrollTop = this.tops[found[0]] - this.element.clientHeight / 4;
      this.cursor = found[0];
    }
    this.refresh();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { scrollTop, clientHeight } = this.element;
    const page = Math.max(1, this.rowAt(scrollTop + clientHeight) - this.rowAt(scrollTop) - 1);
    const moves = {
      ArrowUp: -1,
      ArrowDown: 1,
      PageUp: -page,
      PageDown: page,
      Home: -Infinity,
      End: Infinity,
      Enter: 0,
    };
    const move = /** @type {Record<string, number>} */ (moves)[event.key];
    if (move === undefined || hasModifier(event) || !this.rows.length) return;
    event.preventDefault();
    // A cursor that was scrolled away starts again among the rows in view.
    const [top, bottom] = [this.rowAt(scrollTop), this.rowAt(scrollTop + clientHeight)];
    const from = this.cursor < top || this.cursor > bottom ? top : this.cursor;
    this.cursor = Math.max(0, Math.min(this.rows.length - 1, from + move));
    const [start, end] = this.tops.slice(this.cursor, this.cursor + 2);
    this.element.scrollTop = Math.min(start, Math.max(scrollTop, end - clientHeight));
    this.refresh();
    if (event.key === "Enter") this.rows[this.cursor].pick();
  }
}
