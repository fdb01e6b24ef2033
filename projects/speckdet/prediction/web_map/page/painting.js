// Draws a sheet. `view` has the point of the map at the canvas's top left, and its `zoom` in CSS px per unit.
const data = JSON.parse(document.getElementById("data").textContent);
const canvas = document.getElementById("map");
const context = canvas.getContext("2d");
const view = { x: 0, y: 0, zoom: 1, width: 1, height: 1 };
const shown = { sheet: null, zone: null, objects: true, classes: data.classes.map(() => true) };
// With more objects than this in sight, they are dots, which are far quicker than outlines.
const MOST_OUTLINES = 4000;
const MOST_DECODED_PIXELS = 80e6;

const bytes = (text) => {
  const binary = atob(text);
  const array = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) array[i] = binary.charCodeAt(i);
  return array;
};
const screenX = (x) => (x - view.x) * view.zoom;
const screenY = (y) => (y - view.y) * view.zoom;
const inSight = ([left, top, right, bottom]) =>
  screenX(right) > 0 && screenY(bottom) > 0 && screenX(left) < view.width && screenY(top) < view.height;

function boundsOf(coordinates) {
  const bounds = [Infinity, Infinity, -Infinity, -Infinity];
  coordinates.forEach((value, i) => {
    bounds[i % 2] = Math.min(bounds[i % 2], value);
    bounds[2 + (i % 2)] = Math.max(bounds[2 + (i % 2)], value);
  });
  return bounds;
}

for (const zone of data.zones) zone.bounds = boundsOf(zone.rings.flat());
for (const sheet of data.sheets) {
  sheet.bounds = boundsOf(sheet.inputs.flatMap((input) => input.bounds));
  sheet.tiles.sort((a, b) => b.pixel - a.pixel);
  for (const tile of sheet.tiles) {
    const [a, b, c, d, x, y] = tile.matrix;
    tile.bounds = boundsOf([x, y, x + a, y + b, x + c, y + d, x + a + c, y + b + d]);
  }
}

// The reverse of `packed_objects` in sheets.py.
async function unpack(text) {
  const stream = new Blob([bytes(text)]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const numbers = new Int32Array(planes.length / 4);
  for (let byte = 0; byte < 4; byte++)
    for (let i = 0; i < numbers.length; i++) numbers[i] |= planes[byte * numbers.length + i] << (8 * byte);
  const count = numbers.length / 7;
  const [x, y, length, width, angle, kind, score] = [0, 1, 2, 3, 4, 5, 6].map((column) =>
    numbers.subarray(column * count, (column + 1) * count));
  for (let i = 1; i < count; i++) {
    x[i] += x[i - 1];
    y[i] += y[i - 1];
  }
  return { count, x, y, length, width, angle, kind, score, inSight: new Uint32Array(count), sighted: 0 };
}

let frame = 0;
function repaint() {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    paint();
  });
}

// Tiles by when they were last drawn. The oldest are given up, and decoded again when needed.
const decoded = new Set();
let decodedPixels = 0;
let decoding = 0;

async function decode(tile) {
  tile.loading = true;
  decoding++;
  tile.bitmap = await createImageBitmap(new Blob([bytes(tile.webp)], { type: "image/webp" }));
  tile.loading = false;
  decoding--;
  decoded.add(tile);
  decodedPixels += tile.bitmap.width * tile.bitmap.height;
  for (const old of decoded) {
    if (decodedPixels < MOST_DECODED_PIXELS) break;
    decodedPixels -= old.bitmap.width * old.bitmap.height;
    old.bitmap.close();
    old.bitmap = null;
    decoded.delete(old);
  }
  repaint();
}

function paintImagery(sheet, ratio) {
  const scale = view.zoom * ratio;
  for (const tile of sheet.tiles) {
    if (!(tile.top || tile.pixel * view.zoom > 0.5) || !inSight(tile.bounds)) continue;
    if (!tile.bitmap) {
      if (!tile.loading && decoding < 64) decode(tile);
      continue;
    }
    decoded.delete(tile);
    decoded.add(tile);
    const [a, b, c, d, x, y] = tile.matrix;
    context.setTransform(a * scale, b * scale, c * scale, d * scale, screenX(x) * ratio, screenY(y) * ratio);
    context.drawImage(tile.bitmap, 0, 0, 1, 1);
  }
}

function findInSight(objects) {
  const { count, x, y, length, width, kind, inSight } = objects;
  const left = view.x / data.step, right = left + view.width / view.zoom / data.step;
  const top = view.y / data.step, bottom = top + view.height / view.zoom / data.step;
  let sighted = 0;
  for (let i = 0; i < count; i++) {
    const reach = length[i] + width[i];
    if (y[i] + reach > top && y[i] - reach < bottom && x[i] + reach > left && x[i] - reach < right && shown.classes[kind[i]])
      inSight[sighted++] = i;
  }
  objects.sighted = sighted;
}

const dots = document.createElement("canvas").getContext("2d");
let dotPixels = null;

function paintDots({ x, y, kind, inSight, sighted }) {
  const width = Math.ceil(view.width), height = Math.ceil(view.height);
  if (dotPixels?.width !== width || dotPixels?.height !== height) {
    dotPixels = new ImageData(width, height);
    Object.assign(dots.canvas, { width, height });
  }
  const pixels = new Uint32Array(dotPixels.data.buffer).fill(0);
  const colours = new Uint32Array(new Uint8Array(data.classes.flatMap(({ colour }) => [...colour, 255])).buffer);
  const side = sighted > 30000 ? 1 : 2;
  for (let n = 0; n < sighted; n++) {
    const i = inSight[n];
    const column = Math.round(screenX(x[i] * data.step) - side / 2), row = Math.round(screenY(y[i] * data.step) - side / 2);
    if (column < 0 || row < 0 || column + side > width || row + side > height) continue;
    for (let down = 0; down < side; down++)
      for (let across = 0; across < side; across++) pixels[(row + down) * width + column + across] = colours[kind[i]];
  }
  dots.putImageData(dotPixels, 0, 0);
  context.drawImage(dots.canvas, 0, 0);
}

function paintOutlines({ x, y, length, width, angle, kind, inSight, sighted }) {
  const scale = view.zoom * data.step;
  const radius = Math.min(7, Math.max(1.5, 2.5 * view.zoom));
  for (let n = 0; n < sighted; n++) {
    const i = inSight[n];
    const cx = screenX(x[i] * data.step), cy = screenY(y[i] * data.step);
    context.fillStyle = context.strokeStyle = data.classes[kind[i]].css;
    if (length[i] ? Math.max(length[i], width[i]) * scale < 4 : radius < 2) {
      context.fillRect(cx - 1.5, cy - 1.5, 3, 3);
      continue;
    }
    context.beginPath();
    if (length[i]) {
      // Just outside the object, so that the line hides none of it.
      const along = (length[i] * scale) / 2 + 1, across = (width[i] * scale) / 2 + 1;
      const cos = Math.cos((angle[i] * Math.PI) / 180), sin = Math.sin((angle[i] * Math.PI) / 180);
      for (const [u, v] of [[along, across], [along, -across], [-along, -across], [-along, across]])
        context.lineTo(cx + u * cos - v * sin, cy + u * sin + v * cos);
      context.closePath();
    } else context.arc(cx, cy, radius, 0, 2 * Math.PI);
    context.lineWidth = sighted > 600 ? 1 : 1.5;
    context.stroke();
  }
}

function caption(text, x, y, room, align) {
  const letters = Math.floor(room / 7);
  if (letters < 5) return;
  const cut = text.length > letters ? `${text.slice(0, letters - 1)}…` : text;
  Object.assign(context, { textAlign: align, lineWidth: 3, strokeStyle: "#000c", fillStyle: "#fff" });
  context.strokeText(cut, x, y);
  context.fillText(cut, x, y);
}

function paintZones() {
  const zones = data.zones.filter((zone) => inSight(zone.bounds));
  for (const zone of zones) {
    context.beginPath();
    for (const ring of zone.rings) {
      context.moveTo(screenX(ring[0]), screenY(ring[1]));
      for (let i = 2; i < ring.length; i += 2) context.lineTo(screenX(ring[i]), screenY(ring[i + 1]));
    }
    context.strokeStyle = zone === shown.zone ? "#5cb8ff" : "#fffd";
    context.lineWidth = zone === shown.zone ? 4 : zones.length > 200 ? 1 : 1.5;
    context.stroke();
  }
  for (const { name, bounds: [left, top, right, bottom] } of zones)
    caption(name, screenX((left + right) / 2), screenY((top + bottom) / 2), (right - left) * view.zoom - 8, "center");
}

function paintInputs(sheet) {
  for (const { name, count, bounds } of sheet.inputs.filter((input) => inSight(input.bounds))) {
    const [left, , right, bottom] = bounds;
    const width = (right - left) * view.zoom;
    if (!sheet.metres && width > 150) caption(`${count} in ${name}`, screenX(left), screenY(bottom) + 14, width, "left");
    // Sites that lie far apart would be too small to find.
    if (sheet.metres && width < 4) {
      Object.assign(context, { lineWidth: 1, strokeStyle: "#fffd" });
      context.strokeRect(screenX(left) - 4, screenY(bottom) - 4, 8, 8);
    }
  }
}

function paintScale(metres) {
  const bar = document.getElementById("scale");
  bar.hidden = !metres;
  if (!metres) return;
  const most = (120 * metres) / view.zoom;
  const power = 10 ** Math.floor(Math.log10(most));
  const length = +([5, 2, 1].find((step) => step * power <= most) * power).toPrecision(1);
  bar.firstChild.textContent = length < 1000 ? `${length} m` : `${length / 1000} km`;
  bar.lastChild.style.width = `${(length / metres) * view.zoom}px`;
}

for (const each of data.classes) each.css = `rgb(${each.colour.join(" ")})`;

function paint() {
  const sheet = shown.sheet, ratio = canvas.width / view.width;
  context.reset();
  if (!sheet) return;
  paintImagery(sheet, ratio);
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  Object.assign(context, { font: "600 12px system-ui, sans-serif", lineJoin: "round" });
  if (sheet.unpacked && shown.objects) {
    findInSight(sheet.unpacked);
    (sheet.unpacked.sighted > MOST_OUTLINES ? paintDots : paintOutlines)(sheet.unpacked);
  }
  if (sheet.metres) paintZones();
  paintInputs(sheet);
  paintScale(sheet.metres);
  canvas.dataset.objects = sheet.unpacked && shown.objects ? sheet.unpacked.sighted : 0;
  canvas.ariaBusy = !sheet.unpacked || decoding > 0;
}
