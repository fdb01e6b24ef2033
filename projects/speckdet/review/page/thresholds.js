// A slider for each class, with the number of its objects in the scene on the map.

import { post } from "./api.js";
import { addCommands } from "./commands.js";
import { clamp, element, find, named, plural, rgb, swatch } from "./dom.js";
import { map } from "./map.js";
import { report, showError, toast } from "./notices.js";
import { emit, on, restoreThresholds, review, synchronize } from "./state.js";

const HIGHEST = 0.99;
const KEY_STEP = 0.02;
const FROZEN = "The thresholds are fixed, since the count that you began depends on them.";

const rows = [];
const lowest = () => Math.ceil(100 * review.lowestScore) / 100;

function addRow({ name, colour }, number) {
  const slider = element("input", { type: "range", max: HIGHEST, step: 0.01, ariaLabel: `Threshold of ${name}` });
  slider.style.accentColor = rgb(colour);
  slider.addEventListener("input", () => {
    review.thresholds[number] = slider.valueAsNumber;
    emit("thresholds");
  });
  slider.addEventListener("change", () => store(review.thresholds));
  const count = element("span", { className: "figure count" });
  const value = element("output", { className: "figure" });
  find("#thresholds").append(element("div", { className: "threshold" }, swatch(colour), named(name), count, slider, value));
  rows.push({ slider, count, value });
}

function show() {
  const counts = map.marks?.counts();
  rows.forEach(({ slider, count, value }, number) => {
    slider.min = lowest();
    slider.value = review.thresholds[number];
    slider.disabled = review.frozen;
    value.textContent = review.thresholds[number].toFixed(2);
    count.textContent = counts ? plural(counts[number], "mark") : "";
  });
  find("#threshold-panel").hidden = !review.model;
  find("#reset").hidden = review.frozen;
  find("#threshold-note").textContent = review.frozen ? FROZEN : "Lower finds more objects, and makes more mistakes.";
}

/** With null, the model's own. */
async function store(values) {
  if (review.frozen) return toast(FROZEN);
  const thresholds = values && Object.fromEntries(review.classes.map(({ name }, number) => [name, values[number]]));
  report({ saving: true });
  try {
    await post("thresholds", { thresholds });
    await synchronize();
  } catch (error) {
    restoreThresholds();
    showError(error);
  }
  report({ saving: false });
}

function nudge({ key }) {
  const step = key === "," ? -KEY_STEP : KEY_STEP;
  return store(review.thresholds.map((value) => clamp(Number((value + step).toFixed(2)), lowest(), HIGHEST)));
}

export function setUpThresholds() {
  review.classes.forEach(addRow);
  on("thresholds frozen marks scene version", show);
  addCommands("On the map", "map", [
    { keys: [",", "."], label: "Lower or raise the thresholds", repeats: true, run: nudge },
    { name: "reset", keys: ["r"], label: "The model's own thresholds", run: () => store(null) },
  ]);
}
