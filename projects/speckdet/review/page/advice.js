// What to do next, in words.

import { find, plural, whole } from "./dom.js";
import { editor } from "./editor.js";
import { estimate, percent } from "./estimate.js";
import { map } from "./map.js";
import { on, review } from "./state.js";
import { inView, page } from "./views.js";
import { counting } from "./windows.js";

const HOW = "Click a wrong mark to remove it, and a missed object to add it. Drag a mark to adjust it. Then press Enter.";

/** A title, a text, and the tab or dialog to offer, if any. */
function advice() {
  if (review.error) return ["Detection failed", "Put right what the message above names, and run the command again."];
  if (!review.ready) return [`Detecting, ${Math.floor(100 * review.share)} %`, "Look around meanwhile: drag to move, and scroll to zoom."];
  if (page.view === "pick") return [editor.draft?.window.state === "done" ? "Correct this window again" : "Correct this window", HOW];
  if (page.view === "map") {
    if (review.frozen) return ["Your count is under way", "Go on counting. The sample allows for the mistakes that you see here, so correcting them by hand now can widen the interval.", "count"];
    return ["Look, then count", "Zoom in, and set the threshold so that the marks look about right. Count then corrects the total, and gives its error.", "count"];
  }
  const others = review.visits.length > 1 ? "Choose another visit, or export." : "Export the results for your client.";
  if (counting.finished) return ["No window is left", others, "export"];
  if (page.view === "pause") return ["Ready to count", "Press Enter for the first window. You can stop and come back at any time."];
  const { visit, needed } = estimate.figures ?? {};
  if (needed === 0 && visit.all?.precision <= estimate.precision) return [`${percent(estimate.precision)} is reached`, `${others} More windows would narrow the interval further.`, "export"];
  return [visit ? `Window ${whole(visit.windows + 1)}` : "Correct this window", HOW];
}

function pause() {
  if (review.error) return ["Nothing to count", "Detection failed, so no windows can be drawn."];
  if (!review.ready) return ["Detection is still running", "Windows are drawn from the whole area, so counting starts once the model has seen all of it."];
  if (estimate.figures?.visit.all === null) return ["Nothing to count", "This visit has no imagery in the area of interest."];
  if (counting.finished) return ["You have seen every window", "The total is no longer an estimate, except in windows where you could not tell."];
  const fixed = review.frozen ? "" : " Starting fixes the thresholds.";
  return ["Put the count right", `No model's count is right on new ground. Correct a few dozen windows, and you get a total with a known error.${fixed}`];
}

function subject() {
  const scene = review.scenes[inView("pick count") ? editor.draft?.window.scene : map.scene];
  return scene ? `${scene.name}  ·  ${review.model}` : "";
}

function setWords(part, [title, text]) {
  for (const [tag, words] of Object.entries({ h2: title, p: text })) {
    const line = part.querySelector(tag);
    if (line.textContent !== words) line.textContent = words;
  }
}

function show() {
  const words = advice();
  setWords(find("#advice"), words);
  find("#advice").classList.toggle("reached", words[2] === "export");
  find("#go-count").hidden = words[2] !== "count";
  find("#go-export").hidden = words[2] !== "export";
  Object.assign(find("#advice progress"), { hidden: review.ready || Boolean(review.error), value: review.share });
  setWords(find("#pause"), pause());
  find("#steps").hidden = counting.finished || Boolean(review.error);
  Object.assign(find("[data-command=start]"), { hidden: find("#steps").hidden, disabled: !review.ready });
  find("#subject").textContent = subject();
}

export function setUpAdvice() {
  on("ready share error frozen view window scene estimate", show);
  show();
  const images = review.scenes.length === 1 ? review.scenes[0].name : plural(review.scenes.length, "image");
  document.title = `${images} · SpeckDet`;
}
