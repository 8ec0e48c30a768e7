// Draws the plan. Every text of the plan is a user's, so it only ever becomes a text node.

const byId = (id) => document.getElementById(id);
const { name: pipeline, nodes } = JSON.parse(byId("plan").textContent);
const [view, graph, edges, details] = ["view", "graph", "edges", "details"].map(byId);
const MARGIN = 28;
/** A card lists at most this many of the columns that its node only passes on. */
const MOST_COPIED = 8;
const state = {
  detail: nodes.length <= 8 ? "code" : nodes.length <= 16 ? "columns" : "names",
  node: null,
  /** Each column in the lineage of the chosen one, and whether it is that one, an origin, or fed by it. */
  marks: new Map(),
  /** Null while the graph is fitted to the window. */
  zoom: null,
  scale: 1,
};

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter((child) => child));
  return made;
}

function button(className, action, ...children) {
  const made = element("button", className, ...children);
  made.type = "button";
  made.addEventListener("click", (event) => {
    event.stopPropagation();
    action();
  });
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS(edges.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const links = nodes.flatMap((to) => to.inputs.map(({ node, port }) => ({ from: nodes[node], to, port })));
for (const node of nodes) {
  for (const column of node.columns) {
    Object.assign(column, { node, feeds: [], from: column.from.map(([from, index]) => nodes[from].columns[index]) });
  }
}
for (const column of nodes.flatMap((node) => node.columns)) for (const from of column.from) from.feeds.push(column);

function choose(node, column) {
  state.node = node;
  state.marks = new Map(column ? [[column, "chosen"]] : []);
  for (const [direction, mark] of Object.entries(column ? { from: "origin", feeds: "fed" } : {})) {
    const reached = new Set(column[direction]);
    for (const next of reached) {
      if (!state.marks.has(next)) state.marks.set(next, mark);
      for (const further of next[direction]) reached.add(further);
    }
  }
  draw();
  node?.card.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function columnRow(column) {
  const classes = ["column", column.copied ? "copied" : "", state.marks.get(column) ?? ""].join(" ");
  const toggle = () => choose(column.node, state.marks.get(column) === "chosen" ? null : column);
  return button(classes, toggle, element("span", "name", column.name), element("span", "type", column.type));
}

const TOKEN =
  /(#[^\n]*)|("(?:[^"\\\n]|\\.)*"|'[^'\n]*'|\b\d[\d.]*d?\b)|(?<![.\w`])(emit|let|filter|distinct|by|use|if|then|else|match|and|or|not|in|is|each|null|true|false|trace)\b/g;

function listing([label, text]) {
  const code = element("pre", "");
  let end = 0;
  for (const match of text.matchAll(TOKEN)) {
    const kind = match[1] ? "comment" : match[2] ? "literal" : "keyword";
    code.append(text.slice(end, match.index), element("span", kind, match[0]));
    end = match.index + match[0].length;
  }
  code.append(text.slice(end));
  return element("div", "listing", label !== "cxl" && element("div", "label", label), code);
}

function card(node) {
  const isMarked = (column) => state.marks.has(column);
  const isLong = node.columns.filter((column) => column.copied).length > MOST_COPIED;
  const isListed = (column) => isMarked(column) || (state.detail !== "names" && !(isLong && column.copied));
  const listed = node.columns.filter(isListed);
  for (const column of node.columns) column.row = isListed(column) ? columnRow(column) : null;
  const others = state.detail === "names" ? 0 : node.columns.length - listed.length;
  const sought = byId("search").value.trim().toLowerCase();
  const isFound = sought && [node, ...node.columns].some((named) => named.name.toLowerCase().includes(sought));
  const isDim = sought ? !isFound : state.marks.size > 0 && !node.columns.some(isMarked);
  const made = element(
    "section",
    ["node", node.kind, node === state.node ? "current" : "", isDim ? "dim" : ""].join(" "),
    button("head", () => choose(node, null), element("span", "name", node.name), element("span", "kind", node.kind)),
    ...(state.detail === "code" ? node.code.map(listing) : []),
    ...listed.map((column) => column.row),
    others > 0 && button("more", () => choose(node, null), `${others} more passed on`),
  );
  made.title = node.name;
  return made;
}

function describe(node) {
  const facts = [["declared at", node.place], ["rows", node.holds ? `holds ${node.holds}` : "stream"], ...node.facts];
  details.replaceChildren(
    element("div", `title ${node.kind}`, element("h2", "", node.name), button("close", () => choose(null, null), "Close")),
    element("div", `kind ${node.kind}`, node.kind),
    element("dl", "", ...facts.flatMap(([label, text]) => [element("dt", "", label), element("dd", "", text)])),
    ...node.code.map(listing),
    element("h3", "", "Columns"),
    ...node.columns.map(columnRow),
    node.carried ? element("p", "", "Fields that no schema declares are carried along.") : "",
  );
}

/** How far below the centre of its card the middle of `part` is. */
const middleOf = (node, part) => part.offsetTop + part.offsetHeight / 2 + 1 - node.across / 2;

/** Lays the cards out, downwards or to the right. */
function layOut(downwards) {
  for (const node of nodes) {
    const size = [node.card.offsetWidth, node.card.offsetHeight];
    [node.along, node.across] = downwards ? size.reverse() : size;
    node.anchor = downwards ? 0 : middleOf(node, node.card.firstChild);
  }
  const labelWidth = Math.max(0, ...links.map((link) => (link.port?.length ?? 0) * 6.5));
  const gaps = downwards ? { along: 46, across: 16 } : { along: Math.max(56, labelWidth + 28), across: 22 };
  const { along, across } = arrange(nodes, links, gaps);
  const point = (first, second) => (downwards ? [second, first] : [first, second]);
  const [width, height] = point(along, across).map((length) => length + 2 * MARGIN);
  const fit = Math.min(view.offsetWidth / width, view.offsetHeight / height);
  return { width, height, fit, point: (first, second) => point(first + MARGIN, second + MARGIN) };
}

/** A path through `stops`, each [along, across], which leaves and meets each in the direction of flow. */
function curve(stops, point) {
  const bend = ([a, b], [c, d]) => `C${point((a + c) / 2, b)} ${point((a + c) / 2, d)} ${point(c, d)}`;
  return `M${point(...stops[0])}${stops.slice(1).map((stop, index) => bend(stops[index], stop)).join("")}`;
}

/** The stops of `link`, which leaves its card at `from` across and meets the other at `to`. */
function stopsOf(link, from, to) {
  const through = link.bends.flatMap((bend) => [bend.layerStart, bend.layerEnd].map((along) => [along, bend.centre]));
  const [one, other] = [link.from, link.to];
  return [[one.start + one.along, from], [one.layerEnd, from], ...through, [other.layerStart, to], [other.start, to]];
}

/** The steps of the chosen column's lineage that go by `link`, each as two columns and a mark. */
function stepsOver(link) {
  const steps = link.to.columns.flatMap((to) => to.from.filter((from) => from.node === link.from).map((from) => [from, to]));
  return steps.flatMap(([from, to]) => {
    const [one, other] = [state.marks.get(from), state.marks.get(to)];
    if (one === "origin" && (other === "origin" || other === "chosen")) return [[from, to, "origin"]];
    return other === "fed" && (one === "fed" || one === "chosen") ? [[from, to, "fed"]] : [];
  });
}

function drawLinks(point, downwards) {
  const middle = (node, part) => node.centre + middleOf(node, part);
  const anchor = (node) => node.centre + node.anchor;
  const [plain, marked, labels] = [[], [], []];
  for (const link of links) {
    const [stops, steps] = [stopsOf(link, anchor(link.from), anchor(link.to)), stepsOver(link)];
    const mark = downwards && steps.length > 0 ? steps[0][2] : state.marks.size > 0 ? "faint" : "";
    const [along, across] = stops.at(-1);
    const arrow = [point(along, across), point(along - 6, across - 3.5), point(along - 6, across + 3.5)];
    const drawn = [shape("path", { d: curve(stops, point) }), shape("polygon", { points: arrow.join(" ") })];
    (steps.length > 0 ? marked : plain).push(shape("g", { class: mark }, ...drawn));
    for (const [from, to, mark] of downwards ? [] : steps) {
      const d = curve(stopsOf(link, middle(link.from, from.row), middle(link.to, to.row)), point);
      marked.push(shape("g", { class: mark }, shape("path", { d })));
    }
    if (link.port) {
      // It stands on the side that the line does not come from.
      const side = stops.at(-3)[1] > across + 1 ? -1 : 1;
      const [x, y] = downwards ? point(along - 7, across + 7 * side) : point(along - 10, across + 4 + 10 * side);
      labels.push(shape("text", { x, y, "text-anchor": downwards && side > 0 ? "start" : "end" }, link.port));
    }
  }
  edges.replaceChildren(...plain, ...marked, ...labels);
}

function draw() {
  details.hidden = !state.node;
  if (state.node) describe(state.node);
  for (const choice of document.querySelectorAll("[data-detail]")) {
    choice.setAttribute("aria-pressed", choice.dataset.detail === state.detail);
  }
  graph.className = state.detail;
  for (const node of nodes) node.card = card(node);
  graph.replaceChildren(edges, ...nodes.map((node) => node.card));
  // Lines between columns need the flow to go sideways. Bare names go whichever way shows them larger.
  const downwards = state.detail === "names" && layOut(false).fit < Math.min(1, layOut(true).fit);
  const { width, height, fit, point } = layOut(downwards);
  for (const node of nodes) {
    const [left, top] = point(node.start, node.centre - node.across / 2);
    Object.assign(node.card.style, { left: `${left}px`, top: `${top}px` });
  }
  drawLinks(point, downwards);
  // Below this scale nothing could be read, so the graph scrolls instead.
  state.scale = state.zoom ?? Math.max(state.detail === "names" ? 0.55 : 0.75, Math.min(1.15, fit - 0.002));
  Object.assign(graph.style, { width: `${width}px`, height: `${height}px`, transform: `scale(${state.scale})` });
  Object.assign(byId("extent").style, { width: `${width * state.scale}px`, height: `${height * state.scale}px` });
}

function zoom(scale) {
  const middle = [view.scrollLeft + view.clientWidth / 2, view.scrollTop + view.clientHeight / 2];
  const before = state.scale;
  state.zoom = scale && Math.max(0.1, Math.min(3, scale));
  draw();
  const [left, top] = middle.map((offset) => (offset * state.scale) / before);
  view.scrollTo(left - view.clientWidth / 2, top - view.clientHeight / 2);
}

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const ofKind = (kind) => counted(nodes.filter((node) => node.kind === kind).length, kind);
document.title = pipeline;
byId("name").textContent = pipeline;
byId("counts").textContent = [counted(nodes.length, "node"), ofKind("source"), ofKind("sink")].join(" · ");
for (const choice of document.querySelectorAll("[data-detail]")) {
  choice.addEventListener("click", () => {
    state.detail = choice.dataset.detail;
    zoom(null);
    (state.node ?? nodes[0]).card.scrollIntoView({ block: "center", inline: "center" });
  });
}
byId("smaller").addEventListener("click", () => zoom(state.scale / 1.25));
byId("larger").addEventListener("click", () => zoom(state.scale * 1.25));
byId("fit").addEventListener("click", () => zoom(null));
byId("search").addEventListener("input", () => {
  draw();
  graph.querySelector(".node:not(.dim)")?.scrollIntoView({ block: "nearest", inline: "nearest" });
});
view.addEventListener("pointermove", (event) => {
  const isDragged = event.buttons === 1 && event.pointerType === "mouse" && !event.target.closest(".node");
  if (isDragged) view.scrollBy(-event.movementX, -event.movementY);
});
addEventListener("keydown", (event) => event.key === "Escape" && choose(null, null));
addEventListener("resize", draw);
draw();
