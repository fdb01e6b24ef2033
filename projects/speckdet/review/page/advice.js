// What to do next, in words.

import { find, plural, whole } from "./dom.js";
import { editor } from "./editor.js";
import { estimate, percent } from "./estimate.js";
import { map } from "./map.js";
import { on, review } from "./state.js";
import { hasModel, isBlank, objectCount, stage } from "./stage.js";
import { inView, page } from "./views.js";
import { canCount, counting } from "./windows.js";

const HOW = "Click a wrong mark to remove it, and a missed object to add it. Drag a mark to adjust it. Then press Enter.";

const HOW_TO_MARK = {
  box: "Drag a tight box around each object in the bright part, and miss none. Then press Enter.",
  oriented: "Drag along each object in the bright part, from end to end, and miss none. Then press Enter.",
  point: "Click each object in the bright part, and miss none. Then press Enter.",
};
/** So many make a fair start. */
const EXAMPLES = { windows: 3, objects: 10 };

function adviceWithoutModel() {
  if (isBlank()) return ["Show it a first example", "Zoom in until one of your objects just fills the ring, and click it. That sets the size of the windows."];
  const { windows, objects } = review.teaching;
  const unseen = Object.keys(objects).find((name) => !objects[name]);
  const marked = `${plural(objectCount(), "object")} marked so far.`;
  if (unseen) return ["Show it more examples", `${marked} Find an example of ${unseen}, and click it.`];
  if (windows < EXAMPLES.windows && objectCount() < EXAMPLES.objects) return ["Show it more examples", `${marked} Click another one, in a place that looks different.`];
  return ["That is enough to start", `${marked} In Teach, the model proposes objects, and you only correct them.`, "teach"];
}

function adviceInTeach() {
  if (inView("teach") && review.teaching.levelled_off) return ["More windows hardly help now", "The accuracy has stopped rising. Press Finish, or go on if whole kinds of objects are still missed.", "finish"];
  if (inView("teach")) return ["Correct what it proposes", HOW];
  if (stage() === "finished") return ["Now count", "Count corrects the model's total, and gives its error."];
  return ["Teach a model", "Mark a few examples, correct its proposals until they are mostly right, and finish. That takes about ten minutes."];
}

/** Once a visit is counted: a text, and what to offer. */
function nextStep() {
  const { visit, visits = [] } = estimate.figures ?? {};
  const hasNoInterval = ({ all }) => all?.low === null;
  const unchecked = visits.find((other) => other.name !== visit.name && hasNoInterval(other));
  if (unchecked) return [`The visit ${unchecked.name} has no interval yet, so count that too before you export.`, "visit"];
  const zones = visit?.zones.filter(hasNoInterval).length;
  if (zones) return [`${plural(zones, "zone")} still without an interval. Go on, or correct all of a small zone's windows on the map.`, "export"];
  return ["Export the results for your client.", "export"];
}

/** A title, a text, and the tab or dialog to offer, if any. */
function advice() {
  if (review.error) return ["Detection failed", "Put right what the message above names, and run the command again."];
  if (!review.ready) return [`${review.model ? "Detecting" : "Reading the imagery"}, ${Math.floor(100 * review.share)} %`, "Look around meanwhile: drag to move, and scroll to zoom."];
  if (inView("lobby teach")) return adviceInTeach();
  if (page.view === "pick" && !hasModel()) return ["Mark all the objects", HOW_TO_MARK[review.shape]];
  if (page.view === "pick") return [editor.draft?.window.state === "done" ? "Correct this window again" : "Correct this window", HOW];
  if (page.view === "map") {
    if (!review.model) return adviceWithoutModel();
    if (review.teaching.unmapped) return ["Teaching is under way", "The map shows the earlier model until you finish. Click where it goes wrong to teach that window too.", "teach"];
    if (review.frozen) return ["Your count is under way", "Go on counting. The sample allows for the mistakes that you see here, so correcting them by hand now can widen the interval.", "count"];
    return ["Look, then count", "Zoom in, and set the threshold so that the marks look about right. Count then corrects the total, and gives its error.", "count"];
  }
  if (!canCount()) return ["Teach first", "Count needs a model that has searched all the ground.", "teach"];
  if (counting.finished) return ["No window is left", ...nextStep()];
  if (page.view === "pause") return ["Ready to count", "Press Enter for the first window. You can stop and come back at any time."];
  const { visit, needed } = estimate.figures ?? {};
  if (needed === 0 && visit.all?.precision <= estimate.precision) return [`${percent(estimate.precision)} is reached`, ...nextStep()];
  return [visit ? `Window ${whole(visit.windows + 1)}` : "Correct this window", HOW];
}

function pause() {
  if (review.error) return ["Nothing to count", "Detection failed, so no windows can be drawn."];
  if (!hasModel()) return ["There is no model yet", "Teach one first. Count then corrects its total, and gives the error."];
  if (stage() === "finishing") return ["The model is being finished", "Counting can start once it has searched all the ground."];
  if (review.teaching.unmapped) return ["Finish teaching first", "That takes a few minutes, and gives a better model. You can also count with the model as it is, for a wider interval."];
  if (!review.ready) return ["Detection is still running", "Windows are drawn from the whole area, so counting starts once the model has seen all of it."];
  if (estimate.figures?.visit.all === null) return ["Nothing to count", "This visit has no imagery in the area of interest."];
  if (counting.finished) return ["You have seen every window", "The total is no longer an estimate, except in windows where you could not tell."];
  const fixed = review.frozen ? "" : " Starting fixes the model and its thresholds.";
  return ["Put the count right", `No model's count is right on new ground. Correct a few dozen windows, and you get a total with a known error.${fixed}`];
}

function subject() {
  const scene = review.scenes[inView("pick teach count") ? editor.draft?.window.scene : map.scene];
  const model = review.teaching.unmapped ? `taught for ${plural(review.teaching.rounds, "round")}` : (review.model ?? "no model yet");
  return scene ? `${scene.name}  ·  ${model}` : "";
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
  find("#advice").classList.toggle("reached", ["export", "finish"].includes(words[2]));
  find("#go-teach").hidden = words[2] !== "teach";
  find("#go-visit").hidden = words[2] !== "visit";
  find("#go-count").hidden = words[2] !== "count";
  find("#go-export").hidden = words[2] !== "export";
  Object.assign(find("#advice progress"), { hidden: review.ready || Boolean(review.error), value: review.share });
  setWords(find("#pause"), pause());
  find("#steps").hidden = counting.finished || Boolean(review.error) || !review.model || (review.ready && !canCount());
  find("#unfinished").hidden = !review.teaching.unmapped || stage() === "finishing";
  Object.assign(find("[data-command=start]"), { hidden: find("#steps").hidden, disabled: !review.ready });
  find("#subject").textContent = subject();
}

export function setUpAdvice() {
  on("ready share error frozen view window scene estimate teaching trainer version", show);
  show();
  const images = review.scenes.length === 1 ? review.scenes[0].name : plural(review.scenes.length, "image");
  document.title = `${images} · SpeckDet`;
}
