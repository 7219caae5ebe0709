// A program's races and outcomes, as timelines with a lane for each task and thread.
function showCauses(causes) {
  byId("causes").hidden = false;
  byId("causes").append(...causes.map((cause, place) => {
    const sides = element("div", { className: "sides" });
    const tests = cause.tests ? [element("ul", { className: "tests" }, ...cause.tests.map((test) => element("li", {}, test)))] : [];
    const count = cause.tests ? ` (${cause.tests.length} test${cause.tests.length > 1 ? "s" : ""})` : "";
    const details = element("details", { className: "cause" },
      element("summary", { className: cause.isNote ? "noted" : "racy" }, cause.headline + count),
      element("pre", {}, cause.text.split("\n").slice(1).join("\n")), ...tests,
      ...(cause.command ? [commandLine(cause.command)] : []), sides);
    details.ontoggle = () => {
      if (!details.open || sides.children.length) return;
      sides.append(...cause.timelines.map((each) => element("div", {}, element("h2", {}, each.title), ...timeline(each))));
      for (const table of sides.querySelectorAll("table")) bringIntoView(table.querySelector("td.write, td.read, td.lock"));
    };
    details.open = place === 0;
    return details;
  }));
}

function bringIntoView(cell) {
  if (!cell) return;
  const box = cell.closest(".scroll"), frame = box.getBoundingClientRect(), own = cell.getBoundingClientRect();
  box.scrollBy(Math.max(own.right - frame.right + 8, 0), Math.max(own.top - frame.top - 160, 0));
}

function showProgram(program) {
  const chosen = program.outcomes.length > 1 ? [0, program.witness] : [0];
  const show = () => {
    const outcomes = chosen.map((place) => program.outcomes[place]);
    const [left, right = left] = outcomes.map((outcome) => outcome.events.filter((event) => !event.is_reordering));
    const told = (event) => event && `${event.lane} ${event.text}`;
    const parting = [...Array(Math.max(left.length, right.length)).keys()].find((place) => told(left[place]) !== told(right[place]));
    const lanes = [...new Set(outcomes.flatMap((outcome) => outcome.lanes))];
    byId("parting").textContent = parting === undefined ? "" : `They part at step ${parting + 1}, which is marked.`;
    byId("timelines").replaceChildren(...outcomes.map((outcome, side) => {
      const differs = side && chosen[0] !== chosen[1] && !outcomes[0].hasFailed;
      const [className, word] = outcome.hasFailed ? ["racy", "fails"] : differs ? ["noted", "ends with another result"] : ["clean", "passes"];
      return element("div", {},
        element("h2", {}, `Outcome ${chosen[side] + 1}: `, element("span", { className }, word)),
        commandLine(outcome.command), ...timeline({ ...outcome, lanes }, parting),
        ...(outcome.ending ? [element("pre", {}, outcome.ending)] : []));
    }));
    for (const marked of byId("timelines").querySelectorAll("tr.parting td.step")) bringIntoView(marked);
  };
  byId("program").hidden = false;
  byId("program-verdict").textContent = program.verdict;
  if (!program.outcomes.length) return;
  chooser(byId("orders"), "order-", program.header, program.outcomes, chosen, show);
  show();
}

// A bar down a lane's edge shows that it holds a lock.
function timeline({ events, lanes, more }, parting) {
  let count = 0;
  const held = new Map(lanes.map((lane) => [lane, 0]));
  const rows = events.map((event) => {
    if (event.is_reordering) return element("tr", { className: "reordering" }, element("td", { colSpan: lanes.length + 1 }, event.text));
    if (event.mark === "lock" && event.text.startsWith("takes")) held.set(event.lane, held.get(event.lane) + 1);
    const cells = lanes.map((lane) => {
      const holds = held.get(lane) > 0 ? " holds" : "";
      if (lane !== event.lane) return element("td", { className: "idle" + holds });
      return element("td", { className: `step ${event.mark}${holds}` }, element("b", {}, `${lane} `), event.text, element("code", {}, event.source));
    });
    if (event.mark === "unlock") held.set(event.lane, held.get(event.lane) - 1);
    return element("tr", { className: count === parting ? "parting" : "" }, element("td", {}, String(++count)), ...cells);
  });
  const table = element("table", { className: "timeline" }, row("th", ["step", ...lanes]), ...rows);
  return [element("div", { className: "scroll steps", tabIndex: 0 }, table), element("p", { className: "hint" }, more)];
}
