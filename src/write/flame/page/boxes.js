// Every box of the graph, however narrow. A stack may be a million frames deep, so nothing here recurses.

/** @import { Name, Settings, StackTree } from "./data.js" */

export const ROOT = 0;
/** Stands where there is no box. */
export const NONE = -1;

/**
 * What a walk from left to right through the boxes reports.
 * @typedef {object} Visitor
 * @property {(node: number) => void} enter A box begins on top of the innermost open one.
 * @property {(stack: number) => void} addStack A stack ends in the innermost open box.
 * @property {() => void} leave The innermost open box ends.
 */

/** @typedef {{self: Float64Array, total: Float64Array}} SelfAndTotal */

/**
 * A box is an index into these arrays. Boxes are in preorder, so the callees of `box`, at any depth, are the indexes
 * between `box` and `end[box]`. In a diff, a box that has vanished is here too, with a total of zero.
 */
export class Boxes {
  /** @type {Map<SelfAndTotal, SelfAndTotal>} */
  #functionWeights = new Map();

  /**
   * @param {StackTree} tree
   * @param {Name[]} names
   * @param {Settings} settings
   */
  constructor(tree, names, settings) {
    const count = settings.isChart ? countBoxesInTimeOrder(tree) : tree.parents.length;
    /** @param {number} length */
    const weightArrays = (length) => ({ self: new Float64Array(length), total: new Float64Array(length) });
    this.names = names;
    this.leafDepth = settings.leafDepth;
    this.count = count;
    this.name = new Uint32Array(count);
    this.parent = new Int32Array(count);
    this.end = new Uint32Array(count);
    this.depth = new Uint32Array(count);
    /** The weight between the parent's left edge and the box's. Unlike a position, it stays precise at any zoom. */
    this.offset = new Float64Array(count);
    /** @type {SelfAndTotal} */
    this.after = weightArrays(count);
    /** @type {SelfAndTotal | null} */
    this.before = settings.diff ? weightArrays(count) : null;
    /** The part of each box's total that is time off the CPU. */
    this.waiting = settings.waitColours ? new Float64Array(count) : null;
    this.total = this.after.total;

    const builder = this.#builder(tree);
    if (settings.isChart) walkInTimeOrder(tree, builder);
    else walkInNameOrder(tree, names, builder);
  }

  /**
   * @param {StackTree} tree
   * @returns {Visitor}
   */
  #builder(tree) {
    const { name, parent, end, depth, offset, after, before, waiting } = this;
    let open = NONE;
    let count = 0;
    return {
      enter(node) {
        const box = count++;
        name[box] = tree.names[node];
        parent[box] = open;
        if (open !== NONE) {
          depth[box] = depth[open] + 1;
          offset[box] = after.total[open];
        }
        open = box;
      },
      addStack(stack) {
        after.self[open] += tree.weights[stack];
        after.total[open] += tree.weights[stack];
        if (waiting) waiting[open] += tree.weightsWaiting[stack];
        if (before) {
          before.self[open] += tree.weightsBefore[stack];
          before.total[open] += tree.weightsBefore[stack];
        }
      },
      leave() {
        const box = open;
        end[box] = count;
        open = parent[box];
        if (open === NONE) return;
        after.total[open] += after.total[box];
        if (waiting) waiting[open] += waiting[box];
        if (before) before.total[open] += before.total[box];
      },
    };
  }

  /** @param {number} box */
  nameOf(box) {
    return this.names[this.name[box]];
  }

  /**
   * Whether `inner` is `outer` or one of its callees, at any depth.
   * @param {number} outer
   * @param {number} inner
   */
  contains(outer, inner) {
    return outer <= inner && inner < this.end[outer];
  }

  /** @param {number} box */
  heaviestCallee(box) {
    let heaviest = NONE;
    let weight = 0;
    for (let callee = box + 1; callee < this.end[box]; callee = this.end[callee]) {
      if (this.total[callee] > weight) {
        heaviest = callee;
        weight = this.total[callee];
      }
    }
    return heaviest;
  }

  /**
   * The tip of the deepest stack through a box.
   * @param {number} box
   */
  deepestUnder(box) {
    const { depth, total } = this;
    const end = this.end[box];
    let deepest = box;
    for (let callee = box + 1; callee < end; callee++) {
      if (depth[callee] > depth[deepest] && total[callee] > 0) deepest = callee;
    }
    return deepest;
  }

  /**
   * The next box in the same row, among the callees of `within`.
   * @param {number} box
   * @param {1 | -1} direction
   * @param {number} within
   */
  neighbour(box, direction, within) {
    for (let other = box + direction; this.contains(within, other); other += direction) {
      if (this.depth[other] === this.depth[box] && this.total[other] > 0) return other;
    }
    return NONE;
  }

  /**
   * Each function's self and total weight in the whole profile, by name. A stack counts once towards a total, however
   * often the function is in it.
   * @param {SelfAndTotal} side Either `after` or `before`.
   */
  functionWeights(side) {
    const known = this.#functionWeights.get(side);
    if (known) return known;
    const self = new Float64Array(this.names.length);
    const total = new Float64Array(this.names.length);
    const countedUntil = new Uint32Array(this.names.length);
    for (let box = ROOT + 1; box < this.count; box++) {
      const name = this.name[box];
      if (box >= countedUntil[name]) {
        total[name] += side.total[box];
        countedUntil[name] = this.end[box];
      }
      if (this.leafDepth === null) self[name] += side.self[box];
      else if (this.depth[box] === this.leafDepth) self[name] += side.total[box];
    }
    this.#functionWeights.set(side, { self, total });
    return { self, total };
  }
}

/**
 * Walks a flame graph: each node is one box, and siblings are sorted by name.
 * @param {StackTree} tree
 * @param {Name[]} names
 * @param {Visitor} visitor
 */
function walkInNameOrder(tree, names, visitor) {
  const nodeCount = tree.parents.length;
  const stackAt = new Int32Array(nodeCount).fill(NONE);
  for (let stack = 0; stack < tree.leaves.length; stack++) stackAt[tree.leaves[stack]] = stack;

  // Listing the nodes by falling name, each at the head of its parent's list, leaves every list sorted.
  const firstChild = new Int32Array(nodeCount).fill(NONE);
  const nextSibling = new Int32Array(nodeCount).fill(NONE);
  const firstWithName = new Int32Array(names.length).fill(NONE);
  for (let node = 1; node < nodeCount; node++) {
    nextSibling[node] = firstWithName[tree.names[node]];
    firstWithName[tree.names[node]] = node;
  }
  const byFallingName = Array.from(names.keys()).sort((a, b) => compareText(names[b].text, names[a].text));
  for (const name of byFallingName) {
    for (let node = firstWithName[name]; node !== NONE; ) {
      const nextWithName = nextSibling[node];
      nextSibling[node] = firstChild[tree.parents[node]];
      firstChild[tree.parents[node]] = node;
      node = nextWithName;
    }
  }

  for (let node = ROOT; node !== NONE; ) {
    visitor.enter(node);
    if (stackAt[node] !== NONE) visitor.addStack(stackAt[node]);
    let next = firstChild[node];
    while (next === NONE) {
      visitor.leave();
      if (node === ROOT) break;
      next = nextSibling[node];
      node = tree.parents[node];
    }
    node = next;
  }
}

/**
 * @param {string} a
 * @param {string} b
 */
export function compareText(a, b) {
  if (a === b) return 0;
  return a < b ? -1 : 1;
}

/**
 * Walks a flame chart: a node is a new box each time that the stacks return to it.
 * @param {StackTree} tree
 * @param {Visitor} visitor
 */
function walkInTimeOrder({ parents, leaves }, visitor) {
  let current = ROOT;
  /** @param {number} leaf */
  function moveTo(leaf) {
    const toEnter = [];
    // The greater of two nodes is never the other's ancestor, so that one climbs.
    for (let target = leaf; target !== current; ) {
      if (target > current) {
        toEnter.push(target);
        target = parents[target];
      } else {
        visitor.leave();
        current = parents[current];
      }
    }
    for (const node of toEnter.reverse()) visitor.enter(node);
    current = leaf;
  }

  visitor.enter(ROOT);
  for (let stack = 0; stack < leaves.length; stack++) {
    moveTo(leaves[stack]);
    visitor.addStack(stack);
  }
  moveTo(ROOT);
  visitor.leave();
}

/** @param {StackTree} tree */
function countBoxesInTimeOrder(tree) {
  let count = 0;
  walkInTimeOrder(tree, { enter: () => count++, addStack() {}, leave() {} });
  return count;
}
