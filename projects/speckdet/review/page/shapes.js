// The geometry of one object. A row is as the server has it: a point's [x, y], a box's
// [x0, y0, x1, y1], or an oriented box's [x, y, length, width, degrees counter-clockwise].
// A frame is the same for all three: { x, y, length, width, angle }.

const RADIANS = Math.PI / 180;
const LEAST_SIDE = 1;

export function frameOf(row) {
  const [a, b, c, d, angle] = row;
  if (row.length === 2) return { x: a, y: b, length: 0, width: 0, angle: 0 };
  if (row.length === 4) return { x: (a + c) / 2, y: (b + d) / 2, length: c - a, width: d - b, angle: 0 };
  return { x: a, y: b, length: c, width: d, angle };
}

export function rowOf(shape, frame) {
  const { x, y, angle } = frame;
  const length = Math.max(LEAST_SIDE, frame.length);
  const width = Math.max(LEAST_SIDE, frame.width);
  if (shape === "point") return [x, y];
  if (shape === "box") return [x - length / 2, y - width / 2, x + length / 2, y + width / 2];
  return [x, y, length, width, angle];
}

/** From along and across the frame, to the scene. */
export function fromFrame({ x, y, angle }, along, across) {
  const cos = Math.cos(angle * RADIANS);
  const sin = Math.sin(angle * RADIANS);
  return [x + along * cos + across * sin, y - along * sin + across * cos];
}

export function toFrame({ x, y, angle }, point) {
  return fromFrame({ x: 0, y: 0, angle: -angle }, point[0] - x, point[1] - y);
}

/** A grip is a corner, a side or the middle: [along, across], each -1, 0 or 1. */
export const gripPlace = (frame, [along, across]) => fromFrame(frame, (along * frame.length) / 2, (across * frame.width) / 2);

export const CORNERS = [[-1, -1], [1, -1], [1, 1], [-1, 1]];
export const corners = (frame) => CORNERS.map((grip) => gripPlace(frame, grip));

/** The grip at a point, or null if that is further than `reach` from the shape. */
export function gripAt(frame, point, reach) {
  const offsets = toFrame(frame, point);
  const halves = [frame.length / 2, frame.width / 2];
  if (offsets.some((offset, axis) => Math.abs(offset) > halves[axis] + reach)) return null;
  const onSide = (offset, half) => half > 0 && Math.abs(offset) > half - Math.min(reach, half / 3);
  return offsets.map((offset, axis) => (onSide(offset, halves[axis]) ? Math.sign(offset) : 0));
}

/** The frame after a grip was dragged by `step`. An oriented box turns by its ends. */
export function dragged(shape, frame, grip, step) {
  if (!grip[0] && !grip[1]) return { ...frame, x: frame.x + step[0], y: frame.y + step[1] };
  const place = gripPlace(frame, grip).map((value, axis) => value + step[axis]);
  const opposite = gripPlace(frame, [-grip[0], -grip[1]]);
  if (shape === "oriented" && !grip[1]) return along(opposite, place, frame.width);
  const [forward, sideways] = toFrame(frame, [frame.x + step[0], frame.y + step[1]]);
  const [x, y] = fromFrame(frame, (Math.abs(grip[0]) * forward) / 2, (Math.abs(grip[1]) * sideways) / 2);
  return { x, y, length: Math.abs(frame.length + grip[0] * forward), width: Math.abs(frame.width + grip[1] * sideways), angle: frame.angle };
}

/** A new shape: a box from corner to corner, an oriented one from end to end, or a point at `to`. */
export function drawn(shape, from, to, model) {
  if (shape === "point") return frameOf(to);
  if (shape === "oriented") return along(from, to, model.width);
  return frameOf([Math.min(from[0], to[0]), Math.min(from[1], to[1]), Math.max(from[0], to[0]), Math.max(from[1], to[1])]);
}

function along([x0, y0], [x1, y1], width) {
  const angle = Math.atan2(y0 - y1, x1 - x0) / RADIANS;
  return { x: (x0 + x1) / 2, y: (y0 + y1) / 2, length: Math.hypot(x1 - x0, y1 - y0), width, angle };
}

/** Whether a window counts what is centred at this point. */
export function counts({ bounds: [x0, y0, x1, y1], area }, { x, y }) {
  return x0 <= x && x < x1 && y0 <= y && y < y1 && (!area || inRings(area, x, y));
}

/** A ray from inside crosses the rings an odd number of times. */
function inRings(rings, x, y) {
  let crossings = 0;
  for (const ring of rings) {
    for (let index = 1; index < ring.length; index++) {
      const [ax, ay] = ring[index - 1];
      const [bx, by] = ring[index];
      if (ay > y !== by > y && x < ax + ((y - ay) / (by - ay)) * (bx - ax)) crossings++;
    }
  }
  return crossings % 2 === 1;
}
