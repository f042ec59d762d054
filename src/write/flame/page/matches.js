// The boxes that a search has found, and what they weigh.

import { NONE, ROOT } from "./boxes.js";

/** @import { Boxes } from "./boxes.js" */
/** @import { FoundNames } from "./patterns.js" */

export class Matches {
  /** @type {Boxes} */
  #boxes;

  /**
   * @param {Boxes} boxes
   * @param {FoundNames} found
   */
  constructor(boxes, found) {
    this.#boxes = boxes;
    this.found = found;
    this.nameCount = found.isMatch.reduce((sum, isMatch) => sum + isMatch, 0);
    const { name, total, count } = boxes;
    const { isMatch } = found;
    let boxCount = 0;
    for (let box = ROOT + 1; box < count; box++) {
      if (isMatch[name[box]] === 1 && total[box] > 0) boxCount++;
    }
    this.boxCount = boxCount;
  }

  /** @param {number} box */
  has(box) {
    return box !== ROOT && this.found.isMatch[this.#boxes.name[box]] === 1;
  }

  /**
   * The weight of the stacks that go through `within` and have a match. A stack with several counts once.
   * @param {number} within
   * @param {Float64Array} totals The boxes' total weights, before or after.
   */
  weightIn(within, totals = this.#boxes.total) {
    const { name, parent, end } = this.#boxes;
    const { isMatch } = this.found;
    for (let caller = within; caller !== ROOT; caller = parent[caller]) {
      if (this.has(caller)) return totals[within];
    }
    let weight = 0;
    for (let box = within + 1; box < end[within]; ) {
      if (isMatch[name[box]] === 1) {
        weight += totals[box];
        box = end[box];
      } else {
        box++;
      }
    }
    return weight;
  }

  /**
   * Whether `a` comes before `b` when the heaviest is first. Boxes of equal weight go from left to right.
   * @param {number} a
   * @param {number} b
   */
  #precedes(a, b) {
    const { total } = this.#boxes;
    return total[a] > total[b] || (total[a] === total[b] && a < b);
  }

  /**
   * The match after `current` or before it, and its place in the order, from 1. Past either end, and from `NONE`, it
   * starts again. A scan for each step costs less than sorting what may be every box of the profile.
   * @param {number} current
   * @param {1 | -1} direction
   * @returns {{box: number, place: number}}
   */
  step(current, direction) {
    const { count, total } = this.#boxes;
    /** @type {(a: number, b: number) => boolean} */
    const isEarlier = (a, b) => (direction === 1 ? this.#precedes(a, b) : this.#precedes(b, a));
    let next = NONE;
    let passed = 0;
    for (let box = ROOT + 1; box < count; box++) {
      if (!this.has(box) || total[box] === 0) continue;
      if (current !== NONE && !isEarlier(current, box)) passed++;
      else if (next === NONE || isEarlier(box, next)) next = box;
    }
    if (next === NONE && current !== NONE) return this.step(NONE, direction);
    return { box: next, place: direction === 1 ? passed + 1 : this.boxCount - passed };
  }
}
