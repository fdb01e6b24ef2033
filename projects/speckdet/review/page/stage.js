// How far teaching has come.

import { remembered, review } from "./state.js";

export const lessons = { exhausted: false };

/** With fewer, a model has seldom met the things that only look like its objects. */
export const LEAST_WINDOWS = 15;
export const isEarly = () => review.teaching.windows < LEAST_WINDOWS && !lessons.exhausted;

export const objectCount = () => Object.values(review.teaching.objects).reduce((sum, count) => sum + count, 0);
export const hasModel = () => Boolean(review.model) || review.teaching.rounds > 0;
/** Until a window is saved, a review without a model can still be told what to look for. */
export const isBlank = () => !hasModel() && review.teaching.untouched;
export const needsClasses = () => isBlank() && !(remembered.get("described") ?? review.classes[0].name !== "object");

/** What Teach is at. It has windows only in "lessons". */
export function stage() {
  const { teaching, trainer } = review;
  if (review.frozen) return "frozen";
  if (trainer.obstacle) return "obstacle";
  if (needsClasses()) return "classes";
  if (!review.ready) return "reading";
  if (trainer.goal === "finish" || trainer.goal === "adopt") return "finishing";
  if (!hasModel()) return objectCount() ? "first" : "examples";
  if (trainer.goal === "teach") return lessons.exhausted ? "exhausted" : "lessons";
  return teaching.rounds && !teaching.unmapped ? "finished" : "resting";
}
