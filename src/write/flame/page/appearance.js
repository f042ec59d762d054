// The label and the colour of a box. Both follow the rules of the still picture.

import { ROOT } from "./boxes.js";

/** @import { Boxes } from "./boxes.js" */
/** @import { DiffColours, Name, Settings } from "./data.js" */
/** @import { Figures } from "./figures.js" */

/** In fewer columns, a part of a name says nothing. */
export const MIN_LABEL_COLUMNS = 3;
/** From here on, most characters are East Asian and take two columns. */
const FIRST_WIDE_CHARACTER = "\u2e80";

/**
 * The longest start of a text that fits in so many columns.
 * @param {string} text
 * @param {number} columns
 */
function startOf(text, columns) {
  let used = 0;
  let length = 0;
  for (const character of text) {
    used += character >= FIRST_WIDE_CHARACTER ? 2 : 1;
    if (used > columns) break;
    length += character.length;
  }
  return text.slice(0, length);
}

/**
 * The first of a name's ever shorter forms that fits, or else the start of the last.
 * @param {Name} name
 * @param {number} columns
 */
export function fitLabel({ text, short, cuts }, columns) {
  if (startOf(text, columns) === text) return text;
  if (columns < MIN_LABEL_COLUMNS) return "";
  let form = short;
  for (const start of [0, ...cuts.split(" ").slice(0, -1)]) {
    form = short.slice(Number(start));
    if (startOf(form, columns) === form) return form;
  }
  return `${startOf(form, columns - 1)}…`;
}

/**
 * The colour of a change, from -1 to 1, as `#ee5c38`.
 * @param {DiffColours} colours
 * @param {number} growth
 */
export function growthColour({ shrank, unchanged, grew }, growth) {
  return mix(unchanged, growth > 0 ? grew : shrank, Math.sqrt(Math.min(1, Math.abs(growth))));
}

/**
 * The colour that lies `share` of the way from one to another, as `#ee5c38`.
 * @param {number[]} from
 * @param {number[]} to
 * @param {number} share
 */
function mix(from, to, share) {
  const parts = from.map((part, index) => Math.floor(part + (to[index] - part) * share));
  return `#${parts.map((part) => part.toString(16).padStart(2, "0")).join("")}`;
}

/**
 * The colour of something of which this share is time off the CPU.
 * @param {string} running As `#ee5c38`.
 * @param {string} waiting
 * @param {number} share
 */
export function waitColour(running, waiting, share) {
  /** @param {string} colour */
  const partsOf = (colour) => [1, 3, 5].map((start) => Number.parseInt(colour.slice(start, start + 2), 16));
  return mix(partsOf(running), partsOf(waiting), share);
}

/**
 * Makes the function that gives each box's colour.
 * @param {Boxes} boxes
 * @param {Figures} figures
 * @param {Settings} settings
 * @returns {(box: number) => string}
 */
export function boxColours(boxes, figures, { diff, leafDepth }) {
  const { after, before, waiting } = boxes;
  if (diff && before) {
    const compared = leafDepth === null ? "self" : "total";
    return (box) => growthColour(diff, figures.inUnits(after[compared][box] - before[compared][box]) / diff.maxGrowth);
  }
  if (waiting) {
    return (box) => {
      const { colour, secondColour } = boxes.nameOf(box);
      return waitColour(colour, secondColour, waiting[box] / after.total[box]);
    };
  }
  if (!boxes.nameOf(ROOT).secondColour) return (box) => boxes.nameOf(box).colour;
  const isWaker = new Uint8Array(boxes.count);
  for (let box = ROOT + 1; box < boxes.count; box++) {
    const parent = boxes.parent[box];
    isWaker[box] = isWaker[parent] || Number(boxes.nameOf(parent).text === "--");
  }
  return (box) => (isWaker[box] ? boxes.nameOf(box).secondColour : boxes.nameOf(box).colour);
}
