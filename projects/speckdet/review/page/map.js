// The map: one scene with its objects, zones and reviewed windows.

import { coalesced, get, request } from "./api.js";
import { ARROWS, addCommands, addHelp } from "./commands.js";
import { find, whole } from "./dom.js";
import { Marks } from "./marks.js";
import { showError, toast } from "./notices.js";
import { emit, on, remembered, review } from "./state.js";
import { isBlank } from "./stage.js";
import { Tiles } from "./tiles.js";
import { Viewport, crosshair, grown, strokeRimmed } from "./viewport.js";
import { inView, page } from "./views.js";
import { openWindowAt } from "./windows.js";

const WINDOW_COLOURS = { done: "#4ade9b", skipped: "#ffb454" };
/** In screen pixels. A press that moves less is a click. */
const LEAST_DRAG = 4;
const MOST_ZONE_NAMES = 60;
/** The width of the ring that measures a first example, in screen pixels, and the most that it may be in the scene's. */
const RING = 44;
const LARGEST_OBJECT = 128;

const canvas = find("#map");
export const map = { scene: 0, tiles: null, marks: null, outlines: null, viewport: new Viewport(canvas, paint) };
const { viewport } = map;
let aimingByKeys = false;
/** Where the mouse is on the canvas. */
let mouse = null;

export async function showScene(number) {
  const outlines = await get(`scenes/${number}/outlines`);
  const scene = review.scenes[number];
  Object.assign(map, { scene: number, outlines, marks: null, tiles: new Tiles(number, scene, () => viewport.redraw()) });
  remembered.set("scene", number);
  const padded = (bounds) => grown(bounds, 0.02 * Math.min(bounds[2] - bounds[0], bounds[3] - bounds[1]));
  const all = [0, 0, scene.width, scene.height];
  viewport.show(padded(all), padded(outlines.extent ?? all));
  find("#zone-legend").hidden = !outlines.zones.length;
  emit("scene");
  refresh();
}

const fetchObjects = coalesced(async () => {
  const { scene } = map;
  const began = performance.now();
  const [objects, outlines] = await Promise.all([request(`scenes/${scene}/objects`, "arrayBuffer"), get(`scenes/${scene}/outlines`)]);
  const marks = new Marks(objects.body);
  if (scene !== map.scene) return;
  Object.assign(map, { marks, outlines });
  emit("marks");
  // Detection has more use for the processor than a map that is always up to date.
  if (!review.ready) await new Promise((resolve) => setTimeout(resolve, 8 * (performance.now() - began)));
});

function refresh() {
  if (map.tiles && inView("map lobby pause")) fetchObjects().catch(showError);
}

function paint(context) {
  if (!map.tiles) return;
  const { drawn, lacking } = map.tiles.draw(context, viewport);
  canvas.setAttribute("aria-busy", lacking > 0);
  find("#reading").hidden = !lacking;
  if (drawn) find("#preview").hidden = true;
  if (!page.marksHidden) {
    dimUncounted(context);
    map.marks?.draw(context, viewport);
    drawWindows(context);
    drawZones(context);
  }
  if (aimingByKeys) crosshair(context, viewport.toScreen(...viewport.centre));
  if (isBlank() && inView("map")) drawRing(context, aimingByKeys || !mouse ? viewport.toScreen(...viewport.centre) : mouse);
  showScale();
}

function drawRing(context, [x, y]) {
  const ring = new Path2D();
  ring.arc(x, y, RING / 2, 0, 2 * Math.PI);
  strokeRimmed(context, ring, "#5cb8ff", 2);
  const size = RING / viewport.scale;
  writeRimmed(context, size > LARGEST_OBJECT ? "Zoom in" : `${whole(size)} px`, [x, y + RING / 2 + 18]);
}

function writeRimmed(context, text, place) {
  Object.assign(context, { font: "600 13px system-ui, sans-serif", textAlign: "center", lineJoin: "round", lineWidth: 4 });
  Object.assign(context, { strokeStyle: "#000000c8", fillStyle: "#fff" });
  context.strokeText(text, ...place);
  context.fillText(text, ...place);
}

function dimUncounted(context) {
  if (!map.outlines.area) return;
  const { width, height } = review.scenes[map.scene];
  const outside = viewport.path(map.outlines.area);
  outside.rect(...viewport.rectangle([0, 0, width, height]));
  context.fillStyle = "#0d1015a0";
  context.fill(outside, "evenodd");
}

function drawZones(context) {
  const { zones } = map.outlines;
  for (const zone of zones) strokeRimmed(context, viewport.path(zone.rings), "#fff", 1.5);
  const onScreen = ({ label }) => viewport.toScreen(...label).every((value, axis) => value > 0 && value < [viewport.width, viewport.height][axis]);
  const labelled = zones.filter(onScreen);
  if (labelled.length > MOST_ZONE_NAMES) return;
  for (const { name, label } of labelled) writeRimmed(context, name.slice(0, 40), viewport.toScreen(...label));
}

function drawWindows(context) {
  for (const { bounds, state } of map.outlines.windows) {
    const square = new Path2D();
    square.rect(...viewport.rectangle(bounds));
    strokeRimmed(context, square, WINDOW_COLOURS[state], 1.5);
  }
}

function showScale() {
  const { metres } = map.outlines;
  const perPixel = (metres ?? 1) / viewport.scale;
  const power = 10 ** Math.floor(Math.log10(120 * perPixel));
  const length = power * [5, 2, 1].find((factor) => factor * power <= 120.01 * perPixel);
  const inMetres = length >= 1000 ? `${whole(length / 1000)} km` : `${length} m`;
  find("#scale span").textContent = metres ? inMetres : `${length.toLocaleString("en-US")} px`;
  find("#scale i").style.width = `${length / perPixel}px`;
}

function open([x, y]) {
  const { width, height } = review.scenes[map.scene];
  if (x < 0 || x >= width || y < 0 || y >= height) return;
  const size = isBlank() ? Math.max(RING / viewport.scale, 1) : null;
  if (size > LARGEST_OBJECT) return toast("Zoom in until one object fills the ring.");
  return openWindowAt(map.scene, x, y, size);
}

function listenToPointer() {
  let last = null;
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    last = event;
    aimingByKeys = false;
  });
  canvas.addEventListener("pointermove", (event) => {
    mouse = [event.offsetX, event.offsetY];
    if (isBlank()) viewport.redraw();
    if (!last) return;
    const step = [last.clientX - event.clientX, last.clientY - event.clientY];
    if (Math.hypot(...step) >= LEAST_DRAG) canvas.classList.add("dragged");
    if (!canvas.classList.contains("dragged")) return;
    viewport.pan(...step);
    last = event;
  });
  canvas.addEventListener("pointerup", (event) => {
    if (last && !event.button && !canvas.classList.contains("dragged")) open(viewport.pointer(event))?.catch(showError);
  });
  canvas.addEventListener("lostpointercapture", () => {
    last = null;
    canvas.classList.remove("dragged");
  });
}

function panByKey({ key }) {
  aimingByKeys = true;
  viewport.pan(...ARROWS[key].map((step) => 60 * step));
}

export function setUpMap() {
  listenToPointer();
  on("version changes ready view", refresh);
  on("thresholds marks teaching view", () => viewport.redraw());
  addHelp("On the map", ["Click"], "Correct the window there");
  addHelp("On the map", ["Drag, scroll"], "Move and zoom");
  addCommands("On the map", "map", [
    { keys: Object.keys(ARROWS), label: "Move", repeats: true, run: panByKey },
    { keys: ["Enter"], label: "Correct the middle window", run: () => open(viewport.centre) },
  ]);
  addCommands("On the map", "map lobby pause", [
    { name: "zoomIn", keys: ["+", "="], repeats: true, run: () => viewport.zoom(1.5) },
    { name: "zoomOut", keys: ["-"], repeats: true, run: () => viewport.zoom(1 / 1.5) },
    { name: "fit", keys: ["0"], run: () => viewport.fit() },
  ]);
}
