// The page's figures are those of the whole profile, however little of it is drawn.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  boxNamed,
  click,
  draw,
  drawnBoxes,
  generateProfile,
  hover,
  matched,
  open,
  press,
  rankingRows,
  runTool,
  SMALL,
  search,
  textOf,
} from "./support.js";

/** Two of main's callees are far too narrow to draw, and one of those has a callee. */
const WITH_SLIVERS = "main;big 999990\nmain;mid;a 4000\nmain;mid;b;needle 3\nmain;mid;c 6000\nmain;zoo;needle 7\n";

/**
 * fold-top's table, with the weights as they were read.
 * @param {string} profile
 */
function foldTop(profile) {
  const table = runTool("fold-top", ["--limit", "0", "--unit", "raw", "--color", "never"], profile);
  const rows = table.trimEnd().split("\n").slice(3);
  return rows.map((row) => {
    const [self, selfShare, total, totalShare, ...barAndName] = row.trim().split(/ +/);
    return { self, selfShare, total, totalShare, name: barAndName[barAndName.length - 1] };
  });
}

test("a search gives fold-top's weight and share for every function of a large profile", async () => {
  const profile = generateProfile({ stacks: 30_000, functions: 900, weight: (random) => String(1 + random(50)) });
  const functions = foldTop(profile);
  assert.equal(
    functions.length,
    new Set(
      profile
        .replace(/ \d+\n/g, ";")
        .split(";")
        .slice(0, -1),
    ).size,
  );
  // The less is drawn, the more the page must know without it.
  const page = await open(draw(profile, ["--minwidth", "5"]));
  assert.ok(new Set((await drawnBoxes(page)).map((box) => box.name)).size < functions.length / 2);

  const results = await page.evaluate(
    async (names) => {
      const field = /** @type {HTMLInputElement} */ (document.getElementById("search"));
      const results = [];
      for (const name of names) {
        field.value = name;
        field.dispatchEvent(new Event("input"));
        await new Promise((resolve) => setTimeout(resolve));
        results.push(document.getElementById("status")?.textContent?.split(" samples")[0]);
      }
      return results;
    },
    functions.map((row) => row.name),
  );
  assert.deepEqual(
    results,
    functions.map((row) => `Matched: ${row.totalShare}${row.total}`),
  );
});

for (const flags of [[], ["--flamechart"], ["--reverse"], ["--reverse", "--prefix", "host"]]) {
  test(`the ranking has fold-top's figures for decimal weights, with [${flags}]`, async () => {
    const profile = generateProfile({
      stacks: 3000,
      functions: 150,
      weight: (random) => `${random(9)}.${1 + random(999)}`,
    });
    const page = await open(draw(profile, flags));
    await page.click("#functions");
    await page.click("#more");
    const rows = (await rankingRows(page)).filter((row) => row[4] !== "host");
    const expected = foldTop(profile).map((row) => [row.self, row.selfShare, row.total, row.totalShare, row.name]);
    assert.ok(expected.length > 100);
    assert.deepEqual(rows.sort(), expected.sort());
  });
}

test("a share that lies between two figures is rounded as fold-top rounds it", async () => {
  const profile = "a 1\nb 3\nc 12\n";
  const page = await open(draw(profile));
  for (const { name, totalShare } of foldTop(profile)) assert.equal(await search(page, name), `Matched: ${totalShare}`);
  assert.equal(await search(page, "a"), "Matched: 6.2%");
});

test("while zoomed, a search also gives its share of the zoomed box", async () => {
  const page = await open(draw(SMALL));
  assert.equal(await search(page, "lex"), "Matched: 50.0%");
  await click(page, "parse");
  assert.equal(await matched(page), "Matched: 50.0% of the whole, 75.0% of the zoomed box");
  assert.equal(await search(page, "main"), "Matched: 100.0% of the whole, 100.0% of the zoomed box");
  assert.equal(await search(page, "idle"), "Matched: 40.0% of the whole, 0.0% of the zoomed box");
});

test("a match that is too narrow to draw is marked where it lies, and a click on the mark zooms to it", async () => {
  const page = await open(draw("main;a 250000\nmain;b;needle 1\nmain;c 750000\n"));
  await search(page, "needle");
  const [mark, a] = [await page.locator(".marks").boundingBox(), await boxNamed(page, "a")];
  assert.ok(mark && mark.width > 0.9);
  assert.deepEqual([Math.round(mark.x), Math.round(mark.y)], [10 + 1180 / 4, Math.round(a.y) - 16 + 3]);
  await page.mouse.click(mark.x + 0.5, mark.y + 5);
  assert.equal((await boxNamed(page, "needle")).width, 1180);
});

test("Enter steps through the matches, heaviest first, and gives each of them room", async () => {
  const page = await open(draw(WITH_SLIVERS));
  await search(page, "^(needle|c)$");
  const steps = [];
  for (const key of ["Enter", "Enter", "Enter", "Enter", "Shift+Enter"]) {
    const name = await press(page, key);
    assert.ok((await boxNamed(page, name)).width >= 80);
    const place = (await textOf(page, "#match-note")).match(/match (\d of \d)/)?.[1];
    steps.push(`${place}: ${(await textOf(page, "#details")).split(" samples")[0]}`);
  }
  const [first, second, third] = ["1 of 3: c (6,000", "2 of 3: needle (7", "3 of 3: needle (3"];
  assert.deepEqual(steps, [first, second, third, first, third]);
});

test("a zoom draws every callee that now has room", async () => {
  const page = await open(draw(WITH_SLIVERS));
  const names = async () => (await drawnBoxes(page)).map((box) => box.name);
  assert.deepEqual(await names(), ["all", "main", "big", "mid", "a", "c"]);
  await click(page, "mid");
  assert.deepEqual(await names(), ["all", "main", "mid", "a", "b", "needle", "c"]);
});

test("a box whose callees are all too narrow does not look like a leaf", async () => {
  const callees = Array.from({ length: 20_000 }, (_, number) => `main;f${number} ${number === 77 ? 1.5 : 1}\n`);
  const page = await open(draw(callees.join("")));
  const strip = await page.locator(".strips").boundingBox();
  assert.ok(strip);
  assert.equal(Math.round(strip.width), 1180);
  await page.mouse.click(600, strip.y + 1);
  assert.equal((await boxNamed(page, "f77")).width, 1180);
});

test("a box among thousands is drawn, and answers the pointer, without an element of its own", async () => {
  const callees = Array.from({ length: 1000 }, (_, number) => `main;f${1000 + number} 1\n`);
  const page = await open(draw(callees.join("")));
  const main = await boxNamed(page, "main");
  assert.equal((await drawnBoxes(page)).length, 2);
  assert.equal(Math.round((await page.locator("#slivers").boundingBox())?.width ?? 0), 1180);
  await page.mouse.move(601, main.y - 10);
  assert.equal(await textOf(page, "#name"), "f1500");
});

const STYLES = [
  [],
  ["--flamechart"],
  ["--inverted", "--height", "20"],
  ["--colors", "chain"],
  ["--diff"],
  ["--diff", "--reverse"],
];
for (const flags of STYLES) {
  test(`the script draws the boxes of the still picture, with [${flags}]`, async () => {
    const sides = flags.includes("--diff") ? 2 : 1;
    /** @param {(limit: number) => number} random */
    const weight = (random) => Array.from({ length: sides }, () => random(50)).join(" ");
    const profile = generateProfile({ stacks: 30, functions: 20, weight }).replaceAll(";f3;", ";--;");
    const url = draw(profile, flags);
    const pictures = [];
    for (const javaScriptEnabled of [false, true]) {
      const boxes = await drawnBoxes(await open(url, { javaScriptEnabled }));
      const root = boxes[0];
      /** @param {import("./support.js").DrawnBox} box */
      const describe = (box) => [
        box.x.toFixed(1),
        Math.round(box.y - root.y),
        box.width.toFixed(1),
        box.name,
        box.label,
        box.fill,
      ];
      pictures.push(boxes.map(describe).sort());
    }
    assert.ok(pictures[0].length > 50);
    assert.deepEqual(pictures[1], pictures[0]);
  });
}

test("the details give scaled weights and the module", async () => {
  const page = await open(draw("app 1 1.0: 3000000 cpu-clock:\n\t1 flush (/lib/libdb.so)\n\n"));
  assert.equal(await hover(page, "flush"), "flush (3.0 ms, 100.00%; self 3.0 ms; in libdb.so)");
});

test("the lightest weight can be reached beside the heaviest", async () => {
  const page = await open(draw("a 1e25\nb;c 0.000000001\nb;d 0.000000003\n"));
  await search(page, "b");
  await press(page, "Enter");
  assert.equal(await hover(page, "d"), "d (0.000000003 samples, 0.00%; self 0.000000003)");
  assert.equal((await boxNamed(page, "d")).width, 885);
});
