// Telling the person what is saved, and what went wrong.

import { Gone } from "./api.js";
import { find } from "./dom.js";
import { review } from "./state.js";

const TOAST_MILLISECONDS = 4500;

/** `unsaved` is why the last change was not stored, and `edited` that the window on screen has changes. */
const condition = { gone: false, unsaved: "", saving: false, edited: false };
let toastTimer;

export function report(changes = {}) {
  Object.assign(condition, changes);
  const [tone, status, alert = ""] = wording();
  find("#status").dataset.tone = tone;
  setText(find("#status"), status);
  setText(find("#alert"), alert);
  find("#alert").hidden = !alert;
}

function wording() {
  if (review.error) return ["bad", "Detection failed", review.error];
  if (condition.gone) {
    const kept = `Every window that you finished is saved in ${review.folder ?? "the review's folder"}. One that is still on screen may not be.`;
    return ["bad", "Stopped", `SpeckDet has stopped. ${kept} To go on, run speckdet review with that folder as --output, and open its new address.`];
  }
  if (condition.unsaved) return ["bad", "Not saved", condition.unsaved];
  if (condition.saving) return ["busy", "Saving"];
  if (!review.ready) return ["busy", `${review.model ? "Detecting" : "Reading"} ${Math.floor(100 * review.share)} %`];
  return condition.edited ? ["busy", "Enter saves this window"] : ["good", "All saved"];
}

/** A screen reader would speak the same text again. */
function setText(part, text) {
  if (part.textContent !== text) part.textContent = text;
}

export function toast(text) {
  find("#toast").textContent = text;
  find("#toast").hidden = !text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (find("#toast").hidden = true), TOAST_MILLISECONDS);
}

export function showError(error) {
  if (error instanceof Gone) return report({ gone: true });
  if (error instanceof TypeError) reportError(error);
  toast(error.message);
}
