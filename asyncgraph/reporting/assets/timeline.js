// Two orders of a program side by side, with a lane for each task, thread, process or request.
const NEAR = 2, FEWEST_FOLDED = 3, NEVER_FOLDED = 12;

function partingOf(orders) {
  const [left, right = left] = orders.map((order) => order.events.filter((event) => !event.isReordering));
  const told = (event) => event && `${event.lane} ${event.text}`;
  return [...Array(Math.max(left.length, right.length)).keys()].find((place) => told(left[place]) !== told(right[place]));
}

// Each order has a `heading`, and may have parts `before` and `after` its table.
function sideBySide(orders) {
  const parting = partingOf(orders);
  const sides = element("div", { className: "sides" }, ...orders.map((order) =>
    element("div", {}, element("h3", {}, ...order.heading), ...(order.before ?? []), ...timeline(order, parting), ...(order.after ?? []))));
  const said = parting === undefined ? "" : `They part at step ${orders[0].skipped + parting + 1}, which is marked.`;
  return [element("p", { className: "parting-note" }, said), sides, legend(orders)];
}

function legend(orders) {
  const marks = new Set(orders.flatMap((order) => order.events.map((event) => event.mark)));
  const keys = [["read", "reads the state"], ["write", "writes the state"], ["lock", "the bar: holds a lock"], ["wait", "waits for a lock"]];
  return element("p", { className: "legend hint" }, ...keys.filter(([mark]) => marks.has(mark)).map(([mark, text]) => element("span", { className: mark }, text)));
}

function showPartings(container) {
  for (const row of container.querySelectorAll("tr.parting")) {
    const box = row.closest(".scroll"), frame = box.getBoundingClientRect(), own = row.querySelector("td.step").getBoundingClientRect();
    box.scrollBy(Math.max(own.right - frame.right, 0), own.top - frame.top > frame.height / 2 ? own.top - frame.top - frame.height / 3 : 0);
  }
}

function timeline({ events, lanes, skipped, more }, parting) {
  let count = 0;
  const held = new Map(lanes.map((lane) => [lane, 0]));
  const rows = events.map((event) => {
    if (event.isReordering) return element("tr", { className: "reordering" }, element("td", { colSpan: lanes.length + 1 }, event.text));
    if (event.mark === "lock") held.set(event.lane, held.get(event.lane) + 1);
    const cells = lanes.map((lane) => {
      const holds = held.get(lane) > 0 ? " holds" : "";
      if (lane !== event.lane) return element("td", { className: "idle" + holds });
      return element("td", { className: `step ${event.mark}${holds}` }, element("span", { className: "who" }, `${lane} `), event.text, element("code", {}, event.source));
    });
    if (event.mark === "unlock") held.set(event.lane, held.get(event.lane) - 1);
    return element("tr", { className: count === parting ? "parting" : "" }, element("td", {}, String(skipped + ++count)), ...cells);
  });
  const table = element("table", { className: "timeline" }, row("th", ["step", ...lanes]), ...folded(rows, events, lanes.length + 1));
  return [element("div", { className: "scroll steps", tabIndex: 0 }, table), element("p", { className: "hint" }, more)];
}

// What matters is near the parting, a reordering or the end. From the parting on, so are accesses and the locks around them.
function folded(rows, events, width) {
  const parting = rows.findIndex((each) => each.className === "parting");
  if (rows.length <= NEVER_FOLDED || parting < 0) return rows;
  const around = (place, reach) => events.slice(Math.max(place - reach, 0), place + reach + 1);
  const isAccess = (event) => ["read", "write", "wait"].includes(event.mark);
  const matters = (place) => place === rows.length - 1 || Math.abs(place - parting) <= NEAR
    || around(place, 1).some((event) => event.isReordering)
    || (place > parting && events[place].mark && around(place, NEAR).some(isAccess));
  const shown = [];
  let run = [];
  rows.forEach((each, place) => {
    if (!matters(place)) return void run.push(each);
    shown.push(...(run.length < FEWEST_FOLDED ? run : [fold(run, width)]), each);
    run = [];
  });
  return shown;
}

function fold(rows, width) {
  const button = link(`Show ${rows.length} folded steps`, () => button.closest("tr").replaceWith(...rows));
  return element("tr", { className: "fold" }, element("td", { colSpan: width }, button));
}

function showProgram(program) {
  const chosen = program.outcomes.length > 1 ? [program.witness, program.witness ? 0 : 1] : [0];
  const someFail = program.outcomes.some((outcome) => outcome.hasFailed);
  const show = () => {
    byId("timelines").replaceChildren(...sideBySide(chosen.map((place) => {
      const outcome = program.outcomes[place];
      // Where nothing fails, only the reader knows which result is right.
      const [className, word] = outcome.hasFailed ? ["racy", "fails"] : someFail ? ["clean", "passes"] : ["", outcome.cells[2] || outcome.cells[1]];
      const after = outcome.ending ? [element("pre", {}, outcome.ending)] : [];
      return { ...outcome, heading: [`Outcome ${place + 1}: `, element("span", { className }, word)], before: [commandLine(outcome.command)], after };
    })));
    showPartings(byId("timelines"));
  };
  byId("program").hidden = false;
  byId("program-verdict").textContent = program.verdict;
  if (!program.outcomes.length) return;
  chooser(byId("orders"), "order-", program.header, program.outcomes, chosen, show);
  show();
}
