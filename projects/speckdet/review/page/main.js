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
import { needsClasses } from "./stage.js";
import { setUpTeaching } from "./teaching.js";
import { setUpThresholds } from "./thresholds.js";
import { setUpTools } from "./tools.js";
import { hideMarks, inView, page, showView } from "./views.js";
import { openCount, openMap, openTeach, openWindowAt, setUpWindows } from "./windows.js";

const POLL_MILLISECONDS = { busy: 400, idle: 1500 };

/** This also shows what another tab changes, and notices that the server has stopped. */
async function poll() {
  try {
    await synchronize();
    report({ gone: false });
  } catch (error) {
    showError(error);
  }
  setTimeout(poll, POLL_MILLISECONDS[review.ready && review.trainer.goal === "rest" ? "idle" : "busy"]);
}

function setUpPage() {
  addCommands("Anywhere", "map lobby pause pick teach count", [
    { name: "map", keys: ["m"], label: "Map", run: openMap },
    { name: "teach", keys: ["t"], label: "Teach", run: openTeach },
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
  const picked = remembered.get("picked");
  showView("map");
  const parts = [setUpPage, setUpExport, setUpMap, setUpThresholds, setUpImages, setUpWindows, setUpEstimate, setUpEditor, setUpTools, setUpTeaching, setUpAdvice];
  for (const setUp of parts) setUp();
  poll();
  await showScene(remembered.get("scene") ?? 0);
  if (picked && review.ready) await openWindowAt(picked.scene, picked.bounds[0], picked.bounds[1]);
  else if (tab === "count") await openCount();
  else if (tab === "teach" || needsClasses()) await openTeach();
}

start().catch(showError);
