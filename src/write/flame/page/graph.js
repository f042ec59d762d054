// Draws a scene into a pane that scrolls from the root on.

import { boxColours, fitLabel, MIN_LABEL_COLUMNS } from "./appearance.js";
import { NONE, ROOT } from "./boxes.js";
import { htmlElement, setAttributes, svgElement } from "./dom.js";
import { Scene } from "./scene.js";

/** @import { Boxes } from "./boxes.js" */
/** @import { Settings } from "./data.js" */
/** @import { Figures } from "./figures.js" */
/** @import { Matches } from "./matches.js" */
/** @import { Shape } from "./scene.js" */

/** @typedef {{x: number, y: number, width: number, height: number}} Rectangle */

/**
 * An element for each of ten thousand boxes would take too long to lay out. So only this many of the widest get one,
 * and any other that has a label. The rest are merged into a few paths.
 */
const MAX_ELEMENTS = 500;
/** So many rows are drawn beyond each edge of the pane, so that most scrolling needs no drawing. */
const SPARE_ROWS = 30;
/** When the pane scrolls to a box, it shows so many rows of its callers. */
const CALLER_ROWS = 3;
/** Paths are in hundredths of a pixel, since whole numbers become text several times as fast as fractions. */
const PATH_SCALE = "scale(0.01)";

export class Graph {
  #boxes;
  #figures;
  #settings;
  #colourOf;
  #frames = svgElement("g", { id: "frames" });
  #slivers = svgElement("g", { id: "slivers", transform: PATH_SCALE });
  #marks = svgElement("path", { class: "marks", transform: PATH_SCALE });
  #outline = svgElement("rect", { id: "selection", rx: 2 });
  #canvas = svgElement("svg", {}, this.#slivers, this.#frames, this.#marks, this.#outline);
  /** @type {Map<Element, number>} */
  #boxOfGroup = new Map();
  /** @type {Shape[]} The painted boxes that have no element. */
  #sliverShapes = [];
  #paintedRows = { first: 0, last: 0 };

  /**
   * @param {Boxes} boxes
   * @param {Figures} figures
   * @param {Settings} settings
   */
  constructor(boxes, figures, settings) {
    this.#boxes = boxes;
    this.#figures = figures;
    this.#settings = settings;
    this.#colourOf = boxColours(boxes, figures, settings);
    this.scene = new Scene(boxes, settings, { zoom: ROOT, width: 0 });
    /** The height at which no view of this profile scrolls. */
    this.fullHeight = (this.scene.lastDepth + 1) * settings.rowHeight;
    this.pane = htmlElement("div", { id: "scroller", tabindex: 0, "aria-label": "The graph" }, this.#canvas);
    this.pane.classList.toggle("upwards", !settings.inverted);
    this.pane.addEventListener("scroll", () => {
      if (!this.#hasUnpaintedRows()) return;
      this.#paintBoxes();
      this.#paintMatches();
    });
  }

  /** The width that the pane has for the root box. */
  get availableWidth() {
    return Math.max(1, (this.pane.clientWidth || this.#settings.width) - 2 * this.#settings.margin);
  }

  /**
   * Draws a view. A new zoom scrolls to the zoomed box.
   * @param {number} zoom
   * @param {Matches | null} matches
   */
  draw(zoom, matches) {
    const isNewZoom = zoom !== this.scene.zoom;
    const width = this.availableWidth;
    const isNewScene = isNewZoom || width !== this.scene.width;
    if (isNewScene) this.scene = new Scene(this.#boxes, this.#settings, { zoom, width });
    if (matches !== this.scene.matches) this.scene.markMatches(matches);

    // The root's edge is at y = 0, so no box moves when marks add rows.
    const { inverted, margin, rowHeight } = this.#settings;
    const size = { width: width + 2 * margin, height: this.scene.rowCount * rowHeight };
    setAttributes(this.#canvas, { ...size, viewBox: `0 ${inverted ? 0 : -size.height} ${size.width} ${size.height}` });
    if (isNewZoom) this.scrollToZoom();
    if (isNewScene || this.#hasUnpaintedRows()) this.#paintBoxes();
    this.#paintMatches();
  }

  /** Scrolls, unless the zoomed box is in view with room for its callees. */
  scrollToZoom() {
    const row = this.#boxes.depth[this.scene.zoom] - this.scene.firstDepth;
    const { first, last } = this.#visibleRows();
    if (row <= first || row > (first + last) / 2) this.#scrollToRow(row - Math.min(CALLER_ROWS, (last - first) / 2));
  }

  /**
   * Outlines a box, or nothing for `NONE`.
   * @param {number} box
   */
  outline(box) {
    const shape = box === NONE ? null : this.scene.locate(box);
    this.#outline.style.display = shape ? "" : "none";
    if (shape) setAttributes(this.#outline, this.#rectangle(shape));
  }

  /** @param {number} box */
  scrollIntoView(box) {
    const row = this.#boxes.depth[box] - this.scene.firstDepth;
    const { first, last } = this.#visibleRows();
    if (row < first) this.#scrollToRow(row);
    else if (row + 1 > last) this.#scrollToRow(row + 1 - (last - first) / 2);
  }

  /**
   * The box under the pointer, or `NONE`.
   * @param {MouseEvent} event
   */
  boxAt(event) {
    const group = event.target instanceof Element ? event.target.closest("g") : null;
    const box = group ? this.#boxOfGroup.get(group) : undefined;
    if (box !== undefined) return box;
    const { inverted, margin, rowHeight } = this.#settings;
    const { left, top, bottom, height } = this.#canvas.getBoundingClientRect();
    // A page that holds the SVG may have scaled it.
    const scale = height / (this.scene.rowCount * rowHeight);
    const row = Math.floor((inverted ? event.clientY - top : bottom - event.clientY) / scale / rowHeight);
    return this.scene.boxAt(this.scene.firstDepth + row, (event.clientX - left) / scale - margin);
  }

  /** Rows count from the root's side of the pane, and these two may be fractions. */
  #visibleRows() {
    const first = Math.abs(this.pane.scrollTop) / this.#settings.rowHeight;
    return { first, last: first + this.pane.clientHeight / this.#settings.rowHeight };
  }

  /** @param {number} row */
  #scrollToRow(row) {
    const distance = Math.max(0, row) * this.#settings.rowHeight;
    this.pane.scrollTop = this.#settings.inverted ? distance : -distance;
  }

  #hasUnpaintedRows() {
    const { first, last } = this.#visibleRows();
    return first < this.#paintedRows.first || last > this.#paintedRows.last;
  }

  /** @param {Shape[]} shapes */
  #inPaintedRows(shapes) {
    const first = this.scene.firstDepth + this.#paintedRows.first - 1;
    const last = this.scene.firstDepth + this.#paintedRows.last;
    return shapes.filter(({ depth }) => depth >= first && depth <= last);
  }

  /**
   * @param {Shape} shape
   * @returns {Rectangle}
   */
  #rectangle({ depth, x, width }) {
    const { inverted, margin, rowHeight } = this.#settings;
    const row = depth - this.scene.firstDepth;
    const y = (inverted ? row : -1 - row) * rowHeight;
    return { x: hundredths(margin + x) / 100, y, width: hundredths(width) / 100, height: rowHeight - 1 };
  }

  #paintBoxes() {
    const { characterWidth, labelInset, inverted } = this.#settings;
    const visible = this.#visibleRows();
    this.#paintedRows = { first: visible.first - SPARE_ROWS, last: visible.last + SPARE_ROWS };

    const drawn = this.#inPaintedRows(this.scene.drawn);
    const widths = new Float64Array(drawn.map((shape) => shape.width)).sort();
    const minLabelledWidth = 2 * labelInset + MIN_LABEL_COLUMNS * characterWidth;
    const maxSliverWidth = Math.min(widths.at(-MAX_ELEMENTS - 1) ?? 0, minLabelledWidth);
    this.#boxOfGroup.clear();
    this.#frames.replaceChildren();
    for (const shape of drawn) {
      if (shape.width > maxSliverWidth) this.#frames.append(this.#group(shape));
    }

    this.#sliverShapes = drawn.filter((shape) => shape.width <= maxSliverWidth);
    /** @type {Map<string, string>} */
    const pathsByColour = new Map();
    for (const shape of this.#sliverShapes) {
      const colour = coarseColour(this.#colourOf(shape.box));
      pathsByColour.set(colour, (pathsByColour.get(colour) ?? "") + pathOf(this.#rectangle(shape)));
    }
    const strips = this.#inPaintedRows(this.scene.strips).map((strip) => {
      const { x, y, width, height } = this.#rectangle(strip);
      return pathOf({ x, y: inverted ? y : y + 0.75 * height, width, height: 0.25 * height });
    });
    this.#slivers.replaceChildren(
      ...Array.from(pathsByColour, ([fill, d]) => svgElement("path", { fill, d })),
      svgElement("path", { class: "strips", d: strips.join("") }),
    );
  }

  #paintMatches() {
    const { matches, marks } = this.scene;
    this.#canvas.classList.toggle("searching", matches !== null && matches.boxCount > 0);
    for (const [group, box] of this.#boxOfGroup) group.classList.toggle("match", matches?.has(box) ?? false);
    const slivers = joinOverlapping(this.#sliverShapes.filter(({ box }) => matches?.has(box)));
    const outlines = slivers.map((sliver) => pathOf(this.#rectangle(sliver)));
    // A mark is wider than its match, so it is made lower than a box, lest it be taken for one.
    for (const mark of joinOverlapping(this.#inPaintedRows(marks))) {
      const { x, y, width, height } = this.#rectangle(mark);
      outlines.push(pathOf({ x, y: y + 0.2 * height, width, height: 0.6 * height }));
    }
    this.#marks.setAttribute("d", outlines.join(""));
  }

  /** @param {Shape} shape */
  #group(shape) {
    const { box } = shape;
    const { characterWidth, labelInset, fontSize } = this.#settings;
    const name = this.#boxes.nameOf(box);
    const place = this.#rectangle(shape);
    const group = svgElement(
      "g",
      {},
      svgElement("title", {}, name.text + this.#figures.tooltip(box)),
      svgElement("rect", { ...place, rx: 2, fill: this.#colourOf(box) }),
    );
    const label = fitLabel(name, Math.floor((shape.width - 2 * labelInset) / characterWidth));
    const baseline = place.y + place.height / 2 + 0.27 * fontSize;
    if (label) group.append(svgElement("text", { x: place.x + labelInset, y: baseline }, label));
    if (box < this.scene.zoom) group.classList.add("outer");
    this.#boxOfGroup.set(group, box);
    return group;
  }
}

/** @param {number} pixels */
function hundredths(pixels) {
  return Math.round(100 * pixels);
}

/** @param {Rectangle} rectangle */
function pathOf({ x, y, width, height }) {
  const left = hundredths(x);
  return `M${left} ${hundredths(y)}h${hundredths(width)}v${hundredths(height)}H${left}z`;
}

/**
 * Joins the shapes that touch in a row. A browser fills one wide rectangle far faster than many narrow ones.
 * @param {Shape[]} shapes
 */
function joinOverlapping(shapes) {
  /** @type {Shape[]} */
  const joined = [];
  for (const { box, depth, x, width } of shapes.sort((a, b) => a.depth - b.depth || a.x - b.x)) {
    const last = joined.at(-1);
    if (last?.depth === depth && x <= last.x + last.width) last.width = Math.max(last.width, x + width - last.x);
    else joined.push({ box, depth, x, width });
  }
  return joined;
}

/**
 * A colour with 16 levels for each part, which is enough for a sliver, and lets many slivers share a path.
 * @param {string} colour As `#ee5c38`.
 */
function coarseColour(colour) {
  return `#${colour[1]}8${colour[3]}8${colour[5]}8`;
}
