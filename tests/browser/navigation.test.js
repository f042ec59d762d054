// The address, the history, the keys, and what is in view.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import {
  boxNamed,
  click,
  draw,
  drawnBoxes,
  hover,
  isInView,
  matched,
  NARROW,
  open,
  press,
  queryOf,
  SMALL,
  search,
  textOf,
} from "./support.js";

/** @import { Page } from "playwright-core" */

const LONG = `Start<${"std::pair<int, long>, ".repeat(100)}>::finish`;
const TALL = `${Array.from({ length: 300 }, (_, depth) => `f${depth}`).join(";")} 1\nshort 1\n`;

/**
 * The zoomed box, which is the innermost one that has the root's width, and the query.
 * @param {Page} page
 */
async function viewOf(page) {
  const zoomed = (await drawnBoxes(page)).findLast((box) => box.width === 1180);
  return [zoomed?.name, await queryOf(page)];
}

/**
 * Goes through the history, and waits until the page has heard of it.
 * @param {Page} page
 * @param {number} steps
 */
function go(page, steps) {
  return page.evaluate(
    (steps) =>
      new Promise((resolve) => {
        window.addEventListener("hashchange", () => resolve(null), { once: true });
        history.go(steps);
      }),
    steps,
  );
}

test("reload, a pasted link, Back and Forward keep the zoom and the search", async () => {
  const page = await open(draw(SMALL));
  await click(page, "parse");
  await page.keyboard.type("/le+x|&#%");
  const result = await matched(page);
  assert.deepEqual(await viewOf(await open(page.url())), ["parse", "le+x|&#%"]);
  await page.reload();
  assert.deepEqual([await viewOf(page), await matched(page)], [["parse", "le+x|&#%"], result]);
  // All the typing is one step.
  await go(page, -1);
  assert.deepEqual(await viewOf(page), ["parse", ""]);
  await go(page, -1);
  assert.deepEqual(await viewOf(page), ["main", ""]);
  await go(page, 2);
  assert.deepEqual([await viewOf(page), await matched(page)], [["parse", "le+x|&#%"], result]);
});

test("a link to another version of the file finds its box by name, or else opens on the root", async () => {
  const url = draw(SMALL);
  for (const [fragment, zoomed] of [
    ["zoom=1&name=draw", "draw"],
    ["zoom=999&name=gone", "main"],
    ["zoom=-1", "main"],
    ["zoom=2.5", "main"],
    ["zoom=%&x", "main"],
  ]) {
    const page = await open(`${url}#${fragment}`);
    const expected = zoomed === "draw" ? "lex" : zoomed;
    assert.deepEqual(await viewOf(page), [expected, ""], fragment);
    assert.equal(await textOf(page, "#name"), zoomed === "draw" ? "draw" : "");
  }
});

test("the tab has the graph's title", async () => {
  assert.equal(await (await open(draw(SMALL, ["--title", "Build <7> & more"]))).title(), "Build <7> & more");
});

for (const flags of [[], ["--inverted"]]) {
  test(`the arrow keys reach every box, however narrow, with [${flags}]`, async () => {
    const page = await open(draw("a;b 9000000\na;c;d 1\na;c;e 2\nf;g 1\n", flags));
    assert.match(await textOf(page, "#help"), /Arrows.*Enter.*Escape/);
    const [inwards, outwards] = flags.length ? ["ArrowDown", "ArrowUp"] : ["ArrowUp", "ArrowDown"];
    const names = [];
    for (const key of [
      inwards,
      inwards,
      inwards,
      "ArrowRight",
      inwards,
      "ArrowLeft",
      outwards,
      "ArrowRight",
      outwards,
    ]) {
      const name = await press(page, key);
      assert.ok((await boxNamed(page, name)).width >= 4, name);
      names.push(name);
    }
    assert.deepEqual(names, ["all", "a", "b", "c", "e", "d", "c", "g", "f"]);
  });

  test(`Reset and Escape bring the root of a tall graph back into view, with [${flags}]`, async () => {
    const page = await open(draw(TALL, flags));
    assert.ok(await isInView(page, await boxNamed(page, "all")));
    assert.equal(await page.evaluate(() => scrollY), 0);
    for (const reset of [() => page.click("#reset"), () => press(page, "Escape")]) {
      await page.$eval("#scroller", (pane, sign) => pane.scrollTo(0, sign * 200 * 16), flags.length ? 1 : -1);
      await page.waitForSelector("#frames text:text-is('f210')");
      await click(page, "f210");
      assert.ok(await isInView(page, await boxNamed(page, "f210")));
      await reset();
      assert.ok(await isInView(page, await boxNamed(page, "all")));
      assert.equal(await page.isVisible("#reset"), false);
    }
  });
}

test("Enter zooms to the selected box, and Escape ends the zoom and the search", async () => {
  const page = await open(draw(SMALL));
  await search(page, "token");
  assert.equal(await press(page, "ArrowUp", "ArrowUp", "ArrowUp", "ArrowRight", "Enter"), "parse");
  assert.deepEqual(await viewOf(page), ["parse", "token"]);
  await press(page, "Escape");
  assert.deepEqual([await viewOf(page), new URL(page.url()).hash], [["main", ""], ""]);
});

test("a long name can be read whole and copied, in a narrow window too", async () => {
  const page = await open(draw(`main;${LONG} 99\n${"deep;".repeat(50)}tip 1\n`), {
    viewport: NARROW,
    permissions: ["clipboard-read", "clipboard-write"],
  });
  assert.equal((await boxNamed(page, LONG)).label, "Start::finish");
  await click(page, LONG);
  await page.mouse.move(0, 0);
  assert.equal(await textOf(page, "#details"), `${LONG} (99 samples, 99.00%; self 99)`);
  for (const part of ["#name", "#figures", "#search", "#help"]) assert.ok(await isInView(page, part), part);

  await page.click("#expand");
  assert.ok(((await page.locator("#name").boundingBox())?.height ?? 0) > NARROW.height / 3);
  await page.click("#copy");
  await page.waitForSelector("#copy:text-is('Copied')");
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), LONG);
});

test("pointing at a box does not move the graph", async () => {
  const page = await open(draw(`${LONG} 1\n${TALL}`), { viewport: NARROW });
  const before = await boxNamed(page, "all");
  await hover(page, LONG);
  assert.deepEqual(await boxNamed(page, "all"), before);
});

test("the graph follows the window's width, unless it was given one", async () => {
  for (const [flags, width] of /** @type {[string[], number][]} */ ([
    [[], 680],
    [["--width", "500"], 480],
  ])) {
    const page = await open(draw(SMALL, flags));
    await page.setViewportSize({ width: 700, height: 400 });
    await page.waitForSelector(`#frames rect[width='${width}']`);
    assert.equal((await boxNamed(page, "all")).width, width);
  }
});

test("a printed graph has all its rows", async () => {
  const page = await open(draw(TALL));
  await page.evaluate(() => window.dispatchEvent(new Event("beforeprint")));
  assert.equal((await drawnBoxes(page)).length, 302);
  assert.ok((await boxNamed(page, "f299")).y > 0);
});

test("pasted into another page, the graph leaves that page's address and title alone", async () => {
  const svg = readFileSync(new URL(draw(SMALL)), "utf8");
  const page = await open("about:blank");
  await page.setContent(
    `<!doctype html><title>Report</title><body style="margin: 0">${svg.slice(svg.indexOf("<svg"))}`,
  );
  await click(page, "parse");
  assert.deepEqual([await viewOf(page), page.url(), await page.title()], [["parse", ""], "about:blank", "Report"]);
});
