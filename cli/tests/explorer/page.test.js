// What the panes show, and how they are linked.

import assert from "node:assert/strict";
import { allRows, currentStep, DOT, open, pageTest, row, script, shown } from "./support.js";

pageTest("linked panes", [DOT], async (page) => {
  await open(page, "dot (");
  await row(page, "#source .row", "for i = 1, #a").click();
  for (const pane of ["bytecode", "text", "clif", "assembly"]) await row(page, `#${pane} .related`).waitFor();
  await page.click("#bytecode-pane .enlarge");
  await row(page, "#bytecode .row", /Mul.*Float/s).click();
  await page.keyboard.press("Escape");
  await row(page, "#text .related", "= fmul").click();
  await row(page, "#clif .selected", "fmul").waitFor();
  await row(page, "#assembly .selected", /mul/).waitFor();
  assert.match(await row(page, "#source .related").textContent(), /for i = 1, #a/);

  // The drawing has moved to the node, so one of these points is in a node.
  const { x, y, width, height } = await page.locator("#graph").boundingBox();
  await page.keyboard.press("Escape");
  assert.equal(await page.locator("#text .selected").count(), 0);
  for (let offset = 0; !(await page.locator("#text .selected").count()); offset += 9) {
    assert.ok(offset < height / 2, "no node can be clicked");
    await page.mouse.click(x + width / 2, y + height / 2 + offset);
  }
});

pageTest("steps", [DOT], async (page) => {
  await open(page, "dot (");
  await row(page, ".step", "lifted").click();
  assert.equal(await page.locator("#text .added, #text .removed, #text .state").count(), 0);
  await page.check("#show-states");
  await row(page, "#text .state").waitFor();
  await page.keyboard.press("ArrowRight");
  assert.equal(await page.locator(".step").nth(1).getAttribute("aria-current"), "true");
  await row(page, ".step", "eliminate-exits").click();
  await row(page, "#text .removed").waitFor();
  await row(page, ".step", "predicate").click();
  assert.match(await page.textContent("#about"), /line 3: /);
  await page.uncheck("#show-removed");
  await row(page, "#text .added").waitFor();
});

pageTest("timeline", ["programs/deoptimize.lua"], async (page) => {
  const pick = async (text) => {
    const at = (await allRows(page, "#events")).findIndex((event) => text.test(event));
    assert.ok(at >= 0, `no event ${text}`);
    await page.locator("#events").press("Home");
    for (let step = 0; step < at; step++) await page.keyboard.press("ArrowDown");
    await page.keyboard.press("Enter");
    await shown(page, (await page.textContent("#events .selected")).match(/#(\d+)/)[1]);
  };
  const litLines = () => page.locator("#source :is(.selected, .related) .gutter").allTextContents();

  await pick(/deoptimized .*:17: an element of `basket`/);
  assert.deepEqual(await litLines(), ["17"]);
  // This guard is in an inlined call, and the code that it leaves goes on in line 17.
  await pick(/deoptimized .*:7: field `price`/);
  assert.deepEqual(await litLines(), [" 7"]);
  await pick(/invalidated .*`cost` looked constant/);
  assert.deepEqual(await litLines(), ["35"]);
  await pick(/compiled .* loop in total, .* replaces #2$/);
  await row(page, "#summary a", "#2").click();
  await shown(page, 2);
  assert.match(await page.textContent("#summary"), /replaced by #/);
});

const FLOATS = script(
  "floats.lua",
  `local a = {} for i = 1, 100 do a[i] = i + 0.5 end
local function scale(a) for i = 1, #a do a[i] = math.abs(a[i] * 0.3 - 1.7) end end
for _ = 1, 2000 do pcall(scale, a) end`,
);

for (const [target, prologue, branch] of [
  ["aarch64", /stp x29, x30/, /^ *\w+ +b(?:\.\w+)? (\S+)$/],
  ["x86_64", /push rbp/, /^ *\w+ +j\w+ (0x\S+)$/],
]) {
  pageTest(target, [FLOATS, "--target", target], async (page) => {
    await open(page, "scale");
    const rows = await allRows(page, "#assembly");
    const offsets = rows.map((text) => parseInt(text, 16));
    assert.ok(rows.some((text) => prologue.test(text)));
    const targets = rows.flatMap((text) => text.match(branch)?.[1] ?? []).map(Number);
    assert.ok(targets.length && targets.every((offset) => offsets.includes(offset)), `${targets}`);
    const bytes = Number((await page.textContent("#summary")).match(/(\d+) bytes/)[1]);
    assert.ok(offsets.at(-1) < bytes && bytes <= offsets.at(-1) + 8, `${bytes} bytes end in ${rows.at(-1)}`);
    if (target === "x86_64") assert.match(rows.at(-1), /\.quad/);
  });
}

pageTest("removed guards", ["programs/predicate.lua"], async (page) => {
  await open(page, "loop in edges");
  await row(page, ".step", "predicate").click();
  const removed = (await allRows(page, "#text")).filter((text) => /^−.*guard/.test(text));
  assert.ok(removed.length > 10);
  assert.deepEqual(
    removed.filter((text) => !text.startsWith("−│")),
    [],
  );
});

pageTest("followed line", ["programs/predicate.lua"], async (page) => {
  await open(page, "loop in edges");
  await row(page, ".step", "lifted").click();
  await row(page, "#source .row", "return self.cells").click();
  for (let step = await page.locator(".step").count(); step > 0; step--) {
    assert.ok(await page.locator("#text .related").count(), await currentStep(page));
    await page.keyboard.press("ArrowRight");
  }
});

pageTest("splitting", ["programs/c2_infinite_split.lua"], async (page) => {
  await open(page, "#2 run");
  const phis = async () =>
    (await page.locator(".step").allTextContents())
      .slice(1)
      .map((text) => Number(text.match(/(\d+) phis/)[1]));
  await page.click("#study-with");
  const bounded = await phis();
  await page.click("#study-without");
  const growing = await phis();
  assert.ok(
    bounded.length < 10 && growing.length >= 40 && growing.at(-1) > bounded.at(-1) + 20,
    `${bounded}; ${growing}`,
  );
  // A click that misses a point takes the nearest.
  const last = await page.locator("#plot circle.without").last().boundingBox();
  await page.mouse.click(last.x + last.width + 4, last.y - 4);
  assert.match(await currentStep(page), new RegExp(`^round ${growing.length}:`));

  // The round moves a load and adds a phi, which takes the load's place in one other phi.
  await row(page, ".step", "round 35:").click();
  const marked = (await allRows(page, "#text")).flatMap(
    (text) =>
      text
        .match(/^([+−~]).*= (\w+)/)
        ?.slice(1)
        .join("") ?? [],
  );
  assert.deepEqual(marked.sort(), ["+exit_value", "+load", "+phi", "~phi", "−load"].sort());
});

const MARKUP = `</script><img src=x onerror=alert(1)><!--<script>`;
const hostile = `local t = { ["<b>"] = 1 } -- ${MARKUP}
for i = 1, 1e4 do t["<b>"] = t["<b>"] + #"${MARKUP}" + (i > 9e3 and 0.5 or 1) end
load("for i = 1, 1e4 do end", "=<img src=y>")()`;

pageTest("markup", [script("<i>.lua", hostile)], async (page) => {
  await open(page, "#1");
  await row(page, "#source .row", "</script>").waitFor();
  await open(page, "<img src=y>");
  assert.match(await page.textContent("#title"), /<i>\.lua$/);
  assert.equal(await page.locator("img, i").count(), 0);
});

const statement = (n) => `if t[${n}] > x then x = x + t[${n + 1}] * ${n} else x = x - t[${n + 2}] end`;
const large = `local t = {} for i = 1, 500 do t[i] = i * 37 % 101 end
local function large(x)
${Array.from({ length: 400 }, (_, n) => `${statement(n + 1)} x = x % 101`).join("\n")}
return x end
for i = 1, 3000 do pcall(large, i % 101) end`;

pageTest("large graph", [script("large.lua", large)], async (page) => {
  await open(page, "large (");
  await row(page, ".step", "lifted").click();
  assert.ok(parseInt(await page.textContent("#counts")) >= 5000, await page.textContent("#counts"));
  await page.keyboard.press("ArrowRight");
  await page.locator("#source").evaluate((pane) => pane.scrollTo(0, pane.scrollHeight / 2));
  await page.locator("#source .row", { hasText: "if t[20" }).nth(1).click();
  await row(page, "#assembly .related").waitFor();
  assert.ok((await page.locator("*").count()) < 2000, "rows out of view are in the document");
});

pageTest("nothing compiled", [script("cold.lua", "return 1")], async (page) => {
  assert.match(await page.textContent("#notice"), /Nothing ran often enough/);
});

const FAILING = script("failing.lua", `for i = 1, 1e4 do end error("<b>no luck</b>")`);

async function showsError(page) {
  assert.match(await row(page, "#error:visible").textContent(), /failing.lua:1: <b>no luck<\/b>$/);
}

pageTest("error", [FAILING], showsError, 1);
