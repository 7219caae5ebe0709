"use strict";
// Users' text goes in through textContent only. The picture is Graphviz's SVG, which escapes it.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const SIDES = ["left", "right"];
let call, ops, chosen, step;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function showSource(op) {
  byId("source").textContent = `${op.name} (${op.type})` + (op.site ? `  ${op.site}\n${op.source}` : "");
}

function showCall(index) {
  call = data.calls[index];
  ops = new Map(call.ops.map((op) => [op.name, op]));
  [...byId("calls").children].forEach((button, place) => button.setAttribute("aria-current", place === index));
  byId("picture").innerHTML = call.svg;
  for (const op of call.ops.filter((op) => op.alone)) byId(op.box).onclick = () => showSource(op);
  const findings = call.findings.length ? call.findings : ["No race."];
  byId("findings").replaceChildren(...findings.map((text) => element("pre", {}, text)));
  const outcomes = call.exploration ? call.exploration.outcomes : [];
  byId("exploration").hidden = !outcomes.length;
  if (!outcomes.length) return;
  chosen = outcomes.length > 1 ? [0, 1] : [0];
  step = 0;
  byId("verdict").textContent = call.exploration.verdict;
  const headings = [...SIDES.slice(0, chosen.length), ...call.exploration.header];
  byId("outcomes").replaceChildren(
    element("tr", {}, ...headings.map((text) => element("th", {}, text))),
    ...outcomes.map((outcome, place) =>
      element("tr", {}, ...chosen.map((_, side) => chooser(side, place)), ...outcome.cells.map((text) => element("td", {}, text)))));
  showSteps();
}

function chooser(side, place) {
  const radio = element("input", { type: "radio", name: SIDES[side], value: place, checked: chosen[side] === place });
  radio.setAttribute("aria-label", `show outcome ${place + 1} on the ${SIDES[side]}`);
  radio.onchange = () => {
    chosen[side] = place;
    showSteps();
  };
  return element("td", {}, radio);
}

function showSteps() {
  const outcomes = chosen.map((place) => call.exploration.outcomes[place]);
  const last = Math.max(...outcomes.map((outcome) => outcome.steps.length));
  step = Math.max(0, Math.min(step, last));
  const [left, right = left] = outcomes.map((outcome) => outcome.steps);
  const parting = left.findIndex((each, place) => each.picked !== right[place]?.picked);
  Object.assign(byId("slider"), { max: last, value: step });
  byId("position").textContent = `step ${step} of ${last}` + (parting >= 0 ? `; they part at step ${parting + 1}` : "");
  byId("sides").replaceChildren(...outcomes.map((outcome, side) => sidePanel(outcome, side, parting)));
  for (const now of document.querySelectorAll("li.now")) now.parentNode.scrollTop = now.offsetTop - 100;
  for (const box of document.querySelectorAll("#picture .picked")) box.classList.remove("picked");
  const op = ops.get(left[step - 1]?.op);
  if (op) showSource(op);
  if (op?.box) byId(op.box).classList.add("picked");
}

function sidePanel(outcome, side, parting) {
  const taken = outcome.steps.slice(0, step);
  const now = step === taken.length ? taken.at(-1) : undefined;
  const values = new Map([outcome.start, ...taken.map((each) => each.changes)].flatMap(Object.entries));
  const rows = [...values].map(([name, value]) => {
    const className = "value" + (now && Object.hasOwn(now.changes, name) ? " changed" : "");
    return element("tr", {}, element("th", {}, name), element("td", { className }, value));
  });
  const items = outcome.steps.map((each, place) => {
    const marks = [place === step - 1 && "now", place >= step && "later", place === parting && "parting"];
    return element("li", { className: marks.filter(Boolean).join(" "), onclick: () => goTo(place + 1) }, each.picked);
  });
  const ready = now ? now.ready : step ? [] : (outcome.steps[0]?.ready ?? []);
  return element("div", { id: SIDES[side] },
    element("h2", {}, `Outcome ${chosen[side] + 1}`),
    element("div", {}, "Schedule: ", element("code", {}, outcome.schedule)),
    element("div", {}, "Ready: ", element("code", { className: "ready" }, ready.join(", ") || "nothing")),
    element("div", {}, "Picked: ", element("code", { className: "pick" }, now ? now.picked : "nothing")),
    element("table", {}, ...rows),
    element("ol", {}, ...items),
    outcome.cut ? "Later steps are left out." : "");
}

function goTo(target) {
  step = target;
  showSteps();
}

document.title = byId("title").textContent = data.title;
byId("calls").append(...data.calls.map((each, index) =>
  element("button", { onclick: () => showCall(index) },
    element("span", { className: each.racy ? "racy" : "clean" }, each.racy ? "race " : "no race "), each.title)));
byId("slider").oninput = (event) => goTo(Number(event.target.value));
document.onkeydown = (event) => {
  const move = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
  if (move && !byId("exploration").hidden) {
    event.preventDefault();
    goTo(step + move);
  }
};
showCall(data.first);
