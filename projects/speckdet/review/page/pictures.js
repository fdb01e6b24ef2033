// The pictures around windows. Those of the next windows are fetched before they are needed.

import { request } from "./api.js";

const MOST_KEPT = 6;
/** Enlarging once with a good filter is sharper than the canvas's own, and cheaper in each frame. */
const ENLARGED_SIDE = 1000;

const kept = new Map();

/** For when the windows are laid out anew. */
export const forgetPictures = () => kept.clear();

export function pictureOf(id, contrast) {
  const path = `windows/${id}/picture?contrast=${contrast}`;
  if (!kept.has(path)) {
    const picture = load(path);
    picture.catch(() => kept.delete(path));
    kept.set(path, picture);
    if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
  }
  return kept.get(path);
}

async function load(path) {
  const bitmap = await createImageBitmap((await request(path, "blob")).body);
  const factor = Math.floor(ENLARGED_SIDE / Math.max(bitmap.width, bitmap.height));
  if (factor < 2) return bitmap;
  return createImageBitmap(bitmap, { resizeWidth: factor * bitmap.width, resizeHeight: factor * bitmap.height, resizeQuality: "high" });
}
