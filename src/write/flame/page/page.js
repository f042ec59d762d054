// What surrounds the graph: the title, the controls, the details and the notes. The script makes them all, so that a
// still picture shows no control that does not work.

import { growthColour, waitColour } from "./appearance.js";
import { htmlElement, setAttributes, svgElement } from "./dom.js";
import { grouped } from "./figures.js";

/** @import { DiffColours, Settings } from "./data.js" */
/** @import { Graph } from "./graph.js" */
/** @import { Ranking } from "./ranking.js" */
/** @import { Scene } from "./scene.js" */

const MIN_PAGE_WIDTH = 320;
/** In a window of fewer characters, the controls and the ranking go under each other. */
const NARROW_COLUMNS = 110;
const KEY_HELP = "Arrows move · Enter zooms · Escape resets · / searches · n next match · f functions · c copies";

export class Page {
  #svg;
  #settings;
  #graph;
  #ranking;
  #holder;
  #root;
  #header;
  #main;
  #footer;
  #name = htmlElement("span", { id: "name" });
  #figures = htmlElement("span", { id: "figures" });
  #details = htmlElement("div", { id: "details", "aria-live": "polite" }, this.#name, this.#figures);
  #matched = htmlElement("span", { id: "matched" });
  #matchNote = htmlElement("span", { id: "match-note" });
  #undrawnText = htmlElement("span");
  #expandButton = htmlElement("button", { id: "expand", hidden: "" }, "Whole name");
  #undrawn;
  resetButton = htmlElement("button", { id: "reset" }, "Reset zoom");
  rankingButton = htmlElement("button", { id: "functions", "aria-controls": "ranking" }, "Functions");
  copyButton = htmlElement("button", { id: "copy", hidden: "" });
  widenButton = htmlElement("button", { id: "widen", hidden: "" });
  deepestButton = htmlElement("button", { id: "deepest" }, "Go to the deepest");
  field = htmlElement("input", { id: "search", placeholder: "Search: name or regex", spellcheck: "false" });

  /**
   * Replaces the still picture.
   * @param {SVGSVGElement} svg
   * @param {Settings} settings
   * @param {Graph} graph
   * @param {Ranking} ranking
   */
  constructor(svg, settings, graph, ranking) {
    this.#svg = svg;
    this.#settings = settings;
    this.#graph = graph;
    this.#ranking = ranking;
    /** Inside another page, the size, the address and the title are that page's business. */
    this.ownsWindow = svg.parentNode === document;
    if (this.ownsWindow) document.title = settings.title;

    setAttributes(this.field, { "aria-label": "Search", autocomplete: "off", autocapitalize: "off" });
    this.#undrawn = htmlElement("div", { id: "undrawn", hidden: "" }, this.#undrawnText, this.deepestButton);
    this.#header = htmlElement(
      "header",
      {},
      this.resetButton,
      htmlElement("h1", { id: "title" }, settings.title),
      htmlElement("div", { id: "controls" }, this.rankingButton, this.field),
      settings.subtitle ? htmlElement("div", { id: "subtitle" }, settings.subtitle) : "",
      this.#undrawn,
    );
    this.#main = htmlElement("main", {}, graph.pane, ranking.panel);
    this.#footer = htmlElement(
      "footer",
      {},
      htmlElement("div", { id: "about" }, this.#details, htmlElement("div", {}, this.copyButton, this.#expandButton)),
      htmlElement("div", { id: "status", role: "status" }, this.#matched, this.#matchNote, this.widenButton),
      settings.diff ? legend(settings.diff, settings.leafDepth === null ? "Self weight" : "Weight") : "",
      settings.waitColours ? waitLegend(settings.waitColours) : "",
      htmlElement("div", { id: "help" }, KEY_HELP),
    );
    this.#root = htmlElement("div", { id: "page" }, this.#header, this.#main, this.#footer);
    this.#holder = svgElement("foreignObject", { width: "100%", height: "100%" }, this.#root);
    svg.querySelector("#picture")?.replaceWith(this.#holder);
    this.#expandButton.addEventListener("click", () => {
      const isExpanded = this.#footer.classList.toggle("expanded");
      this.#expandButton.textContent = isExpanded ? "Less" : "Whole name";
    });
  }

  /**
   * Sizes the page. The graph scrolls within it, and the page itself must not, or a headless browser's screenshot
   * would miss the root.
   * @param {{isPrinting?: boolean}} options
   */
  layOut({ isPrinting = false } = {}) {
    const settings = this.#settings;
    const { fullHeight, pane } = this.#graph;
    const width = this.ownsWindow && settings.fitsWindow ? Math.max(MIN_PAGE_WIDTH, innerWidth) : settings.width;
    this.#root.classList.toggle("narrow", width < NARROW_COLUMNS * settings.characterWidth);
    this.#root.classList.toggle("ranked", this.#ranking.isOpen);
    this.rankingButton.setAttribute("aria-expanded", String(this.#ranking.isOpen));
    this.#main.style.flexBasis = `${fullHeight}px`;
    if (this.ownsWindow && !isPrinting) {
      this.#setSize(width, innerHeight);
    } else {
      // With no room to spare, the header and the footer take their least heights.
      this.#setSize(width, 1);
      const graphHeight = isPrinting
        ? this.#graph.scene.rowCount * settings.rowHeight
        : Math.min(fullHeight, innerHeight);
      const mainHeight = Math.max(graphHeight, this.#ranking.isOpen ? innerHeight / 2 : 0);
      this.#setSize(width, this.#header.offsetHeight + mainHeight + this.#footer.offsetHeight);
    }
    // A scroll bar that came and went with the zoom would change the graph's width each time.
    pane.classList.toggle("tall", fullHeight > pane.clientHeight + 1);
  }

  /**
   * @param {number} width
   * @param {number} height
   */
  #setSize(width, height) {
    setAttributes(this.#svg, { width, height, viewBox: `0 0 ${width} ${height}` });
  }

  /**
   * @param {string} name
   * @param {string} figures
   */
  showDetails(name, figures) {
    this.#name.textContent = name;
    this.#figures.textContent = figures;
    this.copyButton.textContent = "Copy name";
    this.copyButton.hidden = name === "";
    const isCut = this.#name.scrollHeight > this.#name.clientHeight + 1;
    this.#expandButton.hidden = !isCut && !this.#footer.classList.contains("expanded");
  }

  /** Copies the name in the details. Where the browser forbids that, the name is selected for the user to copy. */
  async copyName() {
    if (!this.#name.textContent) return;
    try {
      await navigator.clipboard.writeText(this.#name.textContent);
      this.copyButton.textContent = "Copied";
    } catch {
      getSelection()?.selectAllChildren(this.#name);
      this.copyButton.textContent = "Selected";
    }
  }

  /** @param {{result: string, note?: string, othersContaining?: number}} search */
  showSearch({ result, note = "", othersContaining = 0 }) {
    this.#matched.textContent = result;
    this.#matchNote.textContent = note;
    this.widenButton.hidden = othersContaining === 0;
    const others = othersContaining === 1 ? "name that contains" : "names that contain";
    this.widenButton.textContent = `Add ${grouped(othersContaining)} ${others} it`;
  }

  /**
   * Says which rows are drawn, if the stacks are too deep for all of them.
   * @param {Scene} scene
   */
  showDepths({ firstDepth, lastDepth, deepestDepth }) {
    const [first, last, deepest] = [Math.max(1, firstDepth), lastDepth, deepestDepth].map(grouped);
    this.#undrawn.hidden = firstDepth === 0 && lastDepth === deepestDepth;
    this.deepestButton.hidden = lastDepth === deepestDepth;
    this.#undrawnText.textContent = `The deepest stack has ${deepest} frames. Those outside ${first} to ${last} are not drawn.`;
  }
}

/**
 * @param {DiffColours} colours
 * @param {string} subject
 */
function legend(colours, subject) {
  const swatches = [-1, -0.45, -0.1, 0, 0.1, 0.45, 1].map((growth) =>
    htmlElement("span", { class: "swatch", style: `background: ${growthColour(colours, growth)}` }),
  );
  const widths = " grew. Widths are those after; what vanished is under Functions.";
  return htmlElement("div", { id: "legend" }, `${subject}: shrank `, ...swatches, widths);
}

/** @param {[string, string]} colours */
function waitLegend([running, waiting]) {
  const swatches = [0, 0.25, 0.5, 0.75, 1].map((share) =>
    htmlElement("span", { class: "swatch", style: `background: ${waitColour(running, waiting, share)}` }),
  );
  return htmlElement("div", { id: "legend" }, "Running ", ...swatches, " waiting, by the share of a box's time.");
}
