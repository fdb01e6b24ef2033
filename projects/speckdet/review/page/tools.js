// The editor's keys and its choice of class. All that the mouse does can be done by keys.

import { ARROWS, addCommands, addHelp, keyCap } from "./commands.js";
import { clamp, element, find, findAll, named, swatch } from "./dom.js";
import { clickAt, editor, mayEdit, relabelAt, reshape, targetAt } from "./editor.js";
import { frameOf } from "./shapes.js";
import { review } from "./state.js";

const VIEWS = "pick teach count";
/** An arrow key moves the cursor by this share of an object, and an object by a quarter of that. */
const STEP = 0.4;
const GROWTH = 1.1;
const DEGREES = 7.5;

const { viewport } = editor;

function gestures() {
  const drags = {
    point: [["Drag a mark", "Move it"]],
    box: [["Drag a mark", "Move it, or resize it by its edge"], ["Drag elsewhere", "Draw a box"]],
    oriented: [["Drag a mark", "Move it, or turn it by its end"], ["Drag elsewhere", "Draw a box from end to end"]],
  };
  return [
    ["Click a mark", "Remove it"],
    ["Click elsewhere", "Add an object"],
    ["Shift + click", "Add one on top of another"],
    ...drags[review.shape],
    ...(review.classes.length > 1 ? [["Right-click", "Change a mark's class"]] : []),
    ["Dashed marks", "Belong to other windows"],
  ];
}

function pointAt(point) {
  const [x0, y0, x1, y1] = editor.draft.window.bounds;
  Object.assign(editor, { cursor: [clamp(point[0], x0, x1 - 0.01), clamp(point[1], y0, y1 - 0.01)], byKeys: true });
  const [x, y] = viewport.toScreen(...editor.cursor);
  if (x < 0 || y < 0 || x > viewport.width || y > viewport.height) viewport.moveTo(editor.cursor);
  viewport.redraw();
}

const cursor = () => editor.cursor ?? viewport.centre;

/** Changes the frame of the object under the cursor. */
function adjust(change) {
  const target = targetAt(editor.cursor);
  if (!target || target.removed || !mayEdit()) return;
  const frame = { ...target.frame, ...change(target.frame) };
  reshape(target.index, frame);
  pointAt([frame.x, frame.y]);
}

function arrow({ key, shiftKey }) {
  const [across, down] = ARROWS[key].map((sign) => sign * STEP * editor.draft.window.objectSide);
  if (shiftKey) adjust(({ x, y }) => ({ x: x + across / 4, y: y + down / 4 }));
  else pointAt([cursor()[0] + across, cursor()[1] + down]);
}

/** From the top of the window down. */
function jump({ key }) {
  const frames = editor.draft.objects.map(({ row }, index) => ({ ...frameOf(row), index })).sort((a, b) => a.y - b.y);
  if (key === "k") frames.reverse();
  const current = targetAt(editor.cursor)?.index;
  const next = frames[(frames.findIndex(({ index }) => index === current) + 1) % frames.length];
  if (next) pointAt([next.x, next.y]);
}

function resize({ key }) {
  const factor = key === "," ? 1 / GROWTH : GROWTH;
  adjust(({ length, width }) => ({ length: length * factor, width: width * factor }));
}

function stretch({ key }) {
  const factor = key === "a" ? 1 / GROWTH : GROWTH;
  adjust(({ length }) => ({ length: length * factor }));
}

const turn = ({ key }) => adjust(({ angle }) => ({ angle: angle + (key === "q" ? DEGREES : -DEGREES) }));

function chooseClass(number) {
  if (number >= review.classes.length) return;
  editor.newClass = number;
  findAll("#classes button").forEach((button, index) => button.setAttribute("aria-pressed", index === number));
  find("#classes [aria-pressed=true]").scrollIntoView({ block: "nearest" });
}

function setUpClasses() {
  const buttons = review.classes.map(({ name, colour }, number) => {
    const key = number < 9 ? [keyCap(`${number + 1}`)] : [];
    return element("button", { onclick: () => chooseClass(number) }, swatch(colour), named(name), ...key);
  });
  find("#classes").append(...buttons);
  chooseClass(0);
  addCommands("In a window", VIEWS, [
    { keys: [..."123456789"], shown: ["1 to 9"], label: "Class of new objects", run: ({ key }) => chooseClass(key - 1) },
    { keys: ["n"], label: "The next class", run: () => chooseClass((editor.newClass + 1) % review.classes.length) },
  ]);
  addCommands("Without a mouse", VIEWS, [{ keys: ["r"], label: "Change the mark's class", run: () => mayEdit() && relabelAt(editor.cursor) }]);
}

export function setUpTools() {
  for (const [gesture, meaning] of gestures()) {
    addHelp("With the mouse, in a window", [gesture], meaning);
    find("#gestures").append(element("dt", {}, gesture), element("dd", {}, meaning));
  }
  addCommands("In a window", VIEWS, [
    { name: "clear", keys: ["x"], label: "Remove all marks", run: () => mayEdit() && editor.draft.remove([...editor.draft.objects.keys()]) },
    { keys: ["+", "="], repeats: true, run: () => viewport.zoom(1.5, cursor()) },
    { keys: ["-"], repeats: true, run: () => viewport.zoom(1 / 1.5, cursor()) },
    { keys: ["0"], run: () => viewport.fit() },
  ]);
  addCommands("Without a mouse", VIEWS, [
    { keys: Object.keys(ARROWS), label: "Move the cursor; with Shift, the mark", repeats: true, run: arrow },
    { keys: ["j", "k"], label: "Next or previous mark", repeats: true, run: jump },
    { keys: [" "], label: "Click at the cursor", run: ({ shiftKey }) => mayEdit() && clickAt(cursor(), shiftKey) },
  ]);
  if (review.shape !== "point") {
    addCommands("Without a mouse", VIEWS, [
      { keys: [",", "."], label: "Smaller or larger", repeats: true, run: resize },
      { keys: ["a", "d"], label: "Shorter or longer", repeats: true, run: stretch },
    ]);
  }
  if (review.shape === "oriented") addCommands("Without a mouse", VIEWS, [{ keys: ["q", "w"], label: "Turn left or right", repeats: true, run: turn }]);
  if (review.classes.length > 1) setUpClasses();
}
