// Starts the page, and keeps it up with the server.

import { setUpAdvice } from "./advice.js";
import { addCommands, addHelp, keyCap } from "./commands.js";
import { find } from "./dom.js";
import { setUpEditor } from "./editor.js";
import { setUpEstimate } from "./estimate.js";
import { setUpExport } from "./export.js";
import { setUpImages } from "./images.js";
import { setUpMap, showScene } from "./map.js";
import { report, showError } from "./notices.js";
import { on, remembered, review, synchronize } from "./state.js";
import { setUpThresholds } from "./thresholds.js";
import { setUpTools } from "./tools.js";
import { hideMarks, inView, page, showView } from "./views.js";
import { openCount, openMap, setUpWindows } from "./windows.js";

const POLL_MILLISECONDS = { detecting: 400, ready: 1500 };

/** This also shows what another tab changes, and notices that the server has stopped. */
async function poll() {
  try {
    await synchronize();
    report({ gone: false });
  } catch (error) {
    showError(error);
  }
  setTimeout(poll, POLL_MILLISECONDS[review.ready ? "ready" : "detecting"]);
}

function setUpPage() {
  addCommands("Anywhere", "map pause pick count", [
    { name: "map", keys: ["m"], label: "Map", run: openMap },
    { name: "count", keys: ["c"], label: "Count", run: openCount },
    { name: "hide", keys: ["h"], label: "Hide or show the marks", run: () => hideMarks(!page.marksHidden) },
    { name: "help", keys: ["?"], label: "This list", run: () => find("#help").showModal() },
  ]);
  addHelp("Anywhere", ["+", "-", "0"].map(keyCap), "Zoom in, out, and to fit");
  on("ready", () => inView("pause") && openCount().catch(showError));
}

async function start() {
  await synchronize();
  const tab = remembered.get("tab");
  showView("map");
  const parts = [setUpPage, setUpExport, setUpMap, setUpThresholds, setUpImages, setUpWindows, setUpEstimate, setUpEditor, setUpTools, setUpAdvice];
  for (const setUp of parts) setUp();
  poll();
  await showScene(remembered.get("scene") ?? 0);
  if (tab === "count") await openCount();
}

start().catch(showError);
