function showCall(index, race = 0) {
  call = data.calls[index];
  graph = data.graphs[call.graph];
  [...byId("calls").children].forEach((button, place) => button.setAttribute("aria-current", place === index));
  byId("call").textContent = call.title;
  const fed = call.fed.map(([name, value]) => ` Fed ${name} = ${value}.`).join("");
  byId("asked").textContent = `Fetches ${call.fetches}.${fed} ${call.remark}`;
  byId("views").replaceChildren(
    ...call.raceViews.map((_, place) => element("button", { onclick: () => showRace(place) }, call.races.length ? `Race ${place + 1}` : "The run")),
    element("button", { onclick: () => showScope("") }, "All scopes"));
  const findings = [...call.races.map((each) => each.text), ...call.notes];
  byId("findings").replaceChildren(...findings.map((text) => element("pre", {}, text)));
  byId("source").textContent = "Choose an op to see the line that made it.";
  byId("search").value = "";
  for (const id of ["found", "neighbours"]) byId(id).replaceChildren();
  showRace(race);
  showOutcomes();
}

function chooseCall(index, race) {
  history.replaceState(null, "", `#call-${index + 1}`);
  showCall(index, race);
}

function followHash() {
  const [, kind, number] = location.hash.match(/^#(call|cause)-(\d+)$/) ?? [];
  if (kind === "call" && data.calls[number - 1]) showCall(number - 1);
  if (kind === "cause" && data.causes[number - 1]) {
    openCause(number - 1);
    byId(`cause-${number}`).scrollIntoView();
  }
}

function callButton(each, index) {
  const [className, word] = each.races.some((race) => !race.isNote) ? ["racy", "race "] : each.races.length ? ["noted", "note "] : ["clean", "no race "];
  return element("button", { onclick: () => chooseCall(index) }, element("span", { className }, word), each.title);
}

const item = (...parts) => element("li", {}, ...parts);
const noteItem = (text) => item(text.includes("\n")
  ? element("details", {}, element("summary", {}, text.split("\n").slice(0, 2).join(" ")), element("pre", {}, text))
  : text);
document.title = byId("title").textContent = data.title;
Object.assign(byId("word"), { textContent: data.verdict, className: data.verdict.replaceAll(" ", "-") });
const doubtsLead = data.verdict === "undecided" ? "Undecided because" : "There may be more, because";
byId("evidence").append(...data.doubts.map((text) => item(`${doubtsLead} ${text}`)), ...(data.verdict === "unstable" ? [] : data.assumptions).map((text) => item(`Assuming: ${text}`)));
// A finding comes first, so what qualifies the search goes below it.
if (data.causes.length) byId("limits").append(byId("evidence"));
byId("summary").append(
  ...(data.program && !data.causes.length ? [item(data.program.verdict)] : []),
  ...data.calls.flatMap((each, index) => each.races.map((race, place) => item(link(race.headline, () => {
    chooseCall(index, place);
    byId("call").focus();
    byId("call").scrollIntoView();
  })))),
  ...[...new Set(data.calls.flatMap((each) => each.notes)), ...data.notes].map(noteItem));
if (data.causes.length) showCauses(data.causes);
if (data.tests.length) showTests(data.tests);
if (data.program) showProgram(data.program);
if (data.calls.length) {
  byId("runs").hidden = false;
  byId("calls").append(...data.calls.map(callButton));
  showCall(data.first);
}
followHash();
window.onhashchange = followHash;
