// The estimate after each window, beside the model's own count; and the accuracy after each round.

import { clamp, find, whole } from "./dom.js";

/** The plot's edges, within the chart's viewBox. */
const LEFT = 44;
const RIGHT = 292;
const TOP = 6;
const BOTTOM = 86;

function part(tag, attributes, text = "") {
  const made = document.createElementNS(find("#chart").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

const label = (text, across, down, anchor = "end") => part("text", { x: across, y: down, "text-anchor": anchor }, text);
const brief = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/** `history` has { windows, total, low, high }, with no low and high before `least` windows. */
export function drawChart(history, model, least, allWindows) {
  const bounded = history.filter(({ low }) => low !== null);
  // The first few totals swing widely, and would leave no room to see the band narrow.
  const values = bounded.length ? bounded.flatMap(({ low, high }) => [low, high]) : history.map(({ total }) => total);
  const lowest = Math.min(model, ...values);
  const highest = Math.max(model, ...values);
  const padding = Math.max(0.12 * (highest - lowest), 0.02 * highest, 1);
  const floor = Math.max(0, Math.floor(lowest - padding));
  const ceiling = Math.ceil(highest + padding);
  const last = history.at(-1);
  const most = Math.min(allWindows, Math.max(least + 10, 10 * Math.ceil((last?.windows ?? 0) / 10)));
  const x = (windows) => LEFT + ((RIGHT - LEFT) * windows) / most;
  const y = (value) => clamp(BOTTOM - ((BOTTOM - TOP) * (value - floor)) / (ceiling - floor), TOP, BOTTOM);
  const points = (steps, key) => steps.map((step) => `${x(step.windows)},${y(step[key])}`).join(" ");
  const level = (value, name) => part("line", { class: name, x1: LEFT, x2: RIGHT, y1: y(value), y2: y(value) });
  find("#chart").replaceChildren(
    level(floor, "rule"),
    level(ceiling, "rule"),
    label(brief.format(floor), LEFT - 6, BOTTOM + 3),
    label(brief.format(ceiling), LEFT - 6, TOP + 4),
    label("0", LEFT, BOTTOM + 15, "start"),
    label(`${most} windows`, RIGHT, BOTTOM + 15),
    part("polygon", { class: "band", points: `${points(bounded, "high")} ${points(bounded.toReversed(), "low")}` }),
    level(model, "model"),
    part("polyline", { class: "line", points: points([{ windows: 0, total: model }, ...history], "total") }),
    part("circle", { class: "dot", r: 3, cx: x(last?.windows ?? 0), cy: y(last?.total ?? model) }),
    part("line", { class: "model", x1: LEFT + 26, x2: LEFT + 41, y1: BOTTOM + 11.5, y2: BOTTOM + 11.5 }),
    label(`model alone: ${whole(model)}`, LEFT + 46, BOTTOM + 15, "start"),
  );
}

/** `history` has [windows, accuracy from 0 to 1]. */
export function drawLearning(history) {
  const bottom = BOTTOM - 20;
  const floor = Math.min(0.5, Math.floor(4 * Math.min(...history.map(([, value]) => value))) / 4);
  const most = Math.max(30, 10 * Math.ceil(history.at(-1)[0] / 10));
  const places = history.map(([windows, value]) => [LEFT + ((RIGHT - LEFT) * windows) / most, bottom - ((bottom - TOP) * (value - floor)) / (1 - floor)]);
  const [cx, cy] = places.at(-1);
  find("#learning svg").replaceChildren(
    ...[TOP, bottom].map((y) => part("line", { class: "rule", x1: LEFT, x2: RIGHT, y1: y, y2: y })),
    label(`${100 * floor} %`, LEFT - 6, bottom + 3),
    label("100 %", LEFT - 6, TOP + 4),
    label("0", LEFT, bottom + 15, "start"),
    label(`${most} windows`, RIGHT, bottom + 15),
    part("polyline", { class: "line", points: places.join(" ") }),
    part("circle", { class: "dot", r: 3, cx, cy }),
  );
}
