// The dialog for finding a compilation by its function or file.

/** The compilations that took most of the time come first. @param {Summary[]} compilations */
function byShare(compilations) {
  return compilations.toSorted((a, b) => b.share - a.share);
}

/** @param {number} share */
function percent(share) {
  return `${(share * 100).toFixed(1)}%`;
}

class Picker {
  dialog = /** @type {HTMLDialogElement} */ (byId("picker"));
  search = /** @type {HTMLInputElement} */ (byId("search"));
  order = /** @type {HTMLSelectElement} */ (byId("order"));
  listing = new Listing("compilations", () => "");

  /** @param {Summary[]} compilations @param {(number: number) => void} onPick */
  constructor(compilations, onPick) {
    this.compilations = compilations;
    this.onPick = onPick;
    this.search.oninput = this.order.onchange = () => this.list();
    this.search.onkeydown = (event) => {
      if (event.key !== "Home" && event.key !== "End") this.listing.press(event);
    };
    // A click on the dialog itself is one on its backdrop.
    this.dialog.onclick = ({ target }) => target === this.dialog && this.dialog.close();
  }

  open() {
    this.dialog.showModal();
    this.search.select();
    this.list();
  }

  /** Lists those that have every word of the search. */
  list() {
    const words = this.search.value.toLowerCase().split(/\s+/);
    const found = this.compilations.filter(({ number, title }) =>
      words.every((word) => `#${number} ${title}`.toLowerCase().includes(word)),
    );
    const rows = (this.order.value === "time" ? byShare(found) : found).map((summary) => ({
      gutter: `${percent(summary.share).padStart(6)} ${`#${summary.number}`.padStart(5)} `,
      text: summary.title,
      note: summary.replaces ? `replaces #${summary.replaces}` : "",
      origins: [],
      pick: () => {
        this.dialog.close();
        this.onPick(summary.number);
      },
    }));
    byId("found").textContent = `${found.length} of ${this.compilations.length}`;
    this.listing.cursor = this.listing.element.scrollTop = 0;
    this.listing.show(rows);
  }
}
