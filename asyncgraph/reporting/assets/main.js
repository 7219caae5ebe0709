function showCall(index, race = 0) {
  call = data.calls[index];
  graph = data.graphs[call.graph];
  history.replaceState(null, "", `#call-${index + 1}`);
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

function callButton(each, index) {
  const [className, word] = each.races.some((race) => !race.isNote) ? ["racy", "race "] : each.races.length ? ["noted", "note "] : ["clean", "no race "];
  return element("button", { onclick: () => showCall(index) }, element("span", { className }, word), each.title);
}

const item = (...parts) => element("li", {}, ...parts);
const noteItem = (text) => item(text.includes("\n")
  ? element("details", {}, element("summary", {}, text.split("\n").slice(0, 2).join(" ")), element("pre", {}, text))
  : text);
document.title = byId("title").textContent = data.title;
Object.assign(byId("word"), { textContent: data.verdict, className: data.verdict });
byId("evidence").append(...data.doubts.map((text) => item(`Not examined: ${text}`)), ...(data.verdict === "unstable" ? [] : data.assumptions).map((text) => item(`Assuming: ${text}`)));
byId("summary").append(
  ...(data.program ? [item(data.program.verdict)] : []),
  ...data.calls.flatMap((each, index) => each.races.map((race, place) => item(link(race.headline, () => {
    showCall(index, place);
    byId("call").scrollIntoView();
  })))),
  ...[...new Set(data.calls.flatMap((each) => each.notes)), ...data.notes].map(noteItem));
if (data.causes.length) showCauses(data.causes);
if (data.program) showProgram(data.program);
if (data.calls.length) {
  byId("runs").hidden = false;
  byId("calls").append(...data.calls.map(callButton));
  const kept = Number(location.hash.replace("#call-", "")) - 1;
  showCall(data.calls[kept] ? kept : data.first);
}
