// What the page knows of the review, kept up with the server, and the events that tell of changes.

import { coalesced, get } from "./api.js";

/** The fields of `describe_review` and `describe_state` in server/messages.py, and the count of `changes`. */
export const review = {};

const listeners = new EventTarget();
let lastState = {};

/** An event is a field of the state that changed, or one of: view, scene, marks, window, visit, estimate. */
export function on(events, listener) {
  for (const name of events.split(" ")) listeners.addEventListener(name, () => listener());
}

export const emit = (name) => listeners.dispatchEvent(new Event(name));

export const synchronize = coalesced(async () => {
  const state = await get("state");
  const changed = Object.keys(state).filter((key) => JSON.stringify(state[key]) !== JSON.stringify(lastState[key]));
  const hasOtherModel = state.ready && changed.includes("version");
  if (changed.includes("ready") || hasOtherModel) Object.assign(review, await get("review"));
  lastState = state;
  for (const key of changed) review[key] = structuredClone(state[key]);
  changed.forEach(emit);
});

/** Drops thresholds that were tried on the slider and not stored. */
export function restoreThresholds() {
  review.thresholds = [...lastState.thresholds];
  emit("thresholds");
}

/** What this tab keeps over a reload. A browser may refuse to keep anything. */
export const remembered = {
  get(key) {
    try {
      return JSON.parse(sessionStorage.getItem(location.pathname + key));
    } catch {
      return null;
    }
  },
  set(key, value) {
    try {
      if (value === null) sessionStorage.removeItem(location.pathname + key);
      else sessionStorage.setItem(location.pathname + key, JSON.stringify(value));
    } catch {
      // Then a reload costs the window on screen.
    }
  },
};
