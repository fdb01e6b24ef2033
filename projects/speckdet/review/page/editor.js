// The window on screen, and what a click or a drag does to it.

import { find, plural, element, whole } from "./dom.js";
import { Draft } from "./draft.js";
import { report, toast } from "./notices.js";
import { CROSS_REACH, POINT_RADIUS, paintObjects, paintPicture } from "./painting.js";
import { counts, dragged, drawn, frameOf, gripAt, rowOf } from "./shapes.js";
import { on, review } from "./state.js";
import { Viewport, crosshair, grown } from "./viewport.js";
import { hideMarks, page } from "./views.js";

/** In screen pixels. */
const LEAST_DRAG = 4;
const GRIP_REACH = 5;
const DOUBLE_CLICK_MILLISECONDS = 350;
/** How much shows around the window at the least, in its own sides. */
const MARGIN = 0.11;

const canvas = find("#editor");

export const editor = {
  viewport: new Viewport(canvas, paint),
  draft: null,
  bitmap: null,
  /** While the window is being stored, a change would be lost. */
  locked: false,
  /** Where the mouse or the arrow keys point, in the scene. */
  cursor: null,
  byKeys: false,
  newClass: 0,
};
const { viewport } = editor;
/** The press that is under way: where it began, on what, and the object as it has been dragged. */
let press = null;
/** The last press anywhere on the page. */
let lastPress = null;

export function edit(window, bitmap) {
  Object.assign(editor, { draft: new Draft(window, showChange), bitmap, cursor: null });
  press = null;
  const [x0, y0, x1, y1] = window.bounds;
  const side = Math.max(x1 - x0, y1 - y0);
  // A sliver at a scene's edge is enlarged no more than other windows are.
  const usual = Math.max(side, 4 * window.objectSide);
  viewport.show(grown(window.bounds, MARGIN * usual + (usual - side) / 2));
  hideMarks(false);
  showChange();
  viewport.draw();
  canvas.dataset.window = window.id;
}

function showChange() {
  const { draft } = editor;
  const tally = (label, count) => (count ? [`${whole(count)} ${label}`] : []);
  const changes = [
    ...tally("added", draft.counted.filter(({ added }) => added).length),
    ...tally("removed", draft.objects.filter(({ removed }) => removed).length),
  ];
  const detail = changes.join(", ") || "in this window";
  find("#tally").replaceChildren(element("strong", {}, plural(draft.counted.length, "object")), element("span", {}, detail));
  find("[data-command=take]").firstChild.textContent = draft.counted.length ? "All marked" : "Nothing here";
  report({ edited: draft.edited });
  viewport.redraw();
}

function paint(context) {
  if (!editor.draft) return;
  const { window, objects } = editor.draft;
  paintPicture(context, viewport, window, editor.bitmap);
  if (page.marksHidden) return;
  if (press?.object) {
    const index = press.target?.index ?? objects.length;
    paintObjects(context, viewport, window, objects.toSpliced(index, 1, press.object), index);
  } else {
    paintObjects(context, viewport, window, objects, targetAt(editor.cursor)?.index);
  }
  if (editor.byKeys && editor.cursor) crosshair(context, viewport.toScreen(...editor.cursor));
}

/** Of the objects at a point, the one whose centre is nearest: { index, frame, grip, removed }. */
export function targetAt(point) {
  if (!point) return null;
  const targets = editor.draft.objects.map(({ row, removed }, index) => {
    const frame = frameOf(row);
    const distance = Math.hypot(frame.x - point[0], frame.y - point[1]);
    const reach = removed ? CROSS_REACH + 2 : POINT_RADIUS + 3;
    const nearCentre = distance * viewport.scale <= reach ? [0, 0] : null;
    const grip = removed || review.shape === "point" ? nearCentre : gripAt(frame, point, GRIP_REACH / viewport.scale);
    return { index, frame, grip, removed, distance };
  });
  return targets.filter(({ grip }) => grip).sort((a, b) => a.distance - b.distance)[0] ?? null;
}

/** False, and it says why, while the objects can't be changed. */
export function mayEdit() {
  if (page.marksHidden) {
    hideMarks(false);
    toast("The marks were hidden, so nothing was changed.");
    return false;
  }
  return !editor.locked;
}

/** Removes the object at a point, or brings it back, or else adds one. */
export function clickAt(point, alwaysAdd) {
  const target = alwaysAdd ? null : targetAt(point);
  if (target?.removed) editor.draft.update(target.index, { removed: false });
  else if (target) editor.draft.remove([target.index]);
  else add({ ...usualFrame(point), x: point[0], y: point[1] }, alwaysAdd);
}

export function relabelAt(point) {
  const target = targetAt(point);
  if (!target || target.removed) return;
  const number = (editor.draft.objects[target.index].class + 1) % review.classes.length;
  editor.draft.update(target.index, { class: number });
}

export function reshape(index, frame) {
  editor.draft.update(index, { row: rowOf(review.shape, frame) });
  if (!counts(editor.draft.window, frame)) toast("Its centre is now outside this window, so it is not counted here.");
}

/** An object on the frame looks as if it were inside from both windows. The one that has a mark on it keeps it. */
function add(frame, alwaysAdd) {
  if (!alwaysAdd && isMarkedNextDoor([frame.x, frame.y])) {
    return toast("The dashed mark counts that one in the next window. If this is another object, hold Shift.");
  }
  if (!counts(editor.draft.window, frame)) return toast("Mark only objects whose centre is in the bright part. The others are not counted here.");
  editor.draft.add({ row: rowOf(review.shape, frame), class: editor.newClass });
}

function isMarkedNextDoor(point) {
  const { neighbours, objectSide } = editor.draft.window;
  const reach = review.shape === "point" ? objectSide / 2 : 0;
  return neighbours.some(({ row }) => gripAt(frameOf(row), point, reach));
}

/** A new object is like the nearest one of its class, as parked cars and moored boats are. */
function usualFrame([x, y]) {
  const { window, counted } = editor.draft;
  const frames = [...counted, ...window.neighbours].filter((object) => object.class === editor.newClass).map(({ row }) => frameOf(row));
  const distance = (frame) => Math.hypot(frame.x - x, frame.y - y);
  const side = window.objectSide;
  const plain = review.shape === "oriented" ? { length: 1.4 * side, width: 0.7 * side } : { length: side, width: side };
  return frames.sort((a, b) => distance(a) - distance(b))[0] ?? { ...plain, angle: 0 };
}

/** It would remove what the first click added, or add an object to a window that the first one opened. */
function isSecondClick({ timeStamp, clientX, clientY }) {
  if (!lastPress || timeStamp - lastPress.timeStamp > DOUBLE_CLICK_MILLISECONDS) return false;
  return Math.hypot(clientX - lastPress.clientX, clientY - lastPress.clientY) < LEAST_DRAG;
}

function beginPress(event) {
  if (event.button || event.ctrlKey || !mayEdit()) return;
  canvas.setPointerCapture(event.pointerId);
  const from = viewport.pointer(event);
  const target = event.shiftKey ? null : targetAt(from);
  press = { from, target: target?.removed ? null : target, object: null, isSecond: isSecondClick(event) };
}

function movePointer(event) {
  const point = viewport.pointer(event);
  Object.assign(editor, { cursor: point, byKeys: false });
  viewport.redraw();
  if (!press) {
    canvas.style.cursor = cursorFor(targetAt(point));
    return;
  }
  const { from, target } = press;
  const step = [point[0] - from[0], point[1] - from[1]];
  if (!press.object && Math.hypot(...step) * viewport.scale < LEAST_DRAG) return;
  const frame = target ? dragged(review.shape, target.frame, target.grip, step) : drawn(review.shape, from, point, usualFrame(from));
  const number = target ? editor.draft.objects[target.index].class : editor.newClass;
  press.object = { row: rowOf(review.shape, frame), class: number };
}

function endPress(event) {
  if (!press) return;
  const { from, target, object, isSecond } = press;
  press = null;
  viewport.redraw();
  if (editor.locked || (isSecond && !object)) return;
  if (!object) clickAt(from, event.shiftKey);
  else if (target) reshape(target.index, frameOf(object.row));
  else add(frameOf(object.row), event.shiftKey);
}

function cursorFor(target) {
  if (!target) return "crosshair";
  const [along, across] = target.grip;
  if (!along && !across) return "pointer";
  if (review.shape === "oriented") return "grab";
  if (along && across) return along === across ? "nwse-resize" : "nesw-resize";
  return along ? "ew-resize" : "ns-resize";
}

export function setUpEditor() {
  canvas.addEventListener("pointerdown", beginPress);
  addEventListener("pointerdown", (event) => (lastPress = event));
  canvas.addEventListener("pointermove", movePointer);
  canvas.addEventListener("pointerup", endPress);
  canvas.addEventListener("pointercancel", () => (press = null));
  canvas.addEventListener("pointerleave", () => {
    editor.cursor = null;
    viewport.redraw();
  });
  canvas.addEventListener("contextmenu", (event) => {
    event.preventDefault();
    if (review.classes.length > 1 && mayEdit()) relabelAt(viewport.pointer(event));
  });
  on("marks", () => viewport.redraw());
}
