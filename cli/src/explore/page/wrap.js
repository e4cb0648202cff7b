// Breaks text into lines of so many letters. A listing does this itself, since it must know the height of
// rows that are not in the document.

/** Sets the later lines of a row off from the next row. */
const HANGING_INDENT = "    ";

/** Breaks at a space where there is one in the later half of a line. @param {string} text @param {number} columns */
function breakLines(text, columns) {
  const lines = [];
  let [start, indent] = [0, ""];
  while (indent.length + text.length - start > columns) {
    const room = columns - indent.length;
    const space = text.slice(start, start + room + 1).lastIndexOf(" ");
    const length = space > room / 2 ? space : room;
    lines.push(indent + text.slice(start, start + length));
    [start, indent] = [start + length + Number(length === space), HANGING_INDENT];
  }
  return [...lines, indent + text.slice(start)];
}

/** A row's text and its note, which gets lines of its own unless it fits beside the text. @param {Row} row @param {number} width */
function wrapRow({ gutter = "", text, note }, width) {
  const columns = Math.max(width - gutter.length, 3 * HANGING_INDENT.length);
  const lines = breakLines(text.replaceAll("\t", HANGING_INDENT), columns);
  const fits = !note || lines[lines.length - 1].length + 2 + note.length <= columns;
  const noteLines = fits ? [note ? `  ${note}` : ""] : ["", ...breakLines(HANGING_INDENT + note, columns)];
  return { text: lines.join("\n"), note: noteLines.join("\n"), height: lines.length + noteLines.length - 1 };
}
