// Finding one's way: the search, the address, the keyboard, and a small screen.

import assert from "node:assert/strict";
import { allRows, currentStep, DOT, open, pageTest, row, script, shown } from "./support.js";

const warm = (n) =>
  `local function warm${n}(x) return x + ${n} end for i = 1, 1000 do pcall(warm${n}, i) end`;
const MANY = script(
  "many.lua",
  `${Array.from({ length: 40 }, (_, n) => `do ${warm(n)} end`).join("\n")}
local function hottest()
  local x, stop = 1, os.clock() + 0.5
  repeat for _ = 1, 1e5 do x = x * 3 % 1000003 end until os.clock() > stop
end
hottest()`,
);

pageTest("search", [MANY], async (page) => {
  assert.match(await page.textContent("#compilation"), /loop in hottest/);
  await page.keyboard.press("/");
  const rows = await allRows(page, "#compilations");
  assert.ok(rows.length > 40 && /loop in hottest/.test(rows[0]), rows.join("\n"));
  await page.keyboard.type("MANY warm27");
  assert.match(await page.textContent("#found"), /^1 of /);
  await page.keyboard.press("Enter");
  await row(page, "#compilation", "warm27").waitFor();
});

pageTest("address", [DOT], async (page) => {
  const first = await page.getAttribute("body", "data-shown");
  await open(page, "#1");
  await row(page, ".step", "lifted").click();
  await page.keyboard.press("ArrowRight");
  const step = await currentStep(page);
  await row(page, "#source .row", "for i = 1, #a").click();
  await page.check("#show-states");
  await page.uncheck("#show-memory");
  await page.click("#graph-pane .enlarge");
  await page.click("#fit");
  await page.waitForURL(/camera=/);
  const picture = async () => {
    await page.evaluate("new Promise(requestAnimationFrame)");
    return page.locator("#graph").evaluate((canvas) => canvas.toDataURL());
  };
  const before = await picture();

  await page.reload();
  await shown(page, 1);
  assert.equal(await currentStep(page), step);
  assert.equal(await page.textContent("#source .selected .gutter"), " 3");
  assert.deepEqual(
    [await page.isChecked("#show-states"), await page.isChecked("#show-memory")],
    [true, false],
  );
  assert.ok(before === (await picture()), "the drawing differs");

  await page.evaluate(`location.hash = "#2&step=nonsense&event=1e9&file=x&origins=99999"`);
  await shown(page, 2);
  await page.goBack();
  await row(page, "#graph-pane.enlarged").waitFor();
  await page.goBack();
  await row(page, "#graph-pane:not(.enlarged)").waitFor();
  await page.evaluate(`location.hash = ""`);
  await shown(page, first);
});

pageTest("keyboard", [DOT], async (page) => {
  const reached = new Set();
  for (let press = 0; press < 50; press++) {
    await page.keyboard.press("Tab");
    reached.add(await page.evaluate("document.activeElement.id"));
  }
  const panes = ["compilation", "source", "bytecode", "graph", "text", "clif", "assembly", "events"];
  assert.deepEqual(
    panes.filter((id) => !reached.has(id)),
    [],
  );

  await page.focus("#source");
  for (const key of ["Home", "ArrowDown", "ArrowDown", "Enter"]) await page.keyboard.press(key);
  assert.equal(await page.textContent("#source .selected .gutter"), " 3");
  await page.locator("#graph").press("+");
  await page.waitForURL(/camera=/);

  // Escape first restores the pane, and then clears the selection.
  await page.locator("#text-pane .enlarge").press("Enter");
  await row(page, "#text-pane.enlarged").waitFor();
  for (const selected of [1, 0]) {
    await page.keyboard.press("Escape");
    assert.equal(await page.locator(".enlarged").count(), 0);
    assert.equal(await page.locator("#source .selected").count(), selected);
  }
});

for (const name of ["deoptimize", "c2_infinite_split"]) {
  pageTest(`nothing is cut off in ${name}`, [`programs/${name}.lua`], async (page) => {
    await page.locator("#events").press("End");
    const cut = await page
      .locator("html, header, h2, #legend, .scroll, button, .step span")
      .evaluateAll((all) =>
        all
          .filter((element) => element.scrollWidth > element.clientWidth + 1)
          .map((element) => element.outerHTML.slice(0, 80)),
      );
    assert.deepEqual(cut, []);
  });
}
