// Which part of the page is shown.
//
//   map    the Map tab
//   pick   a window that was opened from the map
//   lobby  the Teach tab without a window: before the first model, or while it is being finished
//   teach  the Teach tab with a window
//   pause  the Count tab without a window: before the first, or after the last
//   count  the Count tab with a window

import { findAll } from "./dom.js";
import { emit, remembered } from "./state.js";

export const page = { view: null, marksHidden: false };

export const inView = (views) => views.split(" ").includes(page.view);

export function showView(view) {
  if (view === page.view) return;
  page.view = view;
  remembered.set("tab", findAll("[data-current]").find((tab) => inView(tab.dataset.current)).dataset.command);
  for (const part of findAll("[data-views]")) part.toggleAttribute("data-away", !inView(part.dataset.views));
  for (const tab of findAll("[data-current]")) tab.setAttribute("aria-current", inView(tab.dataset.current));
  emit("view");
}

export function hideMarks(hidden) {
  page.marksHidden = hidden;
  for (const button of findAll("[data-command=hide]")) button.setAttribute("aria-pressed", hidden);
  emit("marks");
}
