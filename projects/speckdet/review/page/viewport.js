// A canvas that looks at part of a scene. Bounds are [x0, y0, x1, y1], in the scene's pixels.

import { clamp } from "./dom.js";

const BACKDROP = "#0d1015";
/** In screen pixels per pixel of the scene. */
const CLOSEST = 24;

export class Viewport {
  centre = [0, 0];
  scale = 1;
  width = 0;
  height = 0;
  #limits = [0, 0, 1, 1];
  /** What to keep fitted as the canvas changes size, until the person moves the view. */
  #fitted = null;
  #frame = 0;

  /** `paint` gets the context, in CSS pixels. */
  constructor(canvas, paint) {
    this.canvas = canvas;
    this.paint = paint;
    this.context = canvas.getContext("2d", { alpha: false });
    new ResizeObserver(() => this.draw()).observe(canvas);
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
  }

  /** The view can't leave `limits`, nor zoom out beyond them. */
  show(limits, bounds = limits) {
    this.#limits = limits;
    this.#fitted = bounds;
    this.redraw();
  }

  fit() {
    this.show(this.#limits);
  }

  toScreen(x, y) {
    return [(x - this.centre[0]) * this.scale + this.width / 2, (y - this.centre[1]) * this.scale + this.height / 2];
  }

  toScene(x, y) {
    return [(x - this.width / 2) / this.scale + this.centre[0], (y - this.height / 2) / this.scale + this.centre[1]];
  }

  /** x, y, width and height on the screen. */
  rectangle([x0, y0, x1, y1]) {
    return [...this.toScreen(x0, y0), (x1 - x0) * this.scale, (y1 - y0) * this.scale];
  }

  /** Rings of the scene's points, as a path on the screen. */
  path(rings) {
    const path = new Path2D();
    for (const ring of rings) {
      ring.forEach((point, index) => path[index ? "lineTo" : "moveTo"](...this.toScreen(...point)));
      path.closePath();
    }
    return path;
  }

  get visible() {
    return [...this.toScene(0, 0), ...this.toScene(this.width, this.height)];
  }

  pointer(event) {
    return this.toScene(event.offsetX, event.offsetY);
  }

  /** `anchor`, a point of the scene, stays where it is on the screen. */
  zoom(factor, anchor = this.centre) {
    const least = this.#scaleFor(this.#limits);
    const scale = clamp(this.scale * factor, least, Math.max(CLOSEST, 4 * least));
    const shrink = this.scale / scale;
    this.scale = scale;
    this.moveTo(anchor.map((value, axis) => value + (this.centre[axis] - value) * shrink));
  }

  pan(across, down) {
    this.moveTo([this.centre[0] + across / this.scale, this.centre[1] + down / this.scale]);
  }

  moveTo(centre) {
    const freedom = Math.max(0, 1 - this.#scaleFor(this.#limits) / this.scale);
    this.centre = centre.map((value, axis) => {
      const middle = (this.#limits[axis] + this.#limits[axis + 2]) / 2;
      const reach = (this.#limits[axis + 2] - middle) * freedom;
      return clamp(value, middle - reach, middle + reach);
    });
    this.#fitted = null;
    this.redraw();
  }

  redraw() {
    this.#frame ||= requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    const { canvas, context } = this;
    if (!canvas.clientWidth || !canvas.clientHeight) return;
    this.width = canvas.clientWidth;
    this.height = canvas.clientHeight;
    const width = Math.round(this.width * devicePixelRatio);
    const height = Math.round(this.height * devicePixelRatio);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    if (this.#fitted) {
      const [x0, y0, x1, y1] = this.#fitted;
      this.centre = [(x0 + x1) / 2, (y0 + y1) / 2];
      this.scale = this.#scaleFor(this.#fitted);
    }
    context.save();
    context.scale(devicePixelRatio, devicePixelRatio);
    context.fillStyle = BACKDROP;
    context.fillRect(0, 0, this.width + 1, this.height + 1);
    this.paint(context);
    context.restore();
  }

  #scaleFor([x0, y0, x1, y1]) {
    return Math.min(this.width / (x1 - x0), this.height / (y1 - y0));
  }

  #wheel(event) {
    event.preventDefault();
    const pixels = event.deltaMode ? event.deltaY * 33 : event.deltaY;
    const isPinch = event.ctrlKey;
    this.zoom(2 ** (-clamp(pixels * (isPinch ? 4 : 1), -200, 200) / 250), this.pointer(event));
  }
}

export const grown = ([x0, y0, x1, y1], margin) => [x0 - margin, y0 - margin, x1 + margin, y1 + margin];

/** A line with a dark rim, which shows on any ground. */
export function strokeRimmed(context, path, colour, width) {
  context.lineWidth = width + 2;
  context.strokeStyle = "#000000a0";
  context.stroke(path);
  context.lineWidth = width;
  context.strokeStyle = colour;
  context.stroke(path);
}

export function crosshair(context, [x, y]) {
  const path = new Path2D(`M${x - 12} ${y}h8m8 0h8M${x} ${y - 12}v8m0 8v8`);
  strokeRimmed(context, path, "#fff", 1.5);
}
