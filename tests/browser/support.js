// Draws graphs with the built tools, and opens them from files as a user would.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach } from "node:test";
import { pathToFileURL } from "node:url";
import { launchChromium } from "./chromium.js";

/** @import { Page } from "playwright-core" */

export const SMALL = "main;parse;lex 30\nmain;parse;parse;token 10\nmain;draw;lex 20\nmain;idle 40\n";
export const WIDE = { width: 1200, height: 600 };
export const NARROW = { width: 360, height: 640 };

const browser = await launchChromium();
const folder = mkdtempSync(join(tmpdir(), "flame-"));
let fileCount = 0;
/** @type {string[]} */
const complaints = [];

afterEach(async () => {
  for (const context of browser.contexts()) await context.close();
  assert.deepEqual(complaints.splice(0), [], "the page logs no error");
});

after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

/**
 * @param {string} tool
 * @param {string[]} flags
 * @param {string} input
 */
export function runTool(tool, flags, input) {
  const program = join(process.env.STACKPIPE_BIN ?? "target/debug", tool);
  return execFileSync(program, flags, { input, encoding: "utf8", maxBuffer: 1 << 28 });
}

/**
 * Draws a profile, and returns the URL of its file.
 * @param {string} input
 * @param {string[]} flags
 */
export function draw(input, flags = []) {
  const file = join(folder, `${fileCount++}.svg`);
  runTool("fold-flame", [...flags, "-o", file], input);
  return pathToFileURL(file).href;
}

/**
 * @param {string} url
 * @param {import("playwright-core").BrowserContextOptions} options
 */
export async function open(url, options = {}) {
  const context = await browser.newContext({ viewport: WIDE, ...options });
  const page = await context.newPage();
  page.on("console", (message) => complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(error.message));
  await page.goto(url);
  return page;
}

/**
 * @typedef {object} DrawnBox
 * @property {string} name
 * @property {string} title
 * @property {string} label
 * @property {string} fill The colour on the screen, as `rgb(1, 2, 3)`.
 * @property {number} opacity
 * @property {number} x
 * @property {number} y
 * @property {number} width
 */

/**
 * The boxes that have an element, with their places in the window.
 * @param {Page} page
 * @returns {Promise<DrawnBox[]>}
 */
export function drawnBoxes(page) {
  return page.evaluate(() =>
    Array.from(document.querySelectorAll("#frames rect"), (rect) => {
      const title = rect.previousElementSibling?.textContent ?? "";
      const { x, y, width } = rect.getBoundingClientRect();
      const { fill, fillOpacity } = getComputedStyle(rect);
      const name = title.slice(0, title.lastIndexOf(" ("));
      const label = rect.nextElementSibling?.textContent ?? "";
      return { name, title, label, fill, opacity: Number(fillOpacity), x, y, width };
    }),
  );
}

/**
 * The leftmost and outermost box of a name.
 * @param {Page} page
 * @param {string} name
 */
export async function boxNamed(page, name) {
  const box = (await drawnBoxes(page)).find((box) => box.name === name);
  assert.ok(box, `${name} is drawn`);
  return box;
}

/**
 * @param {Page} page
 * @param {string} name
 */
export async function click(page, name) {
  const { x, y, width } = await boxNamed(page, name);
  await page.mouse.click(x + width / 2, y + 5);
}

/**
 * Points at a box, and returns the details.
 * @param {Page} page
 * @param {string} name
 */
export async function hover(page, name) {
  const { x, y, width } = await boxNamed(page, name);
  await page.mouse.move(x + width / 2, y + 5);
  return textOf(page, "#details");
}

/**
 * @param {Page} page
 * @param {string} selector
 */
export async function textOf(page, selector) {
  return (await page.textContent(selector)) ?? "";
}

/**
 * The text in the search field. Playwright's own `inputValue` does not know an input in an XML document.
 * @param {Page} page
 */
export function queryOf(page) {
  return page.$eval("input", (field) => field.value);
}

/**
 * Waits for the search to end, and returns its result.
 * @param {Page} page
 */
export async function matched(page) {
  await page.waitForFunction(() => document.getElementById("matched")?.textContent !== "Searching…");
  return textOf(page, "#matched");
}

/**
 * @param {Page} page
 * @param {string} query
 */
export async function search(page, query) {
  await page.fill("#search", query);
  return matched(page);
}

/**
 * Presses keys, and returns the name in the details.
 * @param {Page} page
 * @param {string[]} keys
 */
export async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
  return textOf(page, "#name");
}

/**
 * The text of each cell of the ranking.
 * @param {Page} page
 */
export function rankingRows(page) {
  return page.$$eval("#ranking tbody tr", (rows) =>
    rows.map((row) => Array.from(row.children, (td) => td.textContent)),
  );
}

/**
 * Whether an element, or a box, is what the user sees at its place.
 * @param {Page} page
 * @param {string | DrawnBox} what
 */
export async function isInView(page, what) {
  const place = typeof what === "string" ? await page.locator(what).boundingBox() : what;
  if (!place) return false;
  return page.evaluate(({ x, y, selector }) => Boolean(document.elementFromPoint(x, y)?.closest(selector)), {
    x: place.x + place.width / 2,
    y: place.y + 5,
    selector: typeof what === "string" ? what : "#frames",
  });
}

/**
 * Random stacks that share their starts and often recurse. Their names hold the marks of regular expressions, and
 * some are the starts of others.
 * @param {{stacks: number, functions: number, weight: (random: (limit: number) => number) => string}} shape
 */
export function generateProfile({ stacks, functions, weight }) {
  let state = 1;
  /** @param {number} limit */
  function random(limit) {
    state = (state * 48271) % 2147483647;
    return state % limit;
  }
  const forms = ["pkg/db.(*Table).scan#", "[lib#.so]", "ns::Vec<T#>::operator()", "f#", "Main$#.run", "größe#+"];
  /** @type {string[]} */
  let stack = [];
  let text = "";
  for (let line = 0; line < stacks; line++) {
    stack = stack.slice(0, Math.max(0, Math.min(25, stack.length - random(9))));
    for (let added = 1 + random(7); added > 0; added--) {
      const number = random(1 + random(functions));
      stack.push(forms[number % forms.length].replace("#", String(number)));
    }
    text += `${stack.join(";")} ${weight(random)}\n`;
  }
  return text;
}
