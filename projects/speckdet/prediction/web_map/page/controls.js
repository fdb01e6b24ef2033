// Moving about the map, and the tables that lead to a place on it.
const all = (selector) => [...document.querySelectorAll(selector)];
const tip = document.getElementById("tip");
const overlay = document.querySelector("#overlay input");
const MOST_ZOOM = 24;

const zoomFor = ([left, top, right, bottom]) =>
  Math.min(MOST_ZOOM, 0.92 * Math.min(view.width / (right - left), view.height / (bottom - top)));

function fit(bounds = shown.sheet?.bounds) {
  if (!bounds || !Number.isFinite(bounds[0])) return;
  view.zoom = zoomFor(bounds);
  view.x = (bounds[0] + bounds[2] - view.width / view.zoom) / 2;
  view.y = (bounds[1] + bounds[3] - view.height / view.zoom) / 2;
  move(0, 0);
}

function move(x, y) {
  view.x -= x / view.zoom;
  view.y -= y / view.zoom;
  tip.hidden = true;
  repaint();
}

function zoomBy(factor, x = view.width / 2, y = view.height / 2) {
  if (!shown.sheet) return;
  const least = Math.min(view.zoom, zoomFor(shown.sheet.bounds) / 4);
  move(-x, -y);
  view.zoom = Math.min(MOST_ZOOM, Math.max(least, view.zoom * factor));
  move(x, y);
}

async function showSheet(sheet) {
  // The maps of all visits share one frame, so the view stays and they can be compared.
  const stays = sheet === shown.sheet || (sheet?.metres && shown.sheet?.metres && inSight(sheet.bounds));
  shown.sheet = sheet;
  stays ? repaint() : fit();
  if (sheet) sheet.unpacked ??= await unpack(sheet.objects);
  repaint();
}

function showVisit(name) {
  for (const row of all("[data-choose]")) row.ariaCurrent = row.dataset.choose === name;
  for (const block of all("[data-visit]")) block.hidden = block.dataset.visit !== name;
  const first = document.querySelector("[data-visit]:not([hidden]) [data-sheet]");
  showSheet(first && data.sheets[first.dataset.sheet]);
}

function describe(x, y) {
  const objects = shown.objects && shown.sheet?.unpacked;
  let nearest = -1, least = Infinity;
  for (let n = 0; objects && objects.sighted <= MOST_OUTLINES && n < objects.sighted; n++) {
    const i = objects.inSight[n];
    const distance = Math.hypot(screenX(objects.x[i] * data.step) - x, screenY(objects.y[i] * data.step) - y);
    const reach = Math.max(8, (Math.max(objects.length[i], objects.width[i]) * data.step * view.zoom) / 2);
    if (distance < Math.min(least, reach)) [nearest, least] = [i, distance];
  }
  tip.hidden = nearest < 0;
  if (tip.hidden) return;
  const lines = [data.classes[objects.kind[nearest]].name, `score ${(objects.score[nearest] / 100).toFixed(2)}`];
  const sides = [objects.length[nearest], objects.width[nearest]].sort((a, b) => b - a);
  if (shown.sheet.metres && sides[0])
    lines.push(`${sides.map((side) => (side * data.step * shown.sheet.metres).toFixed(1)).join(" × ")} m`);
  tip.textContent = lines.join("\n");
  tip.style.left = `${Math.max(0, Math.min(x + 14, view.width - tip.offsetWidth - 4))}px`;
  tip.style.top = `${Math.min(y + 14, view.height - tip.offsetHeight - 4)}px`;
}

const pointers = new Map();
canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
  describe(event.offsetX, event.offsetY);
};
canvas.onpointermove = ({ pointerId, offsetX: x, offsetY: y }) => {
  if (!pointers.has(pointerId)) return describe(x, y);
  const [lastX, lastY] = pointers.get(pointerId);
  const other = [...pointers].find(([id]) => id !== pointerId)?.[1];
  pointers.set(pointerId, [x, y]);
  if (!other) return move(x - lastX, y - lastY);
  zoomBy(Math.hypot(x - other[0], y - other[1]) / (Math.hypot(lastX - other[0], lastY - other[1]) || 1), ...other);
};
canvas.onpointerup = canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
canvas.onmouseleave = () => (tip.hidden = true);
canvas.ondblclick = (event) => zoomBy(2, event.offsetX, event.offsetY);
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  // A pinch on a touchpad comes as small turns of the wheel with Ctrl held.
  const pixels = event.deltaY * (event.deltaMode ? 33 : event.ctrlKey ? 4 : 1);
  zoomBy(2 ** (-Math.max(-300, Math.min(300, pixels)) / 300), event.offsetX, event.offsetY);
}, { passive: false });

const KEYS = {
  "+": () => zoomBy(2), "=": () => zoomBy(2), "-": () => zoomBy(0.5), 0: () => fit(), h: () => overlay.click(),
  ArrowLeft: () => move(100, 0), ArrowRight: () => move(-100, 0), ArrowUp: () => move(0, 100), ArrowDown: () => move(0, -100),
};
document.onkeydown = (event) => {
  const scrolls = event.key.startsWith("Arrow") && event.target.closest("aside");
  if (event.ctrlKey || event.metaKey || event.altKey || scrolls || !KEYS[event.key]) return;
  event.preventDefault();
  KEYS[event.key]();
};
document.getElementById("zoom-in").onclick = KEYS["+"];
document.getElementById("zoom-out").onclick = KEYS["-"];
document.getElementById("fit").onclick = KEYS[0];
overlay.onchange = () => {
  shown.objects = overlay.checked;
  repaint();
};

const panel = document.querySelector("aside");
panel.onchange = ({ target: { dataset, checked } }) => {
  shown.classes[dataset.class] = checked;
  for (const box of all(`[data-class="${dataset.class}"]`)) box.checked = checked;
  repaint();
};
panel.onclick = ({ target }) => {
  const row = target.closest("tr");
  const { choose, zone, input } = row?.dataset ?? {};
  if (choose !== undefined) showVisit(choose);
  if (zone !== undefined) {
    shown.zone = data.zones[zone];
    for (const each of all("[data-zone]")) each.ariaCurrent = each.dataset.zone === zone;
    fit(shown.zone?.bounds);
  }
  if (input !== undefined) {
    showSheet(data.sheets[row.closest("[data-sheet]").dataset.sheet]);
    fit(shown.sheet.inputs[input].bounds);
  }
};

function resize() {
  const { width, height } = canvas.getBoundingClientRect();
  move((width - view.width) / 2, (height - view.height) / 2);
  Object.assign(view, { width: Math.max(1, width), height: Math.max(1, height) });
  Object.assign(canvas, { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) });
  paint();
}
resize();
new ResizeObserver(resize).observe(canvas);
showVisit(document.querySelector("[data-visit]").dataset.visit);
