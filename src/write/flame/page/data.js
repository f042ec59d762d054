// Reads the profile from the SVG's metadata. `data.rs` writes it, and describes the format.

/**
 * @typedef {object} Settings
 * @property {string} title
 * @property {string | null} subtitle
 * @property {number} width
 * @property {boolean} fitsWindow
 * @property {number} rowHeight
 * @property {number} fontSize
 * @property {number} characterWidth
 * @property {number} margin
 * @property {number} labelInset
 * @property {{pixels: number} | {percent: number}} minWidth
 * @property {number} maxDepth How many frames of a stack are drawn at once.
 * @property {boolean} inverted Whether the root is at the top.
 * @property {boolean} isChart Whether the stacks keep their order in time.
 * @property {number | null} leafDepth In a bottom-up graph, the depth of the boxes that hold the self weights.
 * @property {DiffColours | null} diff
 * @property {[string, string] | null} waitColours The legend's colours for running and waiting, if boxes show that.
 * @property {string} unit
 * @property {{displayUnits: [string, number][], factor: number, namesUnit: boolean} | null} scaling
 * @property {string} quantum All weights in the script are counted in quanta of this many billionths of the unit.
 * @property {number} nodeCount
 * @property {number} stackCount
 */

/** @typedef {{maxGrowth: number, shrank: number[], unchanged: number[], grew: number[]}} DiffColours */

/**
 * @typedef {object} Name
 * @property {string} text
 * @property {string} colour
 * @property {string} secondColour The colour after `--` in a chain graph, or that of a box which only waits.
 * @property {string} module
 * @property {string} short The name without its position and its arguments.
 * @property {string} cuts The indexes at which `short` may start instead, each followed by a blank.
 */

/**
 * A tree of nodes, in which node 0 is the root and a parent comes before its children, and the stacks that end in it.
 * @typedef {object} StackTree
 * @property {Uint32Array} parents By node.
 * @property {Uint32Array} names By node.
 * @property {Uint32Array} leaves By stack.
 * @property {Float64Array} weights By stack.
 * @property {Float64Array} weightsBefore By stack.
 * @property {Float64Array} weightsWaiting By stack.
 */

/** @param {SVGSVGElement} svg */
export function readProfile(svg) {
  /** @param {string} name */
  const section = (name) => Array.from(svg.querySelectorAll(`metadata.${name}`), (part) => part.textContent).join("");
  /** @type {Settings} */
  const settings = JSON.parse(section("settings"));
  const names = section("names").split("\n").slice(0, -1).map(parseName);
  const nodes = parseNodes(new NumberReader(section("nodes")), settings, names.length - 1);
  const stacks = parseStacks(new NumberReader(section("stacks")), settings);
  return { settings, names, tree: { ...nodes, ...stacks } };
}

/**
 * @param {string} line
 * @returns {Name}
 */
function parseName(line) {
  const [text, colour, secondColour, module, short, cuts] = line.split("\t");
  return { text, colour, secondColour, module, short: short || text, cuts };
}

const ZERO_DIGIT = "?".charCodeAt(0);
const BRANCH_MARK = "!".charCodeAt(0);

class NumberReader {
  #text;
  #at = 0;

  /** @param {string} text */
  constructor(text) {
    this.#text = text;
  }

  /** Passes over the mark of a branch, and says whether there was one. */
  takeBranchMark() {
    const isMark = this.#text.charCodeAt(this.#at) === BRANCH_MARK;
    if (isMark) this.#at++;
    return isMark;
  }

  next() {
    let number = 0;
    let scale = 1;
    let digit = 0;
    do {
      digit = this.#text.charCodeAt(this.#at++) - ZERO_DIGIT;
      number += (digit & 31) * scale;
      scale *= 32;
    } while (digit >= 32);
    return number;
  }
}

/**
 * @param {NumberReader} reader
 * @param {Settings} settings
 * @param {number} rootName
 */
function parseNodes(reader, { nodeCount }, rootName) {
  const parents = new Uint32Array(nodeCount);
  const names = new Uint32Array(nodeCount);
  names[0] = rootName;
  for (let node = 1; node < nodeCount; node++) {
    parents[node] = node - (reader.takeBranchMark() ? reader.next() : 1);
    names[node] = reader.next();
  }
  return { parents, names };
}

/**
 * @param {NumberReader} reader
 * @param {Settings} settings
 */
function parseStacks(reader, { stackCount, diff, waitColours }) {
  const leaves = new Uint32Array(stackCount);
  const weights = new Float64Array(stackCount);
  const weightsBefore = new Float64Array(stackCount);
  const weightsWaiting = new Float64Array(waitColours ? stackCount : 0);
  for (let stack = 0; stack < stackCount; stack++) {
    leaves[stack] = reader.next();
    weights[stack] = reader.next();
    if (diff) weightsBefore[stack] = reader.next();
    if (waitColours) weightsWaiting[stack] = reader.next();
  }
  return { leaves, weights, weightsBefore, weightsWaiting };
}
