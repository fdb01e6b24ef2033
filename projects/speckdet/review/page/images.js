// The list of photos, tiles and visits, from which the map's scene is chosen.

import { coalesced, get } from "./api.js";
import { addCommands } from "./commands.js";
import { element, find, named, whole } from "./dom.js";
import { map, showScene } from "./map.js";
import { showError } from "./notices.js";
import { on, review } from "./state.js";
import { inView } from "./views.js";

/** Of a longer list, only so many around the scene on the map are in the page. */
const MOST_ROWS = 400;

let counts = [];

const visitName = (number) => review.visits[review.scenes[number].visit] ?? "";

/** The numbers of the scenes that the search leaves, visit by visit. */
function listed() {
  const text = find("#filter").value.trim().toLowerCase();
  const matches = (number) => `${visitName(number)} ${review.scenes[number].name}`.toLowerCase().includes(text);
  return [...review.scenes.keys()].filter(matches).sort((a, b) => review.scenes[a].visit - review.scenes[b].visit);
}

function row(number) {
  const count = element("span", { className: "figure" }, number in counts && (review.model || counts[number]) ? whole(counts[number]) : "");
  const onclick = () => showScene(number).catch(showError);
  return element("button", { onclick, ariaCurrent: number === map.scene }, named(review.scenes[number].name), count);
}

function show() {
  const numbers = listed();
  const place = numbers.indexOf(map.scene);
  const first = Math.max(0, Math.min(place - MOST_ROWS / 2, numbers.length - MOST_ROWS));
  const shown = numbers.slice(first, first + MOST_ROWS);
  const parts = shown.flatMap((number, index) => {
    const startsVisit = review.visits.length > 1 && (!index || visitName(number) !== visitName(shown[index - 1]));
    return startsVisit ? [element("h3", {}, named(`Visit ${visitName(number)}`)), row(number)] : [row(number)];
  });
  if (!numbers.length) parts.push(element("p", { className: "note" }, "No image has that in its name."));
  if (shown.length < numbers.length) parts.push(element("p", { className: "note" }, "Search by name to reach the others."));
  find("#image-list").replaceChildren(...parts);
  find("#image-place").textContent = `${place < 0 ? "" : `${whole(place + 1)} of `}${whole(numbers.length)}`;
}

const fetchCounts = coalesced(async () => {
  counts = await get("counts");
  show();
});

function refresh() {
  if (review.ready && inView("map")) fetchCounts().catch(showError);
}

function step(by) {
  const numbers = listed();
  const place = numbers.indexOf(map.scene);
  if (numbers.length) return showScene(place < 0 ? numbers[0] : numbers.at((place + by) % numbers.length));
}

function leaveSearch(event) {
  if (event.key !== "Enter" && event.key !== "Escape") return;
  event.stopPropagation();
  event.target.blur();
  if (event.key === "Enter") step(0)?.catch(showError);
}

export function setUpImages() {
  find("#images").hidden = review.scenes.length === 1;
  find("#map-gestures").hidden = review.scenes.length > 1;
  if (review.scenes.length === 1) return;
  find("#filter").addEventListener("input", show);
  find("#filter").addEventListener("keydown", leaveSearch);
  on("ready version changes view", refresh);
  refresh();
  on("scene", () => {
    show();
    find("#image-list [aria-current=true]")?.scrollIntoView({ block: "nearest" });
  });
  addCommands("On the map", "map", [
    { keys: ["n", "PageDown"], shown: ["n"], label: "Next image", repeats: true, run: () => step(1) },
    { keys: ["p", "PageUp"], shown: ["p"], label: "Previous image", repeats: true, run: () => step(-1) },
    { keys: ["/"], label: "Find an image by name", run: () => find("#filter").focus() },
  ]);
}
