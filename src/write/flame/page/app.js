// The state of the page, and every change that the user can make to it.

import { Address } from "./address.js";
import { Boxes, NONE, ROOT } from "./boxes.js";
import { readProfile } from "./data.js";
import { Figures, grouped } from "./figures.js";
import { Graph } from "./graph.js";
import { Matches } from "./matches.js";
import { Page } from "./page.js";
import { NameFinder, patternContaining, QueryError } from "./patterns.js";
import { Ranking } from "./ranking.js";

/** @import { Action, View } from "./address.js" */

/** The page zooms in until the box that an arrow key has reached is this many pixels wide. */
const SELECTED_WIDTH = 4;
/** A match that the user has stepped to gets room for a label. */
const STEPPED_WIDTH = 80;

export class App {
  #boxes;
  #figures;
  #finder;
  #address;
  #zoom = ROOT;
  #selected = NONE;
  #hovered = NONE;
  #query = "";
  /** @type {Matches | null} */
  #matches = null;
  /** What is said in place of a share while there are no `#matches`. */
  #searchMessage = "";
  /** The match that the user last stepped to. */
  #step = { box: NONE, place: 0 };
  /** Settles when the latest query has its answer. */
  #searching = Promise.resolve();
  #searchCount = 0;

  /** @param {SVGSVGElement} svg */
  constructor(svg) {
    const { settings, names, tree } = readProfile(svg);
    this.settings = settings;
    this.#boxes = new Boxes(tree, names, settings);
    this.#figures = new Figures(this.#boxes, settings);
    this.#finder = new NameFinder(names);
    this.graph = new Graph(this.#boxes, this.#figures, settings);
    this.ranking = new Ranking(this.#boxes, this.#figures, (name) => this.search(name, "jump"));
    this.page = new Page(svg, settings, this.graph, this.ranking);
    this.#address = this.page.ownsWindow ? new Address(this.#boxes, (view) => this.#open(view)) : null;
    this.page.layOut();
    this.#open(this.#address?.read() ?? { zoom: ROOT, query: "" });
  }

  /** @param {View} view */
  #open({ zoom, query }) {
    this.#zoom = zoom;
    this.#selected = zoom === ROOT ? NONE : zoom;
    this.#hovered = NONE;
    if (query !== this.#query) this.#startSearch(query);
    this.#draw();
  }

  /** @param {Action} action */
  #record(action) {
    this.#address?.write({ zoom: this.#zoom, query: this.#query }, action);
  }

  #draw() {
    this.graph.draw(this.#zoom, this.#matches);
    this.page.resetButton.style.visibility = this.#zoom === ROOT ? "hidden" : "";
    this.page.showDepths(this.graph.scene);
    this.#showSelection();
    this.#showSearch();
  }

  #showSelection() {
    this.graph.outline(this.#selected);
    const box = this.#hovered === NONE ? this.#selected : this.#hovered;
    if (box === NONE) this.page.showDetails("", "");
    else this.page.showDetails(this.#boxes.nameOf(box).text, this.#figures.describe(box));
  }

  #showSearch() {
    const matches = this.#matches;
    if (!matches) {
      this.page.showSearch({ result: this.#searchMessage });
      return;
    }
    const { total, before } = this.#boxes;
    const figures = this.#figures;
    const weight = matches.weightIn(ROOT);
    const amount = before ? figures.change(matches.weightIn(ROOT, before.total), weight) : figures.amount(weight);
    let result = `Matched: ${figures.percent(weight, total[ROOT])}`;
    if (this.#zoom !== ROOT) {
      result += ` of the whole, ${figures.percent(matches.weightIn(this.#zoom), total[this.#zoom])} of the zoomed box`;
    }
    const note = matches.nameCount === 0 ? "No name matches." : `${amount}; ${this.#describeMatches(matches)}.`;
    this.page.showSearch({ result, note, othersContaining: matches.found.othersContaining });
  }

  /** @param {Matches} matches */
  #describeMatches({ boxCount, nameCount, found }) {
    const names = nameCount === 1 ? "1 name" : `${grouped(nameCount)} names`;
    const source = { name: "this very name", text: names, pattern: `${names}, as a regex` }[found.reading];
    const boxes = boxCount === 1 ? "1 box" : `${grouped(boxCount)} boxes`;
    if (this.#step.box !== NONE) return `match ${grouped(this.#step.place)} of ${boxes} with ${source}`;
    return `${boxes} with ${source}${boxCount > 0 ? ". Enter steps through them" : ""}`;
  }

  /** @param {{isPrinting?: boolean}} options */
  layOut(options = {}) {
    this.page.layOut(options);
    this.#draw();
  }

  toggleRanking() {
    this.ranking.toggle();
    this.layOut();
    if (!this.ranking.isOpen) this.focusGraph();
  }

  focusGraph() {
    this.graph.pane.focus({ preventScroll: true });
  }

  focusSearch() {
    this.page.field.focus();
    this.page.field.select();
  }

  prepareSearch() {
    this.#finder.prepare();
  }

  /** @param {number} box */
  hover(box) {
    if (box === this.#hovered) return;
    this.#hovered = box;
    this.graph.pane.style.cursor = box === NONE ? "" : "pointer";
    this.#showSelection();
  }

  /** @param {number} box */
  zoomTo(box) {
    if (box === NONE) return;
    this.#open({ zoom: box, query: this.#query });
    this.graph.scrollToZoom();
    this.#record("jump");
    this.focusGraph();
  }

  /** Ends the search and the zoom. */
  resetAll() {
    this.#startSearch("");
    this.zoomTo(ROOT);
  }

  /** Zooms to the selected box. If there is none, or it is zoomed already, this steps to the next match. */
  activate() {
    if (this.#selected !== NONE && this.#selected !== this.#zoom) this.zoomTo(this.#selected);
    else this.stepToMatch(1);
  }

  /**
   * Selects a box, and zooms and scrolls as far as is needed to show it.
   * @param {number} box
   * @param {number} pixels
   */
  #select(box, pixels) {
    if (box === NONE) return;
    this.#selected = box;
    this.#hovered = NONE;
    const zoom = this.graph.scene.zoomToShow(box, pixels, this.settings.maxDepth);
    if (zoom === this.#zoom) {
      this.#showSelection();
    } else {
      this.#zoom = zoom;
      this.#draw();
      this.#record("moving");
    }
    this.graph.scrollIntoView(box);
  }

  /**
   * The first arrow key selects the zoomed box, and later ones move on from the selected box.
   * @param {(selected: number) => number} next
   */
  #move(next) {
    this.#select(this.#selected === NONE ? this.#zoom : next(this.#selected), SELECTED_WIDTH);
    this.focusGraph();
  }

  moveToCaller() {
    this.#move((box) => this.#boxes.parent[box]);
  }

  moveToCallee() {
    const boxes = this.#boxes;
    this.#move((box) => {
      if (box === this.#zoom || !boxes.contains(box, this.#zoom)) return boxes.heaviestCallee(box);
      // Among the callers of the zoomed box, only one callee is drawn.
      let callee = this.#zoom;
      while (boxes.parent[callee] !== box) callee = boxes.parent[callee];
      return callee;
    });
  }

  /** @param {1 | -1} direction */
  moveSideways(direction) {
    this.#move((box) => this.#boxes.neighbour(box, direction, ROOT));
  }

  moveToDeepest() {
    this.#select(this.#boxes.deepestUnder(this.#zoom), SELECTED_WIDTH);
    this.focusGraph();
  }

  /** @param {1 | -1} direction */
  async stepToMatch(direction) {
    await this.#searching;
    if (!this.#matches) return;
    this.#step = this.#matches.step(this.#step.box, direction);
    this.#select(this.#step.box, STEPPED_WIDTH);
    this.#showSearch();
  }

  /**
   * @param {string} query
   * @param {Action} action
   */
  search(query, action) {
    this.#startSearch(query);
    if (query === "") this.#draw();
    this.#record(action);
  }

  /** Goes from a search for one whole name to all the names that contain it. */
  widenSearch() {
    this.search(patternContaining(this.#query.trim()), "jump");
    this.page.field.focus();
  }

  /**
   * The answer to any query but the empty one is drawn when it comes.
   * @param {string} query
   */
  #startSearch(query) {
    // Setting the value would move the caret of someone who is typing.
    if (this.page.field.value !== query) this.page.field.value = query;
    this.#query = query;
    this.#matches = null;
    this.#step = { box: NONE, place: 0 };
    this.#searchMessage = query && "Searching…";
    this.#searchCount++;
    this.#finder.cancel();
    this.#showSearch();
    if (query) this.#searching = this.#finishSearch(query, this.#searchCount);
  }

  /**
   * @param {string} query
   * @param {number} searchNumber
   */
  async #finishSearch(query, searchNumber) {
    try {
      const found = await this.#finder.find(query);
      if (searchNumber !== this.#searchCount) return;
      this.#matches = new Matches(this.#boxes, found);
    } catch (error) {
      if (!(error instanceof QueryError)) throw error;
      if (searchNumber !== this.#searchCount) return;
      this.#searchMessage = error.message;
    }
    this.#draw();
  }
}
