"use strict";
const { cards, classes, thresholds, shape } = JSON.parse(document.getElementById("data").textContent);
const [gallery, controls, filter, slider, perClass, shown] =
  ["gallery", "controls", "class", "score", "per-class", "shown"].map((id) => document.getElementById(id));
const style = getComputedStyle(document.documentElement);
const MAX_CROPS = 12;

function element(tag, parent, text = "") {
  const node = parent.appendChild(document.createElement(tag));
  node.textContent = text;
  return node;
}

// Every shape to draw under the present settings. Rows are x0, y0, x1, y1, class, score, hit, and
// for an oriented box the x and y of each corner.
function marks(card) {
  const isShown = (row) => filter.value === "" || row[4] === Number(filter.value);
  const passes = (row) => row[5] >= (perClass.checked ? thresholds[row[4]] : Number(slider.value));
  const found = card.found.filter((row) => isShown(row) && passes(row));
  return {
    hit: found.filter((row) => row[6]),
    alarm: found.filter((row) => !row[6]),
    miss: card.objects.filter((row) => isShown(row) && !passes(row)),
  };
}

// Draws the part of the card's image from (x, y), `zoom` times enlarged.
function draw(canvas, card, x, y, zoom) {
  const pen = canvas.getContext("2d");
  pen.imageSmoothingEnabled = false;
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.drawImage(card.picture, -x * zoom, -y * zoom, card.picture.width * zoom, card.picture.height * zoom);
  pen.lineWidth = 2;
  for (const [kind, rows] of Object.entries(card.marks)) {
    pen.strokeStyle = style.getPropertyValue(`--${kind}`);
    for (const [x0, y0, x1, y1, , , , ...corners] of rows) {
      const [left, top] = [(x0 - x) * zoom, (y0 - y) * zoom];
      pen.beginPath();
      if (shape === "point") pen.arc(left, top, 6, 0, 2 * Math.PI);
      if (shape === "box") pen.rect(left - 1, top - 1, (x1 - x0) * zoom + 2, (y1 - y0) * zoom + 2);
      for (let i = 0; i < corners.length; i += 2) pen.lineTo((corners[i] - x) * zoom, (corners[i + 1] - y) * zoom);
      pen.closePath();
      pen.stroke();
    }
  }
}

function addCrop(parent, card, [x0, y0, x1, y1], caption) {
  const figure = element("figure", parent);
  const canvas = element("canvas", figure);
  const side = Math.max(shape === "point" ? 48 : 24, 2.2 * Math.max(x1 - x0, y1 - y0));
  canvas.width = canvas.height = 144;
  draw(canvas, card, (x0 + x1 - side) / 2, (y0 + y1 - side) / 2, canvas.width / side);
  element("figcaption", figure, caption);
}

function addCard(card) {
  const { hit, alarm, miss } = card.marks;
  const figure = element("figure", gallery);
  figure.className = "card";
  const caption = element("figcaption", figure);
  element("b", caption, card.name);
  element("small", caption, `hits ${hit.length} · false alarms ${alarm.length} · misses ${miss.length}`);

  const canvas = element("canvas", figure);
  const zoom = Math.max(1, Math.round(800 / Math.max(card.picture.width, card.picture.height)));
  [canvas.width, canvas.height] = [card.picture.width * zoom, card.picture.height * zoom];
  draw(canvas, card, 0, 0, zoom);

  const crops = element("div", figure);
  crops.className = "crops";
  const alarms = alarm.slice(0, Math.max(MAX_CROPS / 2, MAX_CROPS - miss.length));
  for (const row of alarms) addCrop(crops, card, row, `false ${classes[row[4]]} ${row[5].toFixed(2)}`);
  for (const row of miss.slice(0, MAX_CROPS - alarms.length)) addCrop(crops, card, row, `missed ${classes[row[4]]}`);
}

function render() {
  shown.value = perClass.checked ? "–" : Number(slider.value).toFixed(2);
  for (const card of cards) card.marks = marks(card);
  const mistakes = (card) => card.marks.alarm.length + card.marks.miss.length;
  gallery.replaceChildren();
  cards
    .filter((card) => filter.value === "" || mistakes(card) + card.marks.hit.length)
    .sort((a, b) => mistakes(b) - mistakes(a))
    .forEach(addCard);
  if (!gallery.children.length) element("p", gallery, "None of these images has this class.");
}

const loaded = cards.map((card) => new Promise((resolve) => {
  card.picture = Object.assign(new Image(), { onload: resolve, src: card.image });
}));
Promise.all(loaded).then(() => {
  controls.addEventListener("input", (event) => {
    if (event.target === slider) perClass.checked = false;
    render();
  });
  render();
});
