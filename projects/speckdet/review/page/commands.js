// Every action has a name and a key. Its buttons and its line in the help come from here.

import { element, find, findAll } from "./dom.js";
import { showError } from "./notices.js";
import { inView } from "./views.js";

const KEY_NAMES = { " ": "Space", Escape: "Esc", ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓" };
export const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const commands = [];
const groups = new Map();

/**
 * Adds commands that work in these views, under one heading of the help. Each has:
 *   keys, run   `run` gets the key's event
 *   label       its line in the help, with `shown` in place of `keys` if given
 *   name        for buttons
 *   repeats     whether a key that is held down runs it again and again
 */
export function addCommands(heading, views, list) {
  for (const command of list) {
    commands.push({ ...command, views });
    if (command.label) addHelp(heading, (command.shown ?? command.keys).map(keyCap), command.label);
    for (const button of findAll(`[data-command=${command.name}]`)) {
      if (!button.querySelector("kbd")) button.append(keyCap(command.keys[0]));
    }
  }
}

export function addHelp(heading, term, meaning) {
  if (!groups.has(heading)) {
    groups.set(heading, element("dl", { className: "pairs" }));
    find("#keys").append(element("section", {}, element("h3", {}, heading), groups.get(heading)));
  }
  groups.get(heading).append(element("dt", {}, ...term), element("dd", {}, meaning));
}

export const keyCap = (key) => element("kbd", {}, KEY_NAMES[key] ?? (key.length === 1 ? key.toUpperCase() : key));

async function run(command, event) {
  try {
    await command.run(event);
  } catch (error) {
    showError(error);
  }
}

/** Whether the element with the focus has its own use for this key. */
function isTaken({ target, key }) {
  if (find("dialog[open]") || target.matches("input[type=search], form *")) return true;
  if (target.matches("button")) return key === "Enter" || key === " ";
  return target.matches("input, select") && key in ARROWS;
}

addEventListener("keydown", (event) => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const isBrowsers = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z" && key !== "y");
  const command = commands.find(({ keys, views }) => keys.includes(key) && inView(views));
  if (!command || isBrowsers || isTaken(event)) return;
  event.preventDefault();
  if (command.repeats || !event.repeat) run(command, event);
});

// A dialog is there before a double click has ended, and must not be answered unseen.
addEventListener("click", (event) => event.detail > 1 && event.target.closest("[data-close]") && event.stopPropagation(), { capture: true });

addEventListener("click", (event) => {
  const button = event.target.closest("button");
  // After a click, Enter must take the window, and not press this button again.
  if (button && event.detail && !button.closest("dialog")) button.blur();
  if (button?.hasAttribute("data-close")) button.closest("dialog").close();
  const command = commands.find(({ name, views }) => name && name === button?.dataset.command && inView(views));
  if (command) run(command, event);
});
