// Weights and shares as text, written as the other tools write them.

import { ROOT } from "./boxes.js";

/** @import { Boxes } from "./boxes.js" */
/** @import { Settings } from "./data.js" */

/**
 * A number with thousands separators in its whole part.
 * @param {string | number | bigint} number
 */
export function grouped(number) {
  return String(number).replace(/\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));
}

/**
 * Like `toFixed`, but a tie goes to the even digit as it does in Rust, so that 6.25% is 6.2% here and in fold-top.
 * @param {number} value
 * @param {number} decimals
 */
function fixed(value, decimals) {
  const isTie = (value * 2 ** (decimals + 1)) % 2 === 1;
  const roundedDown = Math.floor(value * 10 ** decimals);
  return (isTie && roundedDown % 2 === 0 ? roundedDown / 10 ** decimals : value).toFixed(decimals);
}

/** Every weight that these methods take is counted in quanta. */
export class Figures {
  #boxes;
  #settings;
  #quantum;

  /**
   * @param {Boxes} boxes
   * @param {Settings} settings
   */
  constructor(boxes, settings) {
    this.#boxes = boxes;
    this.#settings = settings;
    this.#quantum = BigInt(settings.quantum);
  }

  /** @param {number} weight */
  #billionths(weight) {
    return BigInt(weight) * this.#quantum;
  }

  /**
   * A weight as a number of the profile's units.
   * @param {number} weight
   */
  inUnits(weight) {
    return Number(this.#billionths(weight)) / 1e9;
  }

  /**
   * A weight with all the digits that can be trusted: `1,024.5`.
   * @param {number} weight
   */
  #unscaled(weight) {
    let billionths = this.#billionths(weight);
    if (weight > Number.MAX_SAFE_INTEGER) {
      const lastPlace = 10n ** BigInt(String(billionths).length - 13);
      billionths = ((billionths + lastPlace / 2n) / lastPlace) * lastPlace;
    }
    const digits = String(billionths).padStart(10, "0");
    const fraction = digits.slice(-9).replace(/0+$/, "");
    return grouped(digits.slice(0, -9)) + (fraction && `.${fraction}`);
  }

  /**
   * A weight without the name of its unit, unless it is scaled to one: `1,024`, `1.2 G`, `3.0 ms`.
   * @param {number} weight
   */
  short(weight) {
    const { scaling, diff } = this.#settings;
    const units = this.inUnits(weight);
    // Scaling would round a small part of one thing down to nothing.
    if (!scaling || weight === 0 || (units < 1 && !scaling.namesUnit)) {
      // Normalizing a diff leaves nine decimals, which say nothing.
      const hasIdleDecimals = diff && units >= 1 && !Number.isInteger(units);
      return hasIdleDecimals ? grouped(Number(fixed(units, units < 1000 ? 3 : 0))) : this.#unscaled(weight);
    }
    const value = units * scaling.factor;
    const [suffix, size] =
      scaling.displayUnits.findLast(([, size]) => value >= 0.99995 * size) ?? scaling.displayUnits[0];
    const isExact = (suffix === "" || suffix === "B") && Number.isInteger(units);
    return `${isExact ? this.#unscaled(weight) : grouped(fixed(value / size, 1))} ${suffix}`.trimEnd();
  }

  /**
   * A weight with its unit: `1,024 samples`, `3.0 ms`.
   * @param {number} weight
   */
  amount(weight) {
    const { scaling, unit } = this.#settings;
    return scaling?.namesUnit ? this.short(weight) : `${this.short(weight)} ${unit}`;
  }

  /**
   * @param {number} part
   * @param {number} whole
   * @param {number} decimals
   */
  percent(part, whole, decimals = 1) {
    // Dividing billionths, as the other tools do, gives the same last bit and so the same rounding.
    const share = whole === 0 ? 0 : Number(this.#billionths(part)) / Number(this.#billionths(whole));
    return `${fixed(100 * share, decimals)}%`;
  }

  /**
   * How much a weight grew. What is left over from rounding the stacks of a normalized diff counts as nothing.
   * @param {number} before
   * @param {number} after
   */
  growth(before, after) {
    const size = Math.abs(after - before);
    return size < 1e-9 * before && this.inUnits(size) < 0.5 ? 0 : after - before;
  }

  /**
   * A change with its sign, and without the name of its unit: `+12`.
   * @param {number} growth
   */
  signed(growth) {
    return growth === 0 ? "0" : `${growth < 0 ? "-" : "+"}${this.short(Math.abs(growth))}`;
  }

  /**
   * Before, after and the change: `2 samples → 3 samples, +1 samples, +50.0%`.
   * @param {number} before
   * @param {number} after
   */
  change(before, after) {
    const sides = `${this.amount(before)} → ${this.amount(after)}`;
    if (this.growth(before, after) === 0) return `${sides}, no change`;
    const sign = after < before ? "-" : "+";
    const size = Math.abs(after - before);
    return `${sides}, ${sign}${this.amount(size)}, ${before === 0 ? "new" : sign + this.percent(size, before)}`;
  }

  /**
   * What follows a box's name in its tooltip. As in the still picture, the weight is not scaled.
   * @param {number} box
   */
  tooltip(box) {
    const { before, total } = this.#boxes;
    if (before) return this.describe(box);
    const weight = `${this.#unscaled(total[box])} ${this.#settings.unit}, ${this.percent(total[box], total[ROOT], 2)}`;
    return ` (${[weight, ...this.#waitingShare(box)].join("; ")})`;
  }

  /**
   * The words for a box's time off the CPU. The list is empty if the graph does not show that.
   * @param {number} box
   */
  #waitingShare(box) {
    const { waiting, total } = this.#boxes;
    return waiting ? [`${this.percent(waiting[box], total[box], 2)} of it waiting`] : [];
  }

  /**
   * What follows a box's name in the details.
   * @param {number} box
   */
  describe(box) {
    const { after, before, total } = this.#boxes;
    const isBottomUp = this.#settings.leafDepth !== null;
    const share = this.percent(total[box], total[ROOT], 2);
    const parts = [];
    if (before) {
      // The figures that the colour stands for come first.
      if (!isBottomUp) parts.push(`self ${this.change(before.self[box], after.self[box])}`);
      parts.push(`total ${this.change(before.total[box], total[box])}`, `${share} of the whole`);
    } else {
      parts.push(`${this.amount(total[box])}, ${share}`, ...this.#waitingShare(box));
      if (!isBottomUp) {
        parts.push(`self ${this.short(after.self[box])}`);
      } else if (box !== ROOT) {
        // What ends in a box of a bottom-up graph is a stack's outermost frame, which is no self weight.
        const self = this.#boxes.functionWeights(after).self[this.#boxes.name[box]];
        parts.push(`self ${this.short(self)} in the whole profile`);
      }
    }
    const { module } = this.#boxes.nameOf(box);
    if (module) parts.push(`in ${module}`);
    return ` (${parts.join("; ")})`;
  }
}
