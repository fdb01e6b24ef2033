// A scene's objects on the map: outlines, or specks where there are too many for that.

import { clamp, rgb } from "./dom.js";
import { corners, frameOf } from "./shapes.js";
import { review } from "./state.js";
import { grown, strokeRimmed } from "./viewport.js";

const ROW_LENGTHS = { point: 2, box: 4, oriented: 5 };
/** More paths than this would make a frame slow. */
const MOST_PATHS = 1500;
/** In screen pixels. */
const SPECK = 2;
const LEAST_SIDE = 4;

const specks = document.createElement("canvas");

export class Marks {
  #image = null;

  /** `buffer` is from `pack_objects` in server/messages.py. */
  constructor(buffer) {
    this.values = new Float32Array(buffer);
    this.rowLength = ROW_LENGTHS[review.shape];
    this.stride = this.rowLength + 2;
    const count = this.values.length / this.stride;
    const column = (value) => new Float32Array(count).map((_, index) => value(index * this.stride));
    const centre = (at) => (review.shape === "box" ? (this.values[at] + this.values[at + 2]) / 2 : this.values[at]);
    this.x = column(centre);
    this.y = column((at) => centre(at + 1));
    this.scores = column((at) => this.values[at + this.rowLength]);
    this.classes = new Uint16Array(column((at) => this.values[at + this.rowLength + 1]));
    this.found = new Uint32Array(count);
  }

  /** Of each class, how many reach its threshold. */
  counts() {
    const counts = review.classes.map(() => 0);
    for (const index of this.#within([-Infinity, -Infinity, Infinity, Infinity])) counts[this.classes[index]]++;
    return counts;
  }

  draw(context, viewport) {
    const indices = this.#within(grown(viewport.visible, 64));
    if (indices.length > MOST_PATHS) this.#drawSpecks(context, viewport, indices);
    else this.#drawPaths(context, viewport, indices);
  }

  #within([x0, y0, x1, y1]) {
    const { x, y, scores, classes, found } = this;
    const thresholds = Float32Array.from(review.thresholds);
    let count = 0;
    for (let index = 0; index < x.length; index++) {
      const inside = x[index] >= x0 && x[index] < x1 && y[index] >= y0 && y[index] < y1;
      if (inside && scores[index] >= thresholds[classes[index]]) found[count++] = index;
    }
    return found.subarray(0, count);
  }

  #drawPaths(context, viewport, indices) {
    const colours = review.classes.map(({ colour }) => rgb(colour));
    const least = LEAST_SIDE / viewport.scale;
    for (const index of indices) {
      const frame = frameOf(this.values.subarray(index * this.stride, index * this.stride + this.rowLength));
      const colour = colours[this.classes[index]];
      if (review.shape === "point") {
        const ring = new Path2D();
        ring.arc(...viewport.toScreen(frame.x, frame.y), clamp(2 * viewport.scale, 2, 6), 0, 2 * Math.PI);
        strokeRimmed(context, ring, colour, 1.5);
      } else {
        const seen = { ...frame, length: Math.max(frame.length, least), width: Math.max(frame.width, least) };
        context.strokeStyle = colour;
        context.lineWidth = seen.length * viewport.scale > 30 ? 2 : 1;
        context.stroke(viewport.path([corners(seen)]));
      }
    }
  }

  /** Written straight into an image. Its cells are fixed to the scene, so they don't flicker in a pan. */
  #drawSpecks(context, viewport, indices) {
    const cell = indices.length > 10 * MOST_PATHS ? SPECK : 1.5 * SPECK;
    const width = Math.ceil(viewport.width / cell) + 1;
    const height = Math.ceil(viewport.height / cell) + 1;
    if (this.#image?.width !== width || this.#image.height !== height) this.#image = new ImageData(width, height);
    if (specks.width !== width || specks.height !== height) Object.assign(specks, { width, height });
    const pixels = this.#image.data.fill(0);
    const density = viewport.scale / cell;
    const [left, top] = viewport.visible.map((edge) => Math.floor(edge * density));
    // Fainter where they would hide the scene, so that a crowd is what shows.
    const opacity = clamp((40 * width * height) / indices.length, 8, 255);
    const colours = review.classes.map(({ colour }) => colour);
    for (let place = 0; place < indices.length; place++) {
      const index = indices[place];
      const column = Math.floor(this.x[index] * density) - left;
      const row = Math.floor(this.y[index] * density) - top;
      if (column < 0 || column >= width || row < 0 || row >= height) continue;
      const at = 4 * (row * width + column);
      const colour = colours[this.classes[index]];
      pixels[at] = colour[0];
      pixels[at + 1] = colour[1];
      pixels[at + 2] = colour[2];
      pixels[at + 3] += opacity;
    }
    specks.getContext("2d").putImageData(this.#image, 0, 0);
    context.imageSmoothingEnabled = false;
    context.drawImage(specks, ...viewport.toScreen(left / density, top / density), width * cell, height * cell);
  }
}
