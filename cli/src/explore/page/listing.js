// A scrolling list of text rows. Only the rows in view are in the document, so its length does not matter.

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

const ROW_HEIGHT = 17;

class Listing {
  /** @type {Row[]} */
  rows = [];
  spacer = make("div", "");
  window = make("div", "window");

  /** @param {string} id @param {(row: Row) => string} emphasis A class for the row. */
  constructor(id, emphasis) {
    this.element = byId(id);
    this.emphasis = emphasis;
    this.element.className = "scroll";
    this.element.append(this.spacer, this.window);
    this.element.onscroll = () => this.refresh();
    this.window.onclick = (event) => {
      // Dragging over text selects it for copying.
      if (getSelection()?.type === "Range") return;
      const offset = event.clientY - this.spacer.getBoundingClientRect().top;
      this.rows[Math.floor(offset / ROW_HEIGHT)]?.pick();
    };
    new ResizeObserver(() => this.refresh()).observe(this.element);
  }

  /** @param {Row[]} rows */
  show(rows) {
    this.rows = rows;
    this.window.replaceChildren();
    this.spacer.style.height = `${rows.length * ROW_HEIGHT}px`;
    this.refresh();
  }

  range() {
    const { scrollTop, clientHeight } = this.element;
    return [Math.floor(scrollTop / ROW_HEIGHT), Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT)];
  }

  refresh() {
    const [first, end] = this.range();
    const render = (/** @type {Row} */ row) => {
      const parts = [
        make("span", "gutter", row.gutter ?? ""),
        row.text,
        make("span", "note", row.note ?? ""),
      ];
      return make("div", `row ${row.className ?? ""} ${this.emphasis(row)}`, ...parts);
    };
    this.window.style.top = `${first * ROW_HEIGHT}px`;
    this.window.replaceChildren(...this.rows.slice(first, end).map(render));
  }

  /** Scrolls to the first row that passes `test`, unless one is in view. @param {(row: Row) => boolean} test */
  reveal(test) {
    const [[first, end], index] = [this.range(), this.rows.findIndex(test)];
    if (index >= 0 && !this.rows.slice(first, end).some(test)) {
      this.element.scrollTop = (index - Math.floor((end - first) / 4)) * ROW_HEIGHT;
    }
    this.refresh();
  }
}
