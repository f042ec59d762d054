// Diffs, bottom-up graphs, and input that is deep, empty or hostile.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  boxNamed,
  click,
  draw,
  drawnBoxes,
  hover,
  isInView,
  matched,
  open,
  press,
  rankingRows,
  runTool,
  SMALL,
  search,
  textOf,
} from "./support.js";

/** @import { Page } from "playwright-core" */

/** `outer` grew in all, though its self weight shrank. */
const DIFF = "outer 30 10\nouter;inner 10 60\nsame 30 30\ngone 25 0\nfresh 0 20\n";

/**
 * @param {Page} page
 * @param {string} name
 */
async function hueOf(page, name) {
  const [red, , blue] = Array.from((await boxNamed(page, name)).fill.matchAll(/\d+/g), Number);
  if (red === blue) return "grey";
  return red > blue ? "red" : "blue";
}

test("a box of a diff gives before, after and the change, and its colour follows the first of those", async () => {
  const page = await open(draw(DIFF, ["--diff", "--countname", "ms"]));
  assert.match(await textOf(page, "#legend"), /^Self weight: shrank +grew/);
  for (const [name, hue, figures] of [
    ["outer", "blue", "self 30 ms → 10 ms, -20 ms, -66.7%; total 40 ms → 70 ms, +30 ms, +75.0%; 58.33%"],
    ["same", "grey", "self 30 ms → 30 ms, no change; total 30 ms → 30 ms, no change; 25.00%"],
    ["fresh", "red", "self 0 ms → 20 ms, +20 ms, new; total 0 ms → 20 ms, +20 ms, new; 16.67%"],
  ]) {
    assert.deepEqual([await hover(page, name), await hueOf(page, name)], [`${name} (${figures} of the whole)`, hue]);
  }
});

test("what normalizing leaves over is not shown as a change", async () => {
  const page = await open(draw("a 3333.333333333 5000\nb 6666.666666666 5000\n", ["--diff"]));
  assert.match(await hover(page, "all"), /total 10,000 samples → 10,000 samples, no change/);
  assert.match(await hover(page, "a"), /self 3,333 samples → 5,000 samples, \+1,667 samples, \+50\.0%/);
});

test("a function that has vanished is in a diff's ranking, and a search says what it weighed", async () => {
  const page = await open(draw(DIFF, ["--diff"]));
  await page.click("#functions");
  await page.click("#ranking th:has-text('change')");
  assert.deepEqual((await rankingRows(page))[1], ["0", "0.0%", "-25", "0", "0.0%", "-25", "gone"]);
  assert.equal(await search(page, "gone"), "Matched: 0.0%");
  assert.match(await textOf(page, "#match-note"), /^25 samples → 0 samples/);
  assert.equal(await press(page, "Enter"), "");
});

test("a box of a bottom-up graph gives its function's self weight", async () => {
  const page = await open(draw(`${SMALL}main;draw 5\n`, ["--reverse"]));
  assert.equal(await hover(page, "lex"), "lex (50 samples, 47.62%; self 50 in the whole profile)");
  assert.equal(await hover(page, "main"), "main (5 samples, 4.76%; self 0 in the whole profile)");
  await click(page, "lex");
  assert.equal(await hover(page, "draw"), "draw (20 samples, 19.05%; self 5 in the whole profile)");
});

test("a box of a bottom-up diff is coloured by its whole change", async () => {
  const page = await open(draw(DIFF, ["--diff", "--reverse"]));
  assert.match(await hover(page, "inner"), /^inner \(total 10 samples → 60 samples, \+50 samples/);
  assert.equal(await hueOf(page, "inner"), "red");
});

test("a stack of 500,000 frames opens, says what is not drawn, and can be followed to its tip", async () => {
  const page = await open(draw(`main;${"recurse;".repeat(499_998)}tip 3\nmain;other 1\n`));
  assert.match(await textOf(page, "#undrawn"), /500,000 frames\. Those outside 1 to 2,000 are not drawn/);
  assert.ok(await isInView(page, "#undrawn"));
  assert.equal(await search(page, "tip"), "Matched: 75.0%");

  for (const goToTip of [() => page.click("#deepest"), () => press(page, "/", "Enter")]) {
    await goToTip();
    assert.ok(await isInView(page, await boxNamed(page, "tip")));
    assert.match(await textOf(page, "#undrawn"), /outside 498,000 to 500,000/);
    await page.click("#reset");
    assert.ok(await isInView(page, await boxNamed(page, "all")));
  }
});

test("a graph with nothing left to draw still works", async () => {
  for (const url of [draw("a 1\n", ["--quiet", "--focus", "b"]), draw("a 1 0\n", ["--diff"])]) {
    const page = await open(url);
    assert.equal(await search(page, "a"), "Matched: 0.0%");
    await press(page, "Enter", "ArrowUp", "ArrowUp", "f", "End", "Escape");
    assert.deepEqual(
      (await drawnBoxes(page)).map((box) => box.name),
      ["all"],
    );
  }
});

test("names stay text in the graph, the details, the ranking and the address", async () => {
  const markup = `</metadata></text>]]><script>document.title='ran'</script><img src=x onerror="alert(1)">&amp`;
  const names = [markup, "__proto__", "back\\slash", "𝒳読み.込み"];
  const profile = `${names.map((name) => `main;${name} 1\n`).join("")}main;tab\tbed 1\n`;
  const page = await open(draw(profile, ["--title", markup, "--subtitle", markup, "--countname", "<b>"]));
  await page.click("#functions");
  for (const name of [...names, "tab\\tbed"]) {
    assert.equal(await search(page, name), "Matched: 20.0%", name);
    await click(page, name);
    await page.reload();
    assert.equal(await textOf(page, "#details"), `${name} (1 <b>, 20.00%; self 1)`);
    assert.match(await matched(page), /100\.0% of the zoomed box/);
    await page.click("#reset");
  }
  await page.click("#functions");
  assert.ok((await rankingRows(page)).some((row) => row[4] === markup));
  assert.deepEqual([await page.title(), await page.locator("script, img, b").count()], [markup, 1]);
});

test("a wall-clock graph colours each box by its share of waiting, as the still picture does", async () => {
  const recording = [
    "app 7 100.000000: 1000000 cpu-clock:\n\t1000 parse (/app)\n\t2000 main (/app)\n",
    "app 7 100.001000: 1 context-switches:\n\t1000 load (/app)\n\t2000 main (/app)\n",
    "app 7 100.001000: PERF_RECORD_SWITCH OUT\napp 7 100.004000: PERF_RECORD_SWITCH IN\n",
  ].join("\n");
  const page = await open(draw(recording, ["--metric", "wall"]));
  assert.match(await textOf(page, "#legend"), /^Running +waiting/);
  assert.deepEqual([await hueOf(page, "parse"), await hueOf(page, "load")], ["red", "blue"]);
  assert.match(await hover(page, "main"), /75\.00% of it waiting/);
  const still = /<title>main .*?fill="#(..)(..)(..)"/.exec(runTool("fold-flame", ["--metric", "wall"], recording));
  const parts = still?.slice(1).map((part) => Number.parseInt(part, 16));
  assert.equal((await boxNamed(page, "main")).fill, `rgb(${parts?.join(", ")})`);
});
