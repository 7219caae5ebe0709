// The picture lies in a box that scrolls, so the browser pans it by wheel, touch and keys.
const viewport = byId("picture");
const LEGIBLE = 0.85, LISTED = 200;
let call, graph, view, scale;

function zoom(wanted, x = viewport.clientWidth / 2, y = viewport.clientHeight / 2) {
  const svg = viewport.querySelector("svg");
  if (!svg) return;
  const { width, height } = svg.viewBox.baseVal, before = svg.getBoundingClientRect(), frame = viewport.getBoundingClientRect();
  const [across, down] = [(frame.left + x - before.left) / before.width, (frame.top + y - before.top) / before.height];
  scale = Math.min(Math.max(wanted, 0.05), 6);
  Object.assign(svg.style, { width: `${(width * scale * 4) / 3}px`, height: `${(height * scale * 4) / 3}px` });
  viewport.scrollTo(across * svg.clientWidth - x, down * svg.clientHeight - y);
}

function fitting() {
  const box = viewport.querySelector("svg")?.viewBox.baseVal;
  return box ? (Math.min((viewport.clientWidth - 2) / box.width, (innerHeight * 0.62 - 4) / box.height) * 3) / 4 : 1;
}

function centre(nodes) {
  const frame = viewport.getBoundingClientRect(), boxes = nodes.map((node) => node.getBoundingClientRect());
  const middle = (low, high, room) => {
    const [start, end] = [Math.min(...boxes.map((box) => box[low])), Math.max(...boxes.map((box) => box[high]))];
    return end - start <= room ? (start + end) / 2 : (boxes[0][low] + boxes[0][high]) / 2;
  };
  viewport.scrollBy(middle("left", "right", frame.width) - frame.left - frame.width / 2, middle("top", "bottom", frame.height) - frame.top - frame.height / 2);
}

const nodeOf = (op) => byId(`n${view?.boxes.findIndex((box) => box.op === op)}`);

function showView(shown, ...caption) {
  view = shown;
  byId("caption").replaceChildren(...caption);
  viewport.innerHTML = view.svg;
  view.boxes.forEach((box, place) => {
    const node = byId(`n${place}`), open = () => (box.scope === undefined ? showOp(box.op) : showScope(box.scope));
    Object.assign(node, { onclick: open, tabIndex: 0, role: "button" });
    node.setAttribute("aria-label", box.scope === undefined ? graph.ops[box.op][0] : `open the scope ${box.scope || "of the whole run"}`);
    node.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      open();
      if (box.scope !== undefined) viewport.focus();
    };
  });
  zoom(Math.min(Math.max(fitting(), LEGIBLE), 1.15));
  const racing = (view.racing ?? view.boxes.filter((box) => box.isRacing).map((box) => box.op)).map(nodeOf).filter(Boolean);
  const noted = call.noted.map(nodeOf).filter(Boolean);
  const fetched = view.boxes.filter((box) => box.isFetched).map((box) => nodeOf(box.op));
  const wanted = [racing.slice(0, 2), noted.slice(0, 1), fetched, [byId("n0")]].find((nodes) => nodes.length);
  if (view.boxes.length) centre(wanted);
}

function markView(place) {
  [...byId("views").children].forEach((button, each) => button.setAttribute("aria-current", each === place));
}

function showRace(place) {
  markView(place);
  const shown = call.raceViews[place];
  if (shown) return showView(shown, shown.caption);
  view = undefined;
  byId("caption").replaceChildren("There was no time to lay out this race. Its finding is below.");
  viewport.replaceChildren();
}

const opLink = (op) => link(graph.ops[op][0], () => findOp(op));
const capped = (links) => [...links.slice(0, LISTED), ...(links.length > LISTED ? [`and ${links.length - LISTED} more; search to narrow them`] : [])];

function showScope(scope) {
  markView(call.raceViews.length);
  const parts = scope.split("/").slice(0, -1);
  const trail = [link("whole run", () => showScope("")), ...parts.flatMap((part, place) => [" / ", link(part, () => showScope(parts.slice(0, place + 1).join("/") + "/"))])];
  const shown = new Map(call.scopeViews).get(scope);
  if (shown) return showView(shown, ...trail);
  const members = new Map();
  graph.ops.forEach(([name], op) => {
    const end = name.indexOf("/", scope.length), inner = name.slice(0, end + 1);
    if (name.startsWith(scope) && !members.has(inner)) members.set(inner || name, () => (inner ? link(inner, () => showScope(inner)) : link(name, () => showOp(op))));
  });
  view = undefined;
  byId("caption").replaceChildren(...trail, " is not laid out, so its contents are listed.");
  viewport.replaceChildren(element("div", { className: "links" }, ...capped([...members.values()].map((make, place) => place < LISTED && make()))));
}

function showOp(op) {
  const [name, type, site, inputs] = graph.ops[op];
  byId("source").textContent = `${name} (${type})  ${graph.sites[site]}`;
  const users = graph.ops.flatMap((other, place) => (other[3].includes(op) ? [place] : []));
  const group = (label, ops) => (ops.length ? [label, ...capped([...new Set(ops)].map(opLink))] : []);
  byId("neighbours").replaceChildren(...group("needs:", inputs), ...group("used by:", users));
  for (const node of viewport.querySelectorAll(".picked")) node.classList.remove("picked");
  nodeOf(op)?.classList.add("picked");
}

function findOp(op) {
  const name = graph.ops[op][0];
  if (!nodeOf(op)) showScope(name.slice(0, name.lastIndexOf("/") + 1));
  showOp(op);
  if (nodeOf(op)) centre([nodeOf(op)]);
}

function matches() {
  const wanted = byId("search").value.trim().toLowerCase();
  const found = wanted ? graph.ops.flatMap(([name, type], op) => (`${name} ${type}`.toLowerCase().includes(wanted) ? [op] : [])) : [];
  const isExact = (op) => graph.ops[op][0].toLowerCase() === wanted;
  return [...found.filter(isExact), ...found.filter((op) => !isExact(op))];
}

byId("search").oninput = (event) => {
  const found = matches();
  byId("found").replaceChildren(...(found.length || !event.target.value ? capped(found.map((op, place) => place < LISTED && opLink(op))) : ["No op has that name or type."]));
};
byId("search").onkeydown = (event) => void (event.key === "Enter" && matches().slice(0, 1).forEach(findOp));
byId("zoom-in").onclick = () => zoom(scale * 1.25);
byId("zoom-out").onclick = () => zoom(scale / 1.25);
byId("zoom-fit").onclick = () => zoom(Math.min(fitting(), 1.15));
viewport.onkeydown = (event) => {
  const factor = { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key];
  if (factor && !event.ctrlKey && !event.metaKey) zoom(scale * factor);
};
viewport.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return; // a pinch on a touchpad arrives with Ctrl
  event.preventDefault();
  const frame = viewport.getBoundingClientRect();
  zoom(scale * Math.exp(-event.deltaY / 400), event.clientX - frame.left, event.clientY - frame.top);
}, { passive: false });
viewport.onpointermove = (event) => {
  if (event.buttons === 1 && event.pointerType === "mouse" && event.target !== viewport) viewport.scrollBy(-event.movementX, -event.movementY);
};
