"use strict";
// Users' text goes in as text nodes only. A picture is Graphviz's SVG, which escapes it.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const SIDES = ["left", "right"];

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const link = (text, onclick) => element("button", { className: "link", onclick }, text);
const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));

// A click may replace the very thing that was clicked. Focus then goes to the nearest part that is still there.
document.addEventListener("click", (event) => {
  if (event.target.isConnected || document.activeElement !== document.body) return;
  const part = event.composedPath().find((each) => each.isConnected);
  const holder = part.closest("[tabindex]") ?? Object.assign(part, { tabIndex: -1 });
  holder.focus({ preventScroll: true });
});

function copyButton(command) {
  const button = element("button", { className: "copy", title: command }, "Copy");
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(command);
      button.textContent = "Copied";
      setTimeout(() => (button.textContent = "Copy"), 1200);
    } catch {
      window.prompt("Copy this command:", command);
    }
  };
  return button;
}

const commandLine = (command) => element("p", { className: "replay" }, copyButton(command), element("code", { className: "command" }, command));

// A table of outcomes, of which two are chosen to be shown side by side.
function chooser(table, prefix, header, outcomes, chosen, onChange) {
  const radio = (side, place) => {
    const input = element("input", { type: "radio", name: prefix + SIDES[side], value: place, checked: chosen[side] === place });
    input.setAttribute("aria-label", `show outcome ${place + 1} on the ${SIDES[side]}`);
    input.onchange = () => {
      chosen[side] = place;
      onChange();
    };
    return input;
  };
  table.replaceChildren(
    row("th", [...SIDES.slice(0, chosen.length), "replay", ...header]),
    ...outcomes.map((outcome, place) => row("td", [...chosen.map((_, side) => radio(side, place)), copyButton(outcome.command), ...outcome.cells])));
}
