// Drawing the window that is being corrected.

import { rgb } from "./dom.js";
import { CORNERS, corners, counts, frameOf, gripPlace } from "./shapes.js";
import { review } from "./state.js";
import { strokeRimmed } from "./viewport.js";

/** In screen pixels. */
export const POINT_RADIUS = 8;
export const CROSS_REACH = 5;
const UNCOUNTED = "#d5dbe5";
const REMOVED = "#ff6b6b";

export function paintPicture(context, viewport, window, bitmap) {
  context.drawImage(bitmap, ...viewport.rectangle(window.picture));
  const inside = new Path2D();
  inside.rect(...viewport.rectangle(window.bounds));
  dimOutside(context, viewport, inside);
  if (window.area) {
    context.save();
    context.clip(inside);
    dimOutside(context, viewport, viewport.path(window.area));
    strokeRimmed(context, viewport.path(window.area), "#fff", 1);
    context.restore();
  }
  strokeRimmed(context, inside, "#fff", 1.5);
}

function dimOutside(context, viewport, path) {
  const outside = new Path2D(path);
  outside.rect(0, 0, viewport.width, viewport.height);
  context.fillStyle = "#0d101596";
  context.fill(outside, "evenodd");
}

/** `active` is the index of the one under the pointer. A mark on the border shows its centre, which decides. */
export function paintObjects(context, viewport, window, objects, active) {
  for (const { row } of window.neighbours) paintUncounted(context, outline(viewport, frameOf(row)));
  objects.forEach((object, index) => {
    const frame = frameOf(object.row);
    if (object.removed) return paintCross(context, viewport.toScreen(frame.x, frame.y), index === active);
    if (!counts(window, frame)) paintUncounted(context, outline(viewport, frame));
    else strokeRimmed(context, outline(viewport, frame), rgb(review.classes[object.class].colour), index === active ? 3 : 1.5);
    if (review.shape === "point") return;
    if (index === active) paintGrips(context, viewport, frame);
    if (corners(frame).some(([x, y]) => !counts(window, { x, y }))) paintDot(context, viewport.toScreen(frame.x, frame.y), 0.5);
  });
}

function outline(viewport, frame) {
  if (review.shape !== "point") return viewport.path([corners(frame)]);
  const ring = new Path2D();
  ring.arc(...viewport.toScreen(frame.x, frame.y), POINT_RADIUS, 0, 2 * Math.PI);
  return ring;
}

function paintUncounted(context, path) {
  context.save();
  context.setLineDash([4, 4]);
  strokeRimmed(context, path, UNCOUNTED, 1.2);
  context.restore();
}

function paintCross(context, [x, y], active) {
  const side = 2 * CROSS_REACH;
  const cross = new Path2D(`M${x - CROSS_REACH} ${y - CROSS_REACH}l${side} ${side}m0 ${-side}l${-side} ${side}`);
  strokeRimmed(context, cross, REMOVED, active ? 3 : 2);
}

function paintGrips(context, viewport, frame) {
  const grips = review.shape === "oriented" ? [[-1, 0], [1, 0], [0, -1], [0, 1]] : CORNERS;
  for (const grip of grips) paintDot(context, viewport.toScreen(...gripPlace(frame, grip)), 2);
}

function paintDot(context, place, radius) {
  const dot = new Path2D();
  dot.arc(...place, radius, 0, 2 * Math.PI);
  strokeRimmed(context, dot, "#fff", 3);
}
