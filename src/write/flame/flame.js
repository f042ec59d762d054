// Zoom, search and details. Names are read from the document, and only ever written back as text.
(() => {
  "use strict";
  const svg = document.getElementById("frames").ownerSVGElement;
  const byId = (id) => svg.getElementById(id);
  const layer = byId("frames");
  const { left, span, character, inset } = Object.fromEntries(
    Object.entries(layer.dataset).map(([key, value]) => [key, Number(value)]),
  );
  // Positions are written to ten decimals.
  const SLACK = 3e-10;

  const boxes = new Map(
    Array.from(layer.children, (group) => {
      const [title, rect, label] = group.children;
      const start = Number(group.dataset.start);
      const about = title.textContent;
      const name = about.slice(0, Number(group.dataset.name));
      const end = start + Number(group.dataset.share);
      return [group, { group, rect, label, about, name, start, end, depth: Number(group.dataset.depth) }];
    }),
  );
  const [whole] = boxes.values();
  const boxAt = (event) => boxes.get(event.target.parentNode);

  function fit(name, pixels) {
    const room = Math.floor((pixels - 2 * inset) / character);
    let used = 0;
    let shortened = "";
    for (const letter of name) {
      used += letter.codePointAt(0) >= 0x2e80 ? 2 : 1;
      if (used > room) return room < 3 ? "" : `${shortened}…`;
      if (used < room) shortened += letter;
    }
    return name;
  }

  function zoom(target) {
    const scale = span / (target.end - target.start || 1);
    const holds = (outer, inner) => outer.start <= inner.start + SLACK && inner.end <= outer.end + SLACK;
    for (const box of boxes.values()) {
      const isOuter = box.depth < target.depth && holds(box, target);
      const isShown = isOuter || (box.depth >= target.depth && holds(target, box));
      box.group.classList.toggle("hidden", !isShown);
      box.group.classList.toggle("outer", isOuter);
      if (!isShown) continue;
      const x = left + (isOuter ? 0 : (box.start - target.start) * scale);
      const width = isOuter ? span : (box.end - box.start) * scale;
      box.rect.setAttribute("x", x);
      box.rect.setAttribute("width", width);
      box.label.setAttribute("x", x + inset);
      box.label.textContent = fit(box.name, width);
    }
    svg.classList.toggle("zoomed", target !== whole);
  }

  // The share of the profile under these boxes, where one may stand on another.
  function covered(matches) {
    let share = 0;
    let reached = 0;
    for (const box of matches.sort((a, b) => a.start - b.start)) {
      share += Math.max(0, box.end - Math.max(box.start, reached));
      reached = Math.max(reached, box.end);
    }
    return share;
  }

  function search(source) {
    let pattern = null;
    let verdict = "";
    try {
      // A capital letter makes case matter.
      if (source) pattern = new RegExp(source, /\p{Lu}/u.test(source) ? "" : "i");
    } catch {
      verdict = "Not a regular expression";
    }
    const matches = [];
    for (const box of boxes.values()) {
      const isMatch = pattern !== null && box !== whole && pattern.test(box.name);
      box.group.classList.toggle("match", isMatch);
      if (isMatch) matches.push(box);
    }
    byId("matched").textContent = pattern ? `Matched: ${(100 * covered(matches)).toFixed(1)}%` : verdict;
  }

  // The field is made here, so that a still image does not show one.
  function addSearchField() {
    const width = Math.min(28 * character, span / 4);
    const holder = document.createElementNS(svg.namespaceURI, "foreignObject");
    const place = { x: left + span - width, y: character, width, height: 3 * character };
    for (const [key, value] of Object.entries(place)) holder.setAttribute(key, value);
    const input = document.createElementNS("http://www.w3.org/1999/xhtml", "input");
    Object.assign(input, { id: "search", placeholder: "Search (regex)", spellcheck: false });
    input.addEventListener("input", () => search(input.value));
    holder.append(input);
    svg.append(holder);
    return input;
  }

  function describe(box) {
    const figures = box ? box.about.slice(box.name.length) : "";
    const room = span - (figures.length + 26) * character;
    byId("details").textContent = box ? fit(box.name, room) + figures : "";
  }

  const field = addSearchField();
  svg.classList.add("live");
  layer.addEventListener("click", (event) => boxAt(event) && zoom(boxAt(event)));
  layer.addEventListener("mouseover", (event) => describe(boxAt(event)));
  layer.addEventListener("mouseout", () => describe(null));
  byId("reset").addEventListener("click", () => zoom(whole));
  window.addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      field.value = "";
      search("");
      zoom(whole);
    } else if ((event.key === "/" && event.target !== field) || (event.key === "f" && (event.ctrlKey || event.metaKey))) {
      event.preventDefault();
      field.focus();
    }
  });
})();
