// Times a flame graph's page in headless Chromium, and prints the best figures as JSON. It knows our page and
// inferno's. Usage: node flame_page.js SVG NAME RUNS

import { pathToFileURL } from "node:url";
import { launchChromium } from "../../tests/browser/chromium.js";

/**
 * Runs in the page, once that has loaded. Each time runs until the browser has painted the result.
 * @param {string} name
 */
async function measure(name) {
  const painted = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const matched = () => document.getElementById("matched")?.textContent ?? "";
  await painted();
  const ready = performance.now();

  /** @param {() => void} action */
  async function time(action) {
    // Whatever the last action left to other threads must not count towards this one.
    await new Promise((resolve) => setTimeout(resolve, 300));
    const start = performance.now();
    action();
    while (matched() === "Searching…") await new Promise((resolve) => setTimeout(resolve));
    await painted();
    return performance.now() - start;
  }

  /** @param {Element | null | undefined} element */
  const click = (element) => element?.dispatchEvent(new MouseEvent("click", { bubbles: true }));
  /** The dearest zooms are those that keep the most boxes: to the widest box after the root, and back. */
  function widestRects() {
    const rects = Array.from(document.querySelectorAll("#frames rect"), (rect) => ({
      rect,
      place: rect.getBoundingClientRect(),
    }));
    return rects.sort((a, b) => b.place.width - a.place.width || b.place.y - a.place.y).map(({ rect }) => rect);
  }
  const [, widest] = widestRects();
  const zoomIn = await time(() => click(widest));
  const reset = document.getElementById("reset") ?? document.getElementById("unzoom");
  const zoom = Math.max(zoomIn, await time(() => click(reset)));

  const field = document.getElementById("search");
  /** @param {string} query */
  async function timeSearch(query) {
    if (field instanceof HTMLInputElement) {
      field.focus();
      field.value = query;
      return time(() => field.dispatchEvent(new Event("input")));
    }
    // inferno asks for the query in a dialog, and a second click ends its search.
    if (field?.textContent !== "Search") click(field);
    window.prompt = () => query;
    return time(() => click(field));
  }
  const search = await timeSearch(name);
  const share = matched().match(/[\d.]+%/)?.[0] ?? "none";
  // This pattern matches nearly every name.
  return { ready, zoom, search, pattern: await timeSearch("[a-z]+.*e"), share };
}

const [svg, name, runs] = process.argv.slice(2);
const browser = await launchChromium();
/** @type {Awaited<ReturnType<typeof measure>>[]} */
const visits = [];
for (let run = 0; run < Number(runs); run++) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
  await page.goto(pathToFileURL(svg).href, { timeout: 0 });
  visits.push(await page.evaluate(measure, name));
  await page.close();
}
await browser.close();

const figures = /** @type {const} */ (["ready", "zoom", "search", "pattern"]);
const best = figures.map((figure) => [figure, Math.min(...visits.map((visit) => visit[figure]))]);
console.log(JSON.stringify({ ...Object.fromEntries(best), share: visits[0].share }));
