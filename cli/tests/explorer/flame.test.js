// The flame graph of `--profile`.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { browser, MOONTIDE, PAGES, row, script } from "./support.js";

const DEEP = script(
  "deep.lua",
  `local function spin(seconds) local stop = os.clock() + seconds repeat until os.clock() > stop end
local function descend(depth) if depth == 0 then spin(0.3) else descend(depth - 1) end end
local function aside() spin(0.1) end
descend(200) aside()`,
);

test("flame graph", async () => {
  const file = join(PAGES, "flame.svg");
  assert.equal(spawnSync(MOONTIDE, [`--profile=${file}`, DEEP]).status, 0);
  const page = await browser.newPage({ viewport: { width: 1280, height: 720 }, offline: true });
  await page.goto(pathToFileURL(file).href);
  assert.equal(await page.locator("#frames g", { hasText: "descend" }).count(), 1);

  page.on("dialog", (dialog) => dialog.accept("aside"));
  await page.click("#search");
  assert.match(await page.textContent("#matched"), /Matched/);
  const bar = row(page, "#frames g", "aside").locator("rect");
  await bar.click({ force: true });
  assert.ok((await bar.boundingBox()).width > 1200);
  await page.screenshot({ path: join(PAGES, "flame.png") });
});
