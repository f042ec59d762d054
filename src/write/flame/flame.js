// Zoom, search and details. Names are read from the document, and only ever written back as text.
(() => {
  "use strict";
  const svg = document.getElementById("frames").ownerSVGElement;
  const byId = (id) => svg.getElementById(id);
  const layer = byId("frames");
  const settings = Object.fromEntries(Object.entries(layer.dataset).map(([key, value]) => [key, Number(value)]));
  const { left, character, inset } = settings;
  const height = Number(svg.getAttribute("height"));
  // Inside another page, the size and the scrolling are that page's business.
  const isPage = svg === document.documentElement;
  let span = settings.span;
  // Positions are written to ten decimals.
  const SLACK = 3e-10;

  const boxes = new Map(
    Array.from(layer.children, (group) => {
      const [title, rect, label, ...notes] = group.children;
      const note = (kind) => notes.find((desc) => desc.getAttribute("class") === kind)?.textContent;
      const start = Number(group.dataset.start);
      const about = title.textContent;
      const name = about.slice(0, Number(group.dataset.name));
      const end = start + Number(group.dataset.share);
      const plain = note(null) ?? name;
      const cuts = group.dataset.cuts ? group.dataset.cuts.split(" ") : [];
      const forms = [name, plain, ...cuts.map((cut) => plain.slice(Number(cut)))];
      const depth = Number(group.dataset.depth);
      const given = about.slice(name.length + 2, -1);
      return [group, { group, title, rect, label, given, name, module: note("module"), forms, start, end, depth }];
    }),
  );
  const [whole] = boxes.values();
  const boxAt = (event) => boxes.get(event.target.parentNode);

  let zoomed = whole;

  // The first of a name's ever shorter forms that fits, or else the start of the last.
  function fit(forms, pixels) {
    const room = Math.floor((pixels - 2 * inset) / character);
    let shortened = "";
    for (const form of room < 3 ? forms.slice(0, 1) : forms) {
      let used = 0;
      shortened = "";
      for (const letter of form) {
        used += letter.codePointAt(0) >= 0x2e80 ? 2 : 1;
        if (used > room) break;
        if (used < room) shortened += letter;
      }
      if (used <= room) return form;
    }
    return room < 3 ? "" : `${shortened}…`;
  }

  function zoom(target) {
    zoomed = target;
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
      box.label.textContent = fit(box.forms, width);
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

  function make(tag, attributes, ...children) {
    const isHtml = tag === "input" || tag === "div";
    const element = document.createElementNS(isHtml ? "http://www.w3.org/1999/xhtml" : svg.namespaceURI, tag);
    element.append(...children);
    return set(element, attributes);
  }

  function set(element, attributes) {
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
    return element;
  }

  function describe(box) {
    byId("details").textContent = "";
    if (!box) return;
    const { total, self = "0" } = box.group.dataset;
    const weight = total ? total + box.given.slice(box.given.search(/, [\d.]+%/)) : box.given;
    const figures = ` (${weight}; self ${self}${box.module ? `; in ${box.module}` : ""})`;
    byId("details").textContent = fit(box.forms, span - (figures.length + 18) * character) + figures;
    box.title.textContent = box.name + figures;
  }

  // A few hairlines can make a graph many screens tall. So the boxes scroll between the title and the details, from
  // their root on. The page itself must not scroll, or a headless browser's screenshot misses it.
  function addScroller() {
    const view = make("svg", { height: bottom - top }, layer);
    const scroller = make("div", { id: "scroller", class: edges[0] === top ? "" : "upwards", tabindex: 0 }, view);
    const holder = svg.appendChild(make("foreignObject", { y: top, width: "100%" }, scroller));
    return { view, scroller, holder };
  }

  function layOut(maxHeight) {
    const width = isPage && settings.fits ? Math.max(320, innerWidth) : settings.span + 2 * left;
    const cut = isPage ? Math.max(0, Math.min(height - maxHeight, bottom - top - 100)) : 0;
    set(svg, { width, height: height - cut, viewBox: `0 0 ${width} ${height - cut}` });
    span = width - 2 * left;
    if (pane) {
      set(pane.holder, { height: bottom - top - cut });
      const inside = pane.scroller.clientWidth || width;
      set(pane.view, { width: inside, viewBox: `0 ${top} ${inside} ${bottom - top}` });
      span = inside - 2 * left;
    }
    for (const id of ["title", "subtitle"]) byId(id)?.setAttribute("x", width / 2);
    for (const id of ["details", "matched"]) set(byId(id), { transform: `translate(0 ${-cut})` });
    set(byId("matched"), { x: width - left });
    set(field.parentNode, { x: width - left - fieldWidth });
    zoom(zoomed);
  }

  // The field is made here, so that a still image does not show one.
  const field = make("input", { id: "search", placeholder: "Search (regex)", spellcheck: false });
  const fieldWidth = Math.min(28 * character, span / 4);
  svg.append(make("foreignObject", { y: character, width: fieldWidth, height: 3 * character }, field));
  field.addEventListener("input", () => search(field.value));

  const edges = Array.from(boxes.values(), ({ rect }) => Number(rect.getAttribute("y")));
  const top = edges.reduce((a, b) => Math.min(a, b));
  const bottom = edges.reduce((a, b) => Math.max(a, b)) + Number(whole.rect.getAttribute("height")) + 1;
  const pane = isPage ? addScroller() : null;
  layOut(innerHeight);
  if (isPage) {
    for (const event of ["resize", "afterprint"]) window.addEventListener(event, () => layOut(innerHeight));
    window.addEventListener("beforeprint", () => layOut(height));
    pane.scroller.focus();
  }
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
