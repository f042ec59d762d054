// Decides which names a query means.

/** @import { Name } from "./data.js" */

const TIME_LIMIT_SECONDS = 2;

/**
 * @typedef {object} FoundNames
 * @property {Uint8Array} isMatch By name.
 * @property {"name" | "text" | "pattern"} reading How the query was understood.
 * @property {number} othersContaining If the query is a whole name, how many other names contain it.
 */

/** A query that has no answer. The message is for the user. */
export class QueryError extends Error {}

/**
 * A regular expression for any name that contains a text.
 * @param {string} text
 */
export function patternContaining(text) {
  return `(?:${text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`;
}

/**
 * A worker gets this function as its source, so it can use nothing else of this script.
 * @param {string[]} texts
 * @param {RegExp} pattern
 */
function testEach(texts, pattern) {
  const isMatch = new Uint8Array(texts.length);
  for (let name = 0; name < texts.length; name++) isMatch[name] = Number(pattern.test(texts[name]));
  return isMatch;
}

/**
 * Whether a pattern surely takes linear time: nothing in it repeats, and there is one group of alternatives at most.
 * @param {RegExp} pattern
 */
function isLinear(pattern) {
  const syntax = pattern.source.replace(/\\./g, "");
  return !/[*+?{]/.test(syntax) && syntax.indexOf("(") === syntax.lastIndexOf("(");
}

/** Runs patterns on a thread of their own. Ending that thread is the only way to stop one that backtracks for ever. */
class PatternWorker {
  #texts;
  /** @type {Worker | null} */
  #worker = null;
  /** @type {((reason: string) => void) | null} */
  #failPending = null;

  /** @param {string[]} texts */
  constructor(texts) {
    this.#texts = texts;
  }

  /** Starts the thread, unless it runs already. */
  start() {
    if (this.#worker) return this.#worker;
    const source = `let texts;
      onmessage = ({ data }) => data instanceof RegExp ? postMessage((${testEach})(texts, data)) : (texts = data);`;
    const address = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
    const worker = new Worker(address);
    URL.revokeObjectURL(address);
    worker.onerror = () => this.#stop("This regular expression could not be run here");
    worker.postMessage(this.#texts);
    this.#worker = worker;
    return worker;
  }

  /** @param {string} reason */
  #stop(reason) {
    this.#worker?.terminate();
    this.#worker = null;
    this.#failPending?.(reason);
  }

  /** Abandons the pattern that is being run, if there is one. */
  cancel() {
    if (this.#failPending) this.#stop("The search was replaced by another");
  }

  /**
   * @param {RegExp} pattern
   * @returns {Promise<Uint8Array>}
   */
  run(pattern) {
    return new Promise((resolve, reject) => {
      const worker = this.start();
      const tooSlow = `This regular expression was stopped after ${TIME_LIMIT_SECONDS} seconds`;
      const timer = setTimeout(() => this.#stop(tooSlow), 1000 * TIME_LIMIT_SECONDS);
      const finish = () => {
        clearTimeout(timer);
        this.#failPending = null;
        worker.onmessage = null;
      };
      this.#failPending = (reason) => {
        finish();
        reject(new QueryError(reason));
      };
      worker.onmessage = ({ data }) => {
        finish();
        resolve(data);
      };
      worker.postMessage(pattern);
    });
  }
}

export class NameFinder {
  #texts;
  #shortTexts;
  #worker;

  /** @param {Name[]} names */
  constructor(names) {
    // The last name is the root's, which is no function.
    const functions = names.slice(0, -1);
    this.#texts = functions.map((name) => name.text);
    this.#shortTexts = functions.map((name) => name.short);
    this.#worker = new PatternWorker(this.#texts);
  }

  /** Gets ready for a query, so that the first regular expression does not wait for a thread to start. */
  prepare() {
    this.#worker.start();
  }

  cancel() {
    this.#worker.cancel();
  }

  /**
   * Takes the first of these readings that finds anything: a whole name, a part of a name, a part of a box's
   * shortened label, and a regular expression. A capital letter makes case matter.
   * @param {string} query
   * @returns {Promise<FoundNames>}
   */
  async find(query) {
    const flags = /\p{Lu}/u.test(query) ? "" : "i";
    const text = this.#texts.includes(query) ? query : query.trim() || query;
    const containing = testText(this.#texts, text, flags);
    if (this.#texts.includes(text)) {
      const isMatch = Uint8Array.from(containing, (_, name) => Number(this.#texts[name] === text));
      const others = containing.filter((contains, name) => contains && !isMatch[name]);
      return { isMatch, reading: "name", othersContaining: others.length };
    }

    // V8 puts `^` into names, but at the start of a query it is meant as an anchor.
    if (!query.startsWith("^")) {
      const isMatch = containing.includes(1)
        ? containing
        : testText(this.#shortTexts, text.replace(/(.)…$/, "$1"), flags);
      if (isMatch.includes(1)) return { isMatch, reading: "text", othersContaining: 0 };
    }

    const pattern = compilePattern(query, flags);
    const isMatch = isLinear(pattern) ? testEach(this.#texts, pattern) : await this.#worker.run(pattern);
    return { isMatch, reading: "pattern", othersContaining: 0 };
  }
}

/**
 * Which of `texts` contain `part`. A regular expression cannot do this, since a name may be too long to be one.
 * @param {string[]} texts
 * @param {string} part
 * @param {string} flags
 */
function testText(texts, part, flags) {
  const isMatch = new Uint8Array(texts.length);
  for (let name = 0; name < texts.length; name++) {
    isMatch[name] = Number((flags === "i" ? texts[name].toLowerCase() : texts[name]).includes(part));
  }
  return isMatch;
}

/**
 * @param {string} source
 * @param {string} flags
 */
function compilePattern(source, flags) {
  try {
    const pattern = new RegExp(source, flags);
    // A pattern that is too large fails only when it is first run.
    if (isLinear(pattern)) pattern.test("");
    return pattern;
  } catch {
    throw new QueryError("No name contains this, and it is not a regular expression");
  }
}
