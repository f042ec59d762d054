// Zoom, search and details. Names are read from the document, and only ever written back as text.
(() => {
  "use strict";
  const svg = document.getElementById("frames").ownerSVGElement;
  const byId = (id) => svg.getElementById(id);
  const layer = byId("frames");
    const given = Object.fromEntries(Object.entries(layer.dataset).map(([key, value]) => [key, Number(value)]));
  const { left, character, inset } = given;
  const height = Number(svg.getAttribute("height"));
  // Inside another page, the size and the scrolling are that page's business.
  const isPage = svg === document.documentElement;
  let span = given.span;
  // Positions are written to ten decimals.
  const SLACK = 3e-10;

  const boxes = new Map(
    Array.from(layer.children, (group) => {
      const [title, rect, label, desc] = group.children;
      const start = Number(group.dataset.start);
      const about = title.textContent;
      const name = about.slice(0, Number(group.dataset.name));
      const end = start + Number(group.dataset.share);
            const plain = desc ? desc.textContent : name;
      const cuts = group.dataset.cuts ? group.dataset.cuts.split(" ") : [];
      const forms = [name, plain, ...cuts.map((cut) => plain.slice(Number(cut)))];
      return [group, { group, rect, label, about, name, forms, start, end, depth: Number(group.dataset.depth) }];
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

  // The field is made here, so that a still image does not show one.
  function addSearchField() {
    const width = Math.min(28 * character, span / 4);
    const holder = document.createElementNS(svg.namespaceURI, "foreignObject");
        const place = { y: character, width, height: 3 * character };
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
    byId("details").textContent = box ? fit(box.forms, room) + figures : "";
  }

    // A strip that hides the boxes behind it, so that it can stay in sight while they scroll.
  function addBar(y, barHeight, parts) {
    const bar = document.createElementNS(svg.namespaceURI, "g");
    const paper = document.createElementNS(svg.namespaceURI, "rect");
    for (const [key, value] of Object.entries({ class: "bar", y, width: "100%", height: barHeight })) paper.setAttribute(key, value);
    bar.append(paper, ...parts.filter(Boolean));
    svg.append(bar);
    return bar;
  }

  function pinBars() {
    header.setAttribute("transform", `translate(0 ${window.scrollY})`);
    footer.setAttribute("transform", `translate(0 ${Math.min(0, window.scrollY + visualViewport.height - height)})`);
  }

  function layOut() {
    const width = isPage && given.fits ? Math.max(320, Math.floor(visualViewport.width * visualViewport.scale)) : span + 2 * left;
    span = width - 2 * left;
    svg.setAttribute("width", width);
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    for (const id of ["title", "subtitle"]) byId(id)?.setAttribute("x", width / 2);
    byId("matched").setAttribute("x", width - left);
    field.parentNode.setAttribute("x", width - left - field.parentNode.getAttribute("width"));
    zoom(zoomed);
    if (isPage) pinBars();
  }

  const field = addSearchField();
  const edges = Array.from(boxes.values(), ({ rect }) => Number(rect.getAttribute("y")));
  const top = edges.reduce((a, b) => Math.min(a, b));
  const bottom = edges.reduce((a, b) => Math.max(a, b)) + Number(whole.rect.getAttribute("height")) + 1;
  const header = addBar(0, top, [...["title", "subtitle", "reset"].map(byId), field.parentNode]);
  const footer = addBar(bottom, height - bottom, ["details", "matched"].map(byId));
  layOut();
  if (isPage) {
    visualViewport.addEventListener("resize", layOut);
    window.addEventListener("scroll", pinBars);
    // A few hairlines can make a graph many screens tall, so the page opens on its root.
    const showRoot = () => window.scrollTo(0, edges[0] === top ? 0 : height);
    showRoot();
    window.addEventListener("load", showRoot);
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
