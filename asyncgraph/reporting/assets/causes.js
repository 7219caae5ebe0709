// The races of a program or a suite, worst first, and a suite's tests by what came of them.
const FIRST_TESTS = 5;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// A suite may have thousands of tests, so a part is built when it is first opened.
function opening(properties, summary, build) {
  const details = element("details", properties, element("summary", {}, ...summary));
  details.fill = () => {
    if (details.children.length === 1) details.append(...build());
    showPartings(details);
  };
  details.ontoggle = () => details.open && details.fill();
  return details;
}

function testList(tests) {
  const list = (some) => element("ul", { className: "tests" }, ...some.map((test) => element("li", {}, test)));
  const rest = tests.slice(FIRST_TESTS);
  return [list(tests.slice(0, FIRST_TESTS)), ...(rest.length ? [opening({}, [`and ${counted(rest.length, "more test")}`], () => [list(rest)])] : [])];
}

function racingLine({ where, path, actions, details }) {
  return element("li", {}, element("strong", { title: path }, where), " ", actions.join("; "), ...details.map((text) => element("code", {}, text)));
}

function causeParts(cause) {
  const orders = () => sideBySide(cause.timelines.map((each) => ({ ...each, heading: [each.title] })));
  const isInAList = cause.tests && data.causes.length > 1; // a timeline would push the other causes off the screen
  return [
    element("ul", { className: "lines" }, ...cause.lines.map(racingLine)),
    ...cause.advice.map((text) => element("p", { className: "advice" }, element("strong", {}, "What to do: "), text)),
    ...cause.remarks.map((text) => element("p", { className: "hint" }, text)),
    ...(cause.command ? [commandLine(cause.command)] : []),
    ...(cause.tests ? testList(cause.tests) : []),
    ...(!cause.timelines.length ? [] : isInAList ? [opening({ className: "orders" }, ["Both orders, step by step"], orders)] : orders()),
  ];
}

function showCauses(causes) {
  byId("causes").hidden = false;
  byId("causes").append(...causes.map((cause, place) => {
    const tests = cause.tests ? ` (${counted(cause.tests.length, "test")}${cause.isAccepted ? ", accepted" : ""})` : "";
    const label = element("span", { className: cause.isNote ? "noted" : "racy" }, cause.label);
    return opening({ className: "cause", id: `cause-${place + 1}` }, [label, ` ${cause.headline}${tests}`], () => causeParts(cause));
  }));
  openCause(0);
}

function openCause(place) {
  const details = byId(`cause-${place + 1}`);
  details.open = true;
  details.fill();
}

function showTests(groups) {
  byId("suite").hidden = false;
  byId("suite").append(...groups.map(({ word, className, reasons }) => {
    const count = reasons.reduce((sum, [, tests]) => sum + tests.length, 0);
    return opening({}, [element("span", { className }, word), `: ${counted(count, "test")}`],
      () => reasons.flatMap(([reason, tests]) => [element("p", {}, reason), ...testList(tests)]));
  }));
}
