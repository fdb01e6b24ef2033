// A scene's imagery on the map. At level L, a tile's pixel covers 2**L of the scene's a side.

import { request } from "./api.js";
import { clamp } from "./dom.js";
import { showError } from "./notices.js";

/** As in server/pictures.py. */
const SIDE = 512;
const MOST_KEPT = 160;
/** A browser opens six connections to a server. The rest stay free for saving. */
const MOST_LOADING = 3;
const RETRY_MILLISECONDS = 10_000;

export class Tiles {
  /** By address, with the one that was drawn longest ago first. */
  #kept = new Map();
  #loading = new Set();
  #failedAt = new Map();

  constructor(number, scene, onLoad) {
    this.number = number;
    this.scene = scene;
    this.onLoad = onLoad;
    this.topLevel = Math.max(0, Math.ceil(Math.log2(Math.max(scene.width, scene.height) / SIDE)));
  }

  /** Draws what it has and asks for the rest. Returns how many tiles it drew, and how many it lacks. */
  draw(context, viewport) {
    const level = clamp(Math.floor(0.3 - Math.log2(viewport.scale * devicePixelRatio)), 0, this.topLevel);
    const span = SIDE * 2 ** level;
    const [x0, y0, x1, y1] = viewport.visible;
    const tally = { drawn: 0, lacking: 0 };
    for (let row = Math.max(0, Math.floor(y0 / span)); row * span < Math.min(y1, this.scene.height); row++) {
      for (let column = Math.max(0, Math.floor(x0 / span)); column * span < Math.min(x1, this.scene.width); column++) {
        const address = `${level}/${column}/${row}`;
        if (!this.#kept.get(address)?.finished) {
          tally.lacking++;
          this.#load(address);
        }
        if (this.#drawBest(context, viewport, level, column * span, row * span)) tally.drawn++;
      }
    }
    return tally;
  }

  /** The tile itself, or else its part of a coarser one. */
  #drawBest(context, viewport, level, x, y) {
    const width = Math.min(SIDE * 2 ** level, this.scene.width - x);
    const height = Math.min(SIDE * 2 ** level, this.scene.height - y);
    for (let coarser = level; coarser <= this.topLevel; coarser++) {
      const step = 2 ** coarser;
      const span = SIDE * step;
      const address = `${coarser}/${Math.floor(x / span)}/${Math.floor(y / span)}`;
      const tile = this.#kept.get(address);
      if (!tile) continue;
      this.#keep(address, tile);
      // On whole pixels of the screen, or seams would show.
      const snap = (value) => Math.round(value * devicePixelRatio) / devicePixelRatio;
      const [left, top] = viewport.toScreen(x, y).map(snap);
      const [right, bottom] = viewport.toScreen(x + width, y + height).map(snap);
      const part = [x % span, y % span, width, height].map((value) => value / step);
      context.drawImage(tile.bitmap, ...part, left, top, right - left, bottom - top);
      return true;
    }
    return false;
  }

  #keep(address, tile) {
    this.#kept.delete(address);
    this.#kept.set(address, tile);
    if (this.#kept.size > MOST_KEPT) this.#kept.delete(this.#kept.keys().next().value);
  }

  async #load(address) {
    const failedLately = Date.now() - this.#failedAt.get(address) < RETRY_MILLISECONDS;
    if (failedLately || this.#loading.has(address) || this.#loading.size >= MOST_LOADING) return;
    this.#loading.add(address);
    try {
      const { body, headers } = await request(`scenes/${this.number}/tiles/${address}`, "blob");
      this.#keep(address, { bitmap: await createImageBitmap(body), finished: headers.get("Tile-Finished") === "yes" });
    } catch (error) {
      this.#failedAt.set(address, Date.now());
      showError(error);
    }
    this.#loading.delete(address);
    this.onLoad();
  }
}
