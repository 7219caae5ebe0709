// The outcomes of one run call: where two differ, and their steps side by side.
let chosen, step;

function showOutcomes() {
  const exploration = call.exploration;
  byId("exploration").hidden = !exploration?.outcomes.length;
  if (byId("exploration").hidden) return;
  chosen = exploration.outcomes.length > 1 ? [0, 1] : [0];
  step = 0;
  byId("verdict").textContent = exploration.verdict;
  byId("more").textContent = exploration.more;
  const show = () => {
    showDifferences();
    showSteps();
  };
  chooser(byId("outcomes"), "", exploration.header, exploration.outcomes, chosen, show);
  show();
}

function showDifferences() {
  const lines = call.exploration.compared.flatMap(({ label, places, values, size, isPartial }) => {
    const [left, right] = chosen.map((place) => values[place]);
    if (!left || !right) return [];
    const gap = (place) => Math.abs(left[place] - right[place]);
    const differing = [...places.keys()].filter((place) => left[place] !== right[place]).sort((a, b) => gap(b) - gap(a));
    if (!differing.length) return isPartial ? [`${label}: the same in the ${places.length} elements that vary most`] : [];
    const [worst] = differing, by = Number.isFinite(gap(worst)) ? `, a difference of ${Number(gap(worst).toPrecision(3))}` : "";
    const count = size > 1 ? ` (${isPartial ? "at least " : ""}${differing.length} of ${size} elements differ)` : "";
    return [`${label}${places[worst]}: ${left[worst]} against ${right[worst]}${by}${count}`];
  });
  const heading = element("h2", {}, `Outcome ${chosen[0] + 1} against outcome ${chosen[1] + 1}`);
  byId("differences").replaceChildren(...(lines.length ? [heading, element("pre", {}, lines.join("\n"))] : []));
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
  const op = graph.ops.findIndex(([name]) => name === left[step - 1]?.op);
  if (op >= 0) showOp(op);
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
    commandLine(outcome.command),
    element("div", {}, "Ready: ", element("code", { className: "ready" }, ready.join(", ") || "nothing")),
    element("div", {}, "Picked: ", element("code", { className: "pick" }, now ? now.picked : "nothing")),
    element("table", {}, ...rows),
    element("ol", {}, ...items),
    outcome.cut ? `${outcome.steps.length ? "Later" : "Its"} steps are left out.` : "");
}

function goTo(target) {
  step = target;
  showSteps();
}

byId("slider").oninput = (event) => goTo(Number(event.target.value));
document.onkeydown = (event) => {
  const move = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
  const isForAnother = event.altKey || event.ctrlKey || event.metaKey || event.shiftKey || event.target.closest("#search, #picture, #program, #causes");
  if (move && !isForAnother && call && !byId("exploration").hidden) {
    event.preventDefault();
    goTo(step + move);
  }
};
