// Drives pages from `moontide explore` in headless Chromium. `.ci/explorer` sets MOONTIDE, CHROMIUM and PAGES,
// the folder that gets the pages and a screenshot of each.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const { MOONTIDE, CHROMIUM, PAGES } = process.env;
const root = resolve(import.meta.dirname, "../../..");
mkdirSync(PAGES, { recursive: true });
const browser = await chromium.launch({ executablePath: CHROMIUM });
after(() => browser.close());

function script(name, text) {
  writeFileSync(join(PAGES, name), text);
  return join(PAGES, name);
}

/** A test of the page for these arguments. It also fails on any error in the page, and on any request. */
function pageTest(name, words, check) {
  test(name, async () => {
    const file = join(PAGES, `${name.replaceAll(" ", "-")}.html`);
    const run = spawnSync(MOONTIDE, ["explore", ...words, "-o", file], { cwd: root, encoding: "utf8" });
    assert.equal(run.status, 0, run.stderr);
    const page = await browser.newPage({ viewport: { width: 1680, height: 1000 }, offline: true });
    const [problems, url] = [[], pathToFileURL(file).href];
    page.on("pageerror", (error) => problems.push(error.stack));
    page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
    page.on("request", (request) => request.url() !== url && problems.push(request.url()));
    await page.goto(url);
    try {
      await page.locator("body[data-shown], #notice:visible").waitFor();
      await check(page);
    } finally {
      await page.screenshot({ path: file.replace(/html$/, "png") });
      await page.close();
      assert.deepEqual(problems, []);
    }
  });
}

async function open(page, title) {
  const number = await row(page, "#compilations option", title).getAttribute("value");
  await page.selectOption("#compilations", number);
  await page.locator(`body[data-shown="${number}"]`).waitFor();
}

const row = (page, selector, hasText) => page.locator(selector, { hasText }).first();

const DOT = script(
  "dot.lua",
  `local function dot(a, b)
  local sum = 0.0
  for i = 1, #a do sum = sum + a[i] * b[i] end
  return sum
end
local a = {}
for i = 1, 100 do a[i] = i + 0.5 end
for _ = 1, 2000 do pcall(dot, a, a) end
a[50] = 1
for _ = 1, 2000 do pcall(dot, a, a) end
`,
);

pageTest("linked panes", [DOT], async (page) => {
  await open(page, "dot (");
  await row(page, "#source .row", "a[i] * b[i]").click();
  for (const pane of ["bytecode", "text", "clif", "assembly"]) await row(page, `#${pane} .related`).waitFor();
  await row(page, "#bytecode .row", /Mul.*Float/).click();
  await row(page, "#text .related", "= fmul").click();
  await row(page, "#clif .selected", "fmul").waitFor();
  await row(page, "#assembly .selected", /mul/).waitFor();
  assert.match(await row(page, "#source .related").textContent(), /a\[i\] \* b\[i\]/);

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

pageTest("timeline", [DOT], async (page) => {
  await page.click("#event-pane .enlarge");
  const event = row(page, "#events .deoptimized", /dot.lua:3: /);
  const number = (await event.textContent()).match(/#(\d+)/)[1];
  await event.click();
  await page.locator(`body[data-shown="${number}"]`).waitFor();
  await page.click("#event-pane .enlarge");
  await row(page, "#source .related", "a[i] * b[i]").waitFor();
});

for (const [target, mnemonic] of [
  ["aarch64", /stp x29, x30/],
  ["x86_64", /push rbp/],
]) {
  pageTest(target, [DOT, "--target", target], (page) => row(page, "#assembly .row", mnemonic).waitFor());
}

pageTest("splitting", ["programs/c2_infinite_split.lua"], async (page) => {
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
  await page.locator("#plot circle.without").nth(4).dispatchEvent("click");
  assert.match(await page.textContent(".step[aria-current=true]"), /^round 4:/);
  await row(page, "#text .added", "phi").waitFor();
});

const MARKUP = `</script><img src=x onerror=alert(1)><!--<script>`;
const hostile = `local t = { ["<b>"] = 1 } -- ${MARKUP}
for i = 1, 1e4 do t["<b>"] = t["<b>"] + #"${MARKUP}" + (i > 9e3 and 0.5 or 1) end
load("for i = 1, 1e4 do end", "=<img src=y>")()`;

pageTest("markup", [script("<i>.lua", hostile)], async (page) => {
  await row(page, "#source .row", MARKUP).waitFor();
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
  await page.locator("#source").evaluate((pane) => pane.scrollTo(0, 17 * 200));
  await row(page, "#source .row", statement(210)).click();
  await row(page, "#assembly .related").waitFor();
  assert.ok((await page.locator("*").count()) < 2000, "rows out of view are in the document");
});

pageTest("nothing compiled", [script("cold.lua", "return 1")], async (page) => {
  assert.match(await page.textContent("#notice"), /Nothing ran often enough/);
});
