// Keeps the zoom and the search in the URL's fragment, as in `#zoom=412&name=parse&search=alloc`.

import { ROOT } from "./boxes.js";

/** @import { Boxes } from "./boxes.js" */

/** @typedef {{zoom: number, query: string}} View */

/**
 * What changed a view. A run of typing, or of moving from box to box, makes one entry in the history.
 * @typedef {"jump" | "typing" | "moving"} Action
 */

const NAME_CHARACTERS = 60;
const RETRY_MILLISECONDS = 1000;

export class Address {
  #boxes;
  /** @type {Action} */
  #lastAction = "jump";
  #retry = 0;

  /**
   * @param {Boxes} boxes
   * @param {(view: View) => void} onNavigate Called after Back, Forward, or an edit of the address.
   */
  constructor(boxes, onNavigate) {
    this.#boxes = boxes;
    window.addEventListener("hashchange", () => {
      this.#lastAction = "jump";
      clearTimeout(this.#retry);
      onNavigate(this.read());
    });
  }

  /** @returns {View} */
  read() {
    const fields = new URLSearchParams(location.hash.slice(1));
    return { zoom: this.#findBox(Number(fields.get("zoom")), fields.get("name")), query: fields.get("search") ?? "" };
  }

  /**
   * A link may outlive its file. If the box with its number now has another name, the heaviest box of the link's name
   * stands in for it.
   * @param {number} number
   * @param {string | null} nameEnd
   */
  #findBox(number, nameEnd) {
    const boxes = this.#boxes;
    /** @param {number} box */
    const fits = (box) => boxes.total[box] > 0 && boxes.nameOf(box).text.endsWith(nameEnd ?? "");
    if (fits(number)) return number;
    let heaviest = ROOT;
    for (let box = ROOT + 1; nameEnd && box < boxes.count; box++) {
      if ((heaviest === ROOT || boxes.total[box] > boxes.total[heaviest]) && fits(box)) heaviest = box;
    }
    return heaviest;
  }

  /**
   * @param {View} view
   * @param {Action} action
   */
  write({ zoom, query }, action) {
    const fields = new URLSearchParams();
    if (zoom !== ROOT) {
      fields.set("zoom", String(zoom));
      fields.set("name", Array.from(this.#boxes.nameOf(zoom).text).slice(-NAME_CHARACTERS).join(""));
    }
    if (query) fields.set("search", query);
    clearTimeout(this.#retry);
    if (location.hash.slice(1) === String(fields)) return;
    const continuesRun = action !== "jump" && action === this.#lastAction;
    this.#lastAction = action;
    this.#setFragment(String(fields), continuesRun ? "replaceState" : "pushState");
  }

  /**
   * Browsers limit how often the history may change, and a held key passes that limit. Some then throw, and others
   * ignore the call, so this tries again until the address is right.
   * @param {string} fragment
   * @param {"replaceState" | "pushState"} method
   */
  #setFragment(fragment, method) {
    const url = new URL(location.href);
    url.hash = fragment;
    try {
      history[method](null, "", url);
    } catch {
      // The address is checked below.
    }
    if (location.hash !== url.hash) {
      this.#retry = window.setTimeout(() => this.#setFragment(fragment, method), RETRY_MILLISECONDS);
    }
  }
}
