// A query means what the person who typed it meant, and none can freeze the page.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  boxNamed,
  click,
  draw,
  drawnBoxes,
  matched,
  open,
  press,
  queryOf,
  rankingRows,
  SMALL,
  search,
  textOf,
} from "./support.js";

const NAMES = `db.(*T).scan 1
[unknown] 2
Less::operator() 4
Less::operator< 8
run 16
runtime.GC 32
std::vector<int>::push_back(int const&) 64
JS:^walk 128
walker 745
`;
const BACKTRACKS = "^(a+)+$";
const FOR_BACKTRACKING = `${"a".repeat(80)}b 1\nmain 3\n`;

test("a query is a name, else a part of one, else a regular expression", async () => {
  const page = await open(draw(NAMES));
  for (const [query, share] of [
    ["db.(*T).scan", "0.1%"],
    ["(*T)", "0.1%"],
    ["(*t", "0.1%"],
    ["[unknown]", "0.2%"],
    [" [unknown] ", "0.2%"],
    ["operator()", "0.4%"],
    ["operator", "1.2%"],
    ["run", "1.6%"],
    ["gc", "3.2%"],
    ["Gc", "0.0%"],
    ["vector::push_back", "6.4%"],
    ["push_b…", "6.4%"],
    ["^walk", "74.5%"],
    ["JS:^walk", "12.8%"],
    ["scan|GC", "3.3%"],
    ["^ru.*[nc]$", "4.8%"],
    ["all", "0.0%"],
  ]) {
    assert.equal(await search(page, query), `Matched: ${share}`, query);
  }
  assert.match(await search(page, "(nothing"), /not a regular expression/);
  assert.equal(await search(page, ""), "");
});

test("a search for a whole name offers the names that contain it", async () => {
  const page = await open(draw(NAMES));
  await search(page, "run");
  assert.equal(await textOf(page, "#widen"), "Add 1 name that contains it");
  await page.click("#widen");
  assert.equal(await matched(page), "Matched: 4.8%");
});

test("matches within matches count once", async () => {
  const page = await open(draw(SMALL));
  await page.keyboard.type("/^(parse|lex)$");
  assert.equal(await matched(page), "Matched: 60.0%");
  assert.equal(await page.locator(".match").count(), 4);
});

test("a pattern that backtracks for ever is stopped, and the page works meanwhile", async () => {
  const page = await open(draw(FOR_BACKTRACKING));
  for (const pattern of [BACKTRACKS, `^${"(a|a)".repeat(60)}$`]) {
    await page.fill("#search", pattern);
    await click(page, "main");
    assert.equal((await boxNamed(page, "main")).width, 1180);
    assert.match(await matched(page), /stopped after/);
    await page.click("#reset");
  }
  assert.equal(await search(page, "ma+in"), "Matched: 75.0%");
});

test("a new query replaces one that is still running, even one from a link", async () => {
  const page = await open(`${draw(FOR_BACKTRACKING)}#search=${encodeURIComponent(BACKTRACKS)}`);
  assert.equal(await search(page, "a+b"), "Matched: 25.0%");
  await page.fill("#search", BACKTRACKS);
  await press(page, "Escape");
  assert.equal(await textOf(page, "#matched"), "");
});

test("the ranking sorts by self or by total, and a click on a row searches for it", async () => {
  const page = await open(draw(SMALL));
  await press(page, "f");
  assert.deepEqual((await rankingRows(page)).slice(0, 2), [
    ["50", "50.0%", "50", "50.0%", "lex"],
    ["40", "40.0%", "40", "40.0%", "idle"],
  ]);
  await page.click("#ranking th:has-text('total')");
  assert.deepEqual(
    (await rankingRows(page)).map((row) => row[4]),
    ["main", "lex", "idle", "parse", "draw", "token"],
  );
  await page.click("#ranking tbody tr:has-text('parse') td");
  assert.deepEqual([await queryOf(page), await matched(page)], ["parse", "Matched: 40.0%"]);
});

/**
 * WCAG's relative luminance of a box as it is seen on the page's nearly white paper.
 * @param {import("./support.js").DrawnBox} box
 */
function luminance({ fill, opacity }) {
  const parts = Array.from(fill.matchAll(/\d+/g), ([part]) => (Number(part) * opacity + 245 * (1 - opacity)) / 255);
  const [red, green, blue] = parts.map((part) => ((part + 0.055) / 1.055) ** 2.4);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

test("matches stand out in every palette, and in a diff", async () => {
  const palettes = "hot mem io wakeup chain java js perl red green blue aqua yellow purple orange".split(" ");
  const urls = palettes.map((palette) => draw(SMALL, ["--colors", palette]));
  urls.push(draw("lex 1 1\nup 1 9\ndown 9 1\n", ["--diff"]));
  const page = await open("about:blank");
  for (const url of urls) {
    await page.goto(`${url}#search=lex`);
    await matched(page);
    const match = luminance(await boxNamed(page, "lex"));
    const others = (await drawnBoxes(page)).filter((box) => box.name !== "lex").map(luminance);
    assert.ok((Math.min(...others) + 0.05) / (match + 0.05) >= 4, url);
  }
});
