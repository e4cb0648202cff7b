// Opens pages from `moontide explore` in headless Chromium. `.ci/explorer` sets MOONTIDE, CHROMIUM and PAGES,
// the folder that gets the pages and a screenshot of each.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export const { MOONTIDE, CHROMIUM, PAGES } = process.env;
const root = resolve(import.meta.dirname, "../../..");
mkdirSync(PAGES, { recursive: true });
export const browser = await chromium.launch({ executablePath: CHROMIUM });
after(() => browser.close());

export function script(name, text) {
  writeFileSync(join(PAGES, name), text);
  return join(PAGES, name);
}

/** A test of the page for these arguments. It also fails on any error in the page, and on any request. */
export function pageTest(name, words, check, status = 0) {
  test(name, async () => {
    const file = join(PAGES, `${name.replaceAll(" ", "-")}.html`);
    const run = spawnSync(MOONTIDE, ["explore", ...words, "-o", file], { cwd: root, encoding: "utf8" });
    assert.equal(run.status, status, run.stderr);
    const page = await browser.newPage({ viewport: { width: 1280, height: 720 }, offline: true });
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

/** Picks the first compilation with these words in its title. */
export async function open(page, title) {
  await page.click("#compilation");
  await page.selectOption("#order", "number");
  await page.fill("#search", title);
  await page.keyboard.press("Enter");
  await shown(page, new URL(await page.evaluate("location.href")).hash.match(/\d+/)[0]);
}

export const shown = (page, number) => page.locator(`body[data-shown="${number}"]`).waitFor();
export const currentStep = (page) => page.textContent(".step[aria-current=true]");
/** The text of each row of a pane, after its gutter, including those that are out of view. */
export async function allRows(page, pane) {
  return page.locator(pane).evaluate(async (element) => {
    const rows = new Map();
    for (let top = 0; top < element.scrollHeight; top += element.clientHeight) {
      element.scrollTop = top;
      element.dispatchEvent(new Event("scroll"));
      for (const row of element.querySelectorAll(".row"))
        rows.set(row.id, row.textContent.replace(/\n +/g, " "));
    }
    return [...rows.values()];
  });
}

export const row = (page, selector, hasText) => page.locator(selector, { hasText }).first();

export const DOT = script(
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
