// The dialog that writes the deliverables, as `speckdet count` does.

import { Gone, get, post } from "./api.js";
import { addCommands } from "./commands.js";
import { element, find, findAll, plural } from "./dom.js";
import { showError, toast } from "./notices.js";
import { review } from "./state.js";
import { canCount } from "./windows.js";

const FORMATS = {
  html: ["A report for your client", "One HTML file with the map, the totals and the method. It opens offline."],
  gpkg: ["The objects as a layer", "A GeoPackage for QGIS or ArcGIS, with your corrections."],
  csv: ["The objects as a table", "A row for each, with your corrections."],
  density: ["A density map", "A GeoTIFF of objects per hectare."],
};

function choice(format) {
  const [title, text] = FORMATS[format];
  const box = element("input", { type: "checkbox", value: format, checked: format === "html" || format === "gpkg" });
  return element("label", {}, box, title, element("span", { className: "note" }, text));
}

async function open() {
  if (!review.ready) return toast("There are results to export once detection has finished.");
  if (!canCount()) return toast("There are results to export once the model is finished in Teach.");
  const { visits, least } = await get("estimate", { visit: 0, precision: 0.1 });
  const lacking = visits.filter(({ all }) => all?.low === null).length;
  const subject = visits.length > 1 ? `${plural(lacking, "visit")} will have` : "The total will have";
  const warning = lacking ? ` ${subject} no interval, which takes ${least} windows in Count.` : "";
  find("#export-note").textContent = `The totals are always written, as a spreadsheet.${warning}`;
  if (!find("#formats").children.length) find("#formats").append(...Object.keys(FORMATS).filter((format) => review.formats.includes(format)).map(choice));
  find("#written").hidden = true;
  find("#export-error").hidden = true;
  find("#export").showModal();
}

async function write() {
  const button = find("#write");
  if (button.ariaBusy) return;
  button.ariaBusy = true;
  button.firstChild.textContent = "Writing…";
  find("#written").hidden = true;
  find("#export-error").hidden = true;
  try {
    const { folder, files, more } = await post("deliverables", { formats: findAll("#formats :checked").map(({ value }) => value) });
    const lines = more ? [...files, `and ${plural(more, "more file")}`] : files;
    find("#written code").textContent = folder;
    find("#written ul").replaceChildren(...lines.map((line) => element("li", {}, line)));
    find("#written").hidden = false;
  } catch (error) {
    if (error instanceof Gone) showError(error);
    find("#export-error").textContent = error.message || "SpeckDet has stopped, so the files may not have been written.";
    find("#export-error").hidden = false;
  }
  button.ariaBusy = null;
  button.firstChild.textContent = "Write the files";
}

export function setUpExport() {
  find("#write").addEventListener("click", write);
  find("#formats").addEventListener("keydown", ({ key }) => key === "Enter" && write());
  find("#copy").addEventListener("click", () => navigator.clipboard.writeText(find("#written code").textContent));
  addCommands("Anywhere", "map lobby pause pick teach count", [{ name: "export", keys: ["e"], label: "Export", run: open }]);
}
