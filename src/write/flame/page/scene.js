// Where everything goes in one view of the graph. Nothing here touches the document.

import { NONE, ROOT } from "./boxes.js";

/** @import { Boxes } from "./boxes.js" */
/** @import { Settings } from "./data.js" */
/** @import { Matches } from "./matches.js" */

/** @typedef {{box: number, depth: number, x: number, width: number}} Shape In pixels from the root's left edge. */

/** No screen shows a narrower box, whatever the settings allow. */
const MIN_VISIBLE_WIDTH = 0.05;
/** A narrower match gets a mark of this width. */
const MARK_WIDTH = 1;
/** A box must be this wide to get a strip that stands for its undrawn callees. */
const MIN_WIDTH_FOR_STRIP = 3;

export class Scene {
  #boxes;
  /** Pixels for each quantum of weight. */
  #scale;

  /**
   * @param {Boxes} boxes
   * @param {Settings} settings
   * @param {{zoom: number, width: number}} view
   */
  constructor(boxes, { minWidth, maxDepth }, { zoom, width }) {
    this.#boxes = boxes;
    this.#scale = width / (boxes.total[zoom] || 1);
    this.zoom = zoom;
    this.width = width;
    /** @type {Matches | null} */
    this.matches = null;
    this.minWidth = Math.max(
      MIN_VISIBLE_WIDTH,
      "pixels" in minWidth ? minWidth.pixels : (width * minWidth.percent) / 100,
    );

    // Of a stack that is too deep, the rows around the zoomed box are drawn.
    this.deepestDepth = boxes.depth[boxes.deepestUnder(zoom)];
    this.firstDepth = Math.max(0, Math.min(boxes.depth[zoom] - maxDepth / 2, this.deepestDepth - maxDepth));
    this.lastDepth = Math.min(this.deepestDepth, this.firstDepth + maxDepth);

    /** @type {Shape[]} The boxes that have room. */
    this.drawn = [];
    /** @type {Shape[]} Each run of siblings that lack room. Its box is the heaviest of them. */
    this.strips = [];
    /** @type {Shape[]} The matches that are too narrow to see. */
    this.marks = [];
    this.#placeCallers();
    this.#placeCallees();
    this.rowCount = this.#countRows();
  }

  #countRows() {
    let deepest = 0;
    for (const shapes of [this.drawn, this.strips, this.marks]) {
      for (const { depth } of shapes) deepest = Math.max(deepest, depth);
    }
    return deepest - this.firstDepth + 1;
  }

  #placeCallers() {
    const { parent, depth } = this.#boxes;
    for (let box = this.zoom; box !== NONE && depth[box] >= this.firstDepth; box = parent[box]) {
      this.drawn.push({ box, depth: depth[box], x: 0, width: this.width });
    }
    this.drawn.reverse();
  }

  #placeCallees() {
    const { parent, end, offset, total, depth: depths } = this.#boxes;
    const { zoom, firstDepth, lastDepth, minWidth } = this;
    const scale = this.#scale;
    /** The left edge of the latest box in each row. */
    const lefts = new Float64Array(lastDepth - firstDepth + 1);
    for (let box = zoom + 1; box < end[zoom]; ) {
      const depth = depths[box];
      const width = total[box] * scale;
      if (width === 0 || depth > lastDepth) {
        box = end[box];
        continue;
      }
      const x = lefts[depth - firstDepth - 1] + offset[box] * scale;
      if (width >= minWidth) {
        lefts[depth - firstDepth] = x;
        this.drawn.push({ box, depth, x, width });
        box++;
      } else {
        if (total[parent[box]] * scale >= MIN_WIDTH_FOR_STRIP) this.#addToStrip({ box, depth, x, width });
        box = end[box];
      }
    }
  }

  /**
   * Sets the search, and places a mark for each match that is too narrow to see, unless another mark covers it.
   * @param {Matches | null} matches
   */
  markMatches(matches) {
    this.matches = matches;
    this.marks = matches ? this.#placeMarks(matches.found.isMatch) : [];
    this.rowCount = this.#countRows();
  }

  /** @param {Uint8Array} isMatch By name. */
  #placeMarks(isMatch) {
    const { name, offset, total, depth: depths } = this.#boxes;
    const { zoom, firstDepth, lastDepth } = this;
    const scale = this.#scale;
    const end = this.#boxes.end[zoom];
    const maxWidth = Math.max(MARK_WIDTH, this.minWidth);
    const lefts = new Float64Array(lastDepth - firstDepth + 1);
    const markedUntil = new Float64Array(lefts.length);
    /** @type {Shape[]} */
    const marks = [];
    for (let box = zoom + 1; box < end; box++) {
      if (total[box] === 0) continue;
      // A match beyond the last row is marked in that row.
      const isTooDeep = depths[box] > lastDepth;
      const row = (isTooDeep ? lastDepth : depths[box]) - firstDepth;
      if (!isTooDeep) lefts[row] = lefts[row - 1] + offset[box] * scale;
      if (isMatch[name[box]] === 0) continue;
      const x = lefts[row];
      const width = total[box] * scale;
      if ((isTooDeep || width < maxWidth) && x + width > markedUntil[row]) {
        marks.push({ box, depth: firstDepth + row, x, width: Math.max(width, MARK_WIDTH) });
        markedUntil[row] = x + Math.max(width, MARK_WIDTH);
      }
    }
    return marks;
  }

  /** @param {Shape} shape */
  #addToStrip(shape) {
    const { total } = this.#boxes;
    const strip = this.strips.at(-1);
    if (strip?.depth === shape.depth && shape.x <= strip.x + strip.width + MIN_VISIBLE_WIDTH) {
      strip.width = Math.max(strip.width, shape.x + shape.width - strip.x);
      if (total[shape.box] > total[strip.box]) strip.box = shape.box;
    } else {
      shape.width = Math.max(1, shape.width);
      this.strips.push(shape);
    }
  }

  /**
   * Where a box lies, whether or not it is drawn. A box that is beside the zoomed one, or in no row, has no place.
   * @param {number} box
   * @returns {Shape | null}
   */
  locate(box) {
    const boxes = this.#boxes;
    const depth = boxes.depth[box];
    if (depth < this.firstDepth || depth > this.lastDepth) return null;
    if (boxes.contains(box, this.zoom)) return { box, depth, x: 0, width: this.width };
    if (!boxes.contains(this.zoom, box)) return null;
    let start = 0;
    for (let inner = box; inner !== this.zoom; inner = boxes.parent[inner]) start += boxes.offset[inner];
    return { box, depth, x: start * this.#scale, width: boxes.total[box] * this.#scale };
  }

  /**
   * The box at a point, or `NONE`.
   * @param {number} depth
   * @param {number} x
   */
  boxAt(depth, x) {
    /** @param {Shape} shape */
    const isHit = (shape) => shape.depth === depth && shape.x <= x + 0.5 && x - 0.5 <= shape.x + shape.width;
    return (this.marks.find(isHit) ?? this.drawn.find(isHit) ?? this.strips.find(isHit))?.box ?? NONE;
  }

  /**
   * A zoom at which a box is drawn at least so wide: the present one, or else the one nearest to the root.
   * @param {number} box
   * @param {number} pixels
   * @param {number} maxDepth
   */
  zoomToShow(box, pixels, maxDepth) {
    const { parent, total, depth } = this.#boxes;
    const needed = Math.min(this.width, Math.max(pixels, this.minWidth));
    if ((this.locate(box)?.width ?? 0) >= needed) return this.zoom;
    const maxWeight = (total[box] * this.width) / needed;
    let zoom = box;
    while (zoom !== ROOT && total[parent[zoom]] <= maxWeight && depth[box] - depth[zoom] < maxDepth / 2) {
      zoom = parent[zoom];
    }
    return zoom;
  }
}
