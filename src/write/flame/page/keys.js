// What each key does.

/** @import { App } from "./app.js" */

/**
 * @param {App} app
 * @param {KeyboardEvent} event
 */
export function handleKey(app, event) {
  const action = event.isComposing ? undefined : actionFor(app, event);
  if (!action) return;
  event.preventDefault();
  action();
}

/**
 * @param {App} app
 * @param {KeyboardEvent} event
 * @returns {(() => void) | undefined}
 */
function actionFor(app, event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) {
    return key === "f" && !event.altKey ? () => app.focusSearch() : undefined;
  }
  if (key === "Escape") return () => app.resetAll();

  const rowActions = {
    [app.settings.inverted ? "ArrowDown" : "ArrowUp"]: () => app.moveToCallee(),
    [app.settings.inverted ? "ArrowUp" : "ArrowDown"]: () => app.moveToCaller(),
  };
  if (target === app.page.field) {
    return key === "Enter" ? () => app.stepToMatch(event.shiftKey ? -1 : 1) : rowActions[key];
  }

  /** @type {Record<string, () => void>} */
  const commands = {
    "/": () => app.focusSearch(),
    n: () => app.stepToMatch(1),
    N: () => app.stepToMatch(-1),
    f: () => app.toggleRanking(),
    c: () => app.page.copyName(),
  };
  // In the ranking the arrows scroll, and on a button Enter presses it.
  const isInRanking = target instanceof Node && app.ranking.panel.contains(target);
  if (isInRanking || (key === "Enter" && target instanceof HTMLButtonElement)) return commands[key];

  /** @type {Record<string, () => void>} */
  const moves = {
    ...rowActions,
    ArrowLeft: () => app.moveSideways(-1),
    ArrowRight: () => app.moveSideways(1),
    End: () => app.moveToDeepest(),
    Enter: () => app.activate(),
  };
  return commands[key] ?? moves[key];
}
