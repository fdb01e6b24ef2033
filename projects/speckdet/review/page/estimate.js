// The Count tab's figures: the total, its interval, the goal, and the classes, zones and visits.

import { coalesced, get } from "./api.js";
import { drawChart } from "./chart.js";
import { addCommands } from "./commands.js";
import { element, find, findAll, named, plural, whole } from "./dom.js";
import { showError } from "./notices.js";
import { emit, on, remembered, review } from "./state.js";
import { inView } from "./views.js";
import { canCount, counting, openVisit } from "./windows.js";

const PRECISIONS = [0.2, 0.15, 0.1, 0.05, 0.02];

/** `figures` is the server's last answer, for the visit that is being counted. One with no imagery has no `all`. */
export const estimate = { precision: remembered.get("precision") ?? 0.1, figures: null };

export const percent = (share) => `±${(100 * share).toFixed(share < 0.25 ? 1 : 0).replace(".0", "")} %`;

const fetchFigures = coalesced(async () => {
  estimate.figures = await get("estimate", { visit: counting.visit, precision: estimate.precision });
  const { all } = estimate.figures.visit;
  for (const part of findAll("#estimate, #goal")) part.hidden = !all;
  if (all) {
    showTotal(estimate.figures);
    showGoal(estimate.figures);
  }
  showBreakdown(estimate.figures);
  emit("estimate");
});

function refresh() {
  if (!canCount()) for (const part of findAll("#estimate, #goal")) part.hidden = true;
  else if (inView("pause count")) fetchFigures().catch(showError);
}

function showTotal({ visit, history, least: usualLeast }) {
  const least = Math.min(usualLeast, visit.all_windows - visit.picked);
  const { total, low, high, model, precision } = visit.all;
  find("#total-name").textContent = visit.windows || visit.picked ? "Estimated total" : "The model's count";
  find("#sample").textContent = plural(visit.windows, "window") + (visit.skipped ? `, ${whole(visit.skipped)} unsure` : "");
  find("#total").textContent = whole(total);
  find("#margin").textContent = !precision ? "" : percent(precision);
  let interval = `95 % interval: ${range(visit.all)}`;
  if (low === null) interval = `Its error is not known before ${plural(least, "window")}.`;
  else if (low === high) interval = "Exact: you have checked all the ground.";
  find("#interval").textContent = interval;
  drawChart(history, model, least, visit.all_windows);
}

function showGoal({ visit, needed, least }) {
  const left = visit.all_windows - visit.windows - visit.picked;
  const more = needed ?? Math.min(least - visit.windows, left);
  Object.assign(find("#goal progress"), { max: visit.windows + more || 1, value: visit.windows });
  const goal = percent(estimate.precision);
  let text = `${goal} is reached.`;
  if (needed === null) text = `${plural(more, "more window")} until the first interval.`;
  else if (needed) text = `About ${plural(needed, "more window")} for ${goal}.`;
  else if (visit.all.precision > estimate.precision) text = `For ${goal}, click windows on the map where you could not tell, and correct them.`;
  find("#needed").textContent = text;
}

const range = ({ low, high }) => (low === high ? "exact" : `${whole(low)} to ${whole(high)}`);

function table(heading, rows) {
  const header = element("tr", {}, ...[heading, "Total", "95 % interval"].map((text) => element("th", {}, text)));
  const body = rows.map(({ name, all, note }) => {
    const cell = (text, title = "") => element("td", { className: "figure", title }, text);
    if (!all) return element("tr", {}, named(name, "td"), cell("–"), cell("no imagery"));
    const interval = all.low === null ? "too few windows" : range(all);
    return element("tr", {}, named(name, "td"), cell(whole(all.total)), cell(interval, note ?? ""));
  });
  return element("table", {}, header, ...body);
}

function showBreakdown({ visit, visits }) {
  const classes = review.classes.map(({ name }) => ({ name, all: visit.estimates?.[name] }));
  find("#breakdown").replaceChildren(
    ...(classes.length > 1 ? [table("Class", classes)] : []),
    ...(visit.zones.length ? [table("Zone", visit.zones)] : []),
    ...(visits.length > 1 ? [table("Visit", visits)] : []),
  );
}

function choosePrecision(precision) {
  estimate.precision = precision;
  remembered.set("precision", precision);
  findAll("#precisions button").forEach((button, index) => button.setAttribute("aria-pressed", PRECISIONS[index] === precision));
  refresh();
}

function showVisits() {
  find("#visits").hidden = !review.ready || review.visits.length < 2;
  find("#visit").replaceChildren(...review.visits.map((name, number) => new Option(name, number, false, number === counting.visit)));
}

export function setUpEstimate() {
  find("#precisions").append(...PRECISIONS.map((share) => element("button", { onclick: () => choosePrecision(share) }, percent(share))));
  choosePrecision(estimate.precision);
  find("#visit").addEventListener("change", ({ target }) => {
    target.blur();
    openVisit(Number(target.value)).catch(showError).finally(showVisits);
  });
  on("ready version changes view visit trainer", refresh);
  on("ready view visit", showVisits);
  showVisits();
  const nextPrecision = () => PRECISIONS[(PRECISIONS.indexOf(estimate.precision) + 1) % PRECISIONS.length];
  addCommands("In Count", "pause count", [
    { keys: ["p"], label: "Another precision", run: () => choosePrecision(nextPrecision()) },
    { name: "visit", keys: ["v"], label: "The next visit, if there are several", run: () => openVisit((counting.visit + 1) % review.visits.length) },
  ]);
}
