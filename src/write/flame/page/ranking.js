// The table of the heaviest functions in the whole profile.

import { fitLabel } from "./appearance.js";
import { compareText, ROOT } from "./boxes.js";
import { htmlElement } from "./dom.js";
import { grouped } from "./figures.js";

/** @import { Boxes } from "./boxes.js" */
/** @import { Figures } from "./figures.js" */

/**
 * @typedef {object} Column
 * @property {string} heading
 * @property {(name: number) => number} key The greatest comes first.
 * @property {(name: number) => string[]} cells
 */

const ROWS_PER_PAGE = 100;
const NAME_COLUMNS = 120;

export class Ranking {
  #boxes;
  #figures;
  #onChoose;
  #sortColumn = 0;
  #rowCount = ROWS_PER_PAGE;
  panel = htmlElement("aside", { id: "ranking", hidden: "" });

  /**
   * @param {Boxes} boxes
   * @param {Figures} figures
   * @param {(name: string) => void} onChoose
   */
  constructor(boxes, figures, onChoose) {
    this.#boxes = boxes;
    this.#figures = figures;
    this.#onChoose = onChoose;
    if (boxes.before) {
      // A diff opens on the change in self weight, and needs room for two more columns.
      this.#sortColumn = 1;
      this.panel.classList.add("wide");
    }
  }

  get isOpen() {
    return !this.panel.hidden;
  }

  toggle() {
    this.panel.hidden = this.isOpen;
    if (this.isOpen && !this.panel.firstChild) this.#fill();
  }

  #columns() {
    const boxes = this.#boxes;
    const figures = this.#figures;
    const after = boxes.functionWeights(boxes.after);
    const before = boxes.before && boxes.functionWeights(boxes.before);
    /** @type {Column[]} */
    const columns = [];
    for (const kind of /** @type {const} */ (["self", "total"])) {
      const weights = after[kind];
      columns.push({
        heading: kind,
        key: (name) => weights[name],
        cells: (name) => [figures.short(weights[name]), figures.percent(weights[name], boxes.total[ROOT])],
      });
      if (before) {
        /** @param {number} name */
        const growth = (name) => figures.growth(before[kind][name], weights[name]);
        columns.push({
          heading: "change",
          key: (name) => Math.abs(growth(name)),
          cells: (name) => [figures.signed(growth(name))],
        });
      }
    }
    return columns;
  }

  #fill() {
    const { names } = this.#boxes;
    const columns = this.#columns();
    const { key } = columns[this.#sortColumn];
    // The last name is the root's.
    const order = Array.from(names.keys()).slice(0, -1);
    order.sort((a, b) => key(b) - key(a) || compareText(names[a].text, names[b].text));

    const headings = columns.map((column, index) => this.#heading(column, index));
    const head = htmlElement("tr", {}, ...headings, htmlElement("th", { class: "name" }, "function"));
    const body = htmlElement("tbody");
    for (const name of order.slice(0, this.#rowCount)) body.append(this.#row(name, columns));
    const whole = this.#figures.amount(this.#boxes.total[ROOT]);
    const caption = htmlElement("caption", {}, `The whole profile, ${whole}. Click a row to search for it.`);
    this.panel.replaceChildren(htmlElement("table", {}, caption, htmlElement("thead", {}, head), body));

    if (order.length > this.#rowCount) {
      const more = htmlElement("button", { id: "more" }, `Show more of the ${grouped(order.length)} functions`);
      more.addEventListener("click", () => {
        const firstNew = this.#rowCount;
        this.#rowCount *= 2;
        this.#fill();
        this.#focus("tbody button", firstNew);
      });
      this.panel.append(more);
    }
  }

  /**
   * Filling the table replaces the button that had the focus, so another must get it.
   * @param {string} selector
   * @param {number} index
   */
  #focus(selector, index) {
    const button = this.panel.querySelectorAll(selector)[index];
    if (button instanceof HTMLElement) button.focus();
  }

  /**
   * @param {Column} column
   * @param {number} index
   */
  #heading(column, index) {
    const heading = htmlElement("th", { colspan: column.cells(0).length }, htmlElement("button", {}, column.heading));
    if (index === this.#sortColumn) heading.setAttribute("aria-sort", "descending");
    heading.addEventListener("click", () => {
      this.#sortColumn = index;
      this.#fill();
      this.#focus("thead button", index);
    });
    return heading;
  }

  /**
   * @param {number} number
   * @param {Column[]} columns
   */
  #row(number, columns) {
    const name = this.#boxes.names[number];
    const cells = columns.flatMap((column) => column.cells(number)).map((text) => htmlElement("td", {}, text));
    const button = htmlElement("button", {}, htmlElement("bdi", {}, fitLabel(name, NAME_COLUMNS)));
    const row = htmlElement("tr", { title: name.text }, ...cells, htmlElement("td", { class: "name" }, button));
    row.addEventListener("click", () => this.#onChoose(name.text));
    return row;
  }
}
