// Two orders of a whole program, with a lane for each task and thread.
function showProgram(program) {
  const chosen = program.outcomes.length > 1 ? [0, program.witness] : [0];
  const show = () => {
    const outcomes = chosen.map((place) => program.outcomes[place]);
    const [left, right = left] = outcomes.map((outcome) => outcome.events.filter((event) => !event.is_reordering));
    const parting = [...Array(Math.max(left.length, right.length)).keys()].find((place) => JSON.stringify(left[place]) !== JSON.stringify(right[place]));
    const lanes = [...new Set([...left, ...right].map((event) => event.lane))];
    byId("parting").textContent = parting === undefined ? "" : `They part at step ${parting + 1}, which is marked.`;
    byId("timelines").replaceChildren(...outcomes.map((outcome, side) => timeline(outcome, chosen[side], lanes, parting)));
    for (const marked of document.querySelectorAll(".timeline tr.parting")) marked.closest(".scroll").scrollTop = marked.offsetTop - 220;
  };
  byId("program").hidden = false;
  byId("program-verdict").textContent = program.verdict;
  if (!program.outcomes.length) return;
  chooser(byId("orders"), "order-", program.header, program.outcomes, chosen, show);
  show();
}

function timeline(outcome, place, lanes, parting) {
  let count = 0;
  const rows = outcome.events.map((event) => {
    if (event.is_reordering) return element("tr", { className: "reordering" }, element("td", { colSpan: lanes.length + 1 }, event.text));
    const cell = (lane) => (lane === event.lane ? element("td", { className: "step" }, event.text, element("code", {}, event.source)) : element("td", {}));
    return element("tr", { className: count === parting ? "parting" : "" }, element("td", {}, String(++count)), ...lanes.map(cell));
  });
  return element("div", {},
    element("h2", {}, `Outcome ${place + 1}: `, element("span", { className: outcome.hasFailed ? "racy" : "clean" }, outcome.hasFailed ? "fails" : "passes")),
    commandLine(outcome.command),
    element("div", { className: "scroll", style: "max-height: 70vh", tabIndex: 0 }, element("table", { className: "timeline" }, row("th", ["step", ...lanes]), ...rows)),
    outcome.more,
    ...(outcome.ending ? [element("pre", {}, outcome.ending)] : []));
}
