// Starts the page, and connects the browser's events to it.

import { App } from "./app.js";
import { NONE, ROOT } from "./boxes.js";
import { handleKey } from "./keys.js";

/** @param {SVGSVGElement} svg */
function start(svg) {
  const app = new App(svg);
  const { graph, page } = app;

  graph.pane.addEventListener("click", (event) => app.zoomTo(graph.boxAt(event)));
  graph.pane.addEventListener("mousemove", (event) => app.hover(graph.boxAt(event)));
  graph.pane.addEventListener("mouseleave", () => app.hover(NONE));
  page.field.addEventListener("focus", () => app.prepareSearch());
  page.field.addEventListener("input", () => app.search(page.field.value, "typing"));
  page.resetButton.addEventListener("click", () => app.zoomTo(ROOT));
  page.rankingButton.addEventListener("click", () => app.toggleRanking());
  page.copyButton.addEventListener("click", () => page.copyName());
  page.widenButton.addEventListener("click", () => app.widenSearch());
  page.deepestButton.addEventListener("click", () => app.moveToDeepest());

  // The pane also changes its width when a scroll bar appears.
  new ResizeObserver(() => {
    if (graph.availableWidth !== graph.scene.width) app.layOut();
  }).observe(graph.pane);

  if (page.ownsWindow) {
    window.addEventListener("keydown", (event) => handleKey(app, event));
    window.addEventListener("resize", () => app.layOut());
    window.addEventListener("beforeprint", () => app.layOut({ isPrinting: true }));
    window.addEventListener("afterprint", () => app.layOut());
    app.focusGraph();
  } else {
    svg.addEventListener("keydown", (event) => handleKey(app, event));
  }
}

// The script comes before the still picture, so that it can spare the browser from laying that out.
const ownSvg = document.currentScript?.closest("svg");
if (ownSvg) {
  ownSvg.classList.add("loading");
  document.addEventListener("DOMContentLoaded", () => {
    try {
      start(ownSvg);
    } finally {
      // If the script has failed, the still picture is better than none.
      ownSvg.classList.remove("loading");
    }
  });
}
