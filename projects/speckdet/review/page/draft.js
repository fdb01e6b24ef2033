// One window's objects as the person corrects them, until Enter stores them.
//
// An object is { row, class }, with `added` if the person made it and `removed` if they struck it out.

import { counts, frameOf } from "./shapes.js";
import { remembered } from "./state.js";

const keyOf = ({ scene, bounds }) => `draft ${scene} ${bounds}`;

export class Draft {
  #undone = [];
  #earlier = [];
  #wasTakenBack = false;

  /** `window` is from `describe_window` in server/messages.py. */
  constructor(window, onChange) {
    this.window = window;
    this.onChange = onChange;
    const kept = remembered.get(keyOf(window));
    this.objects = window.objects;
    if (kept?.revision === window.revision) {
      this.objects = kept.objects;
      this.#wasTakenBack = kept.wasTakenBack;
      if (!kept.wasTakenBack) this.#earlier.push(window.objects);
    }
  }

  /** A window that was taken back comes up as the person left it, and undoing goes no further in it. */
  static keep(window, objects, wasTakenBack = true) {
    remembered.set(keyOf(window), { revision: window.revision, objects, wasTakenBack });
  }

  get edited() {
    return this.objects !== this.window.objects;
  }

  /** Those that are not removed, and are centred in the window. */
  get counted() {
    return this.objects.filter((object) => !object.removed && counts(this.window, frameOf(object.row)));
  }

  add(object) {
    this.#change([...this.objects, { ...object, added: true }]);
  }

  update(index, changes) {
    this.#change(this.objects.with(index, { ...this.objects[index], ...changes }));
  }

  /** A proposal leaves a trace, by which it can be brought back. */
  remove(indices) {
    const struck = this.objects.map((object, index) => (indices.includes(index) ? { ...object, removed: true } : object));
    this.#change(struck.filter(({ added, removed }) => !(added && removed)));
  }

  /** False if there was nothing to undo. */
  undo() {
    return this.#move(this.#earlier, this.#undone);
  }

  redo() {
    return this.#move(this.#undone, this.#earlier);
  }

  forget() {
    remembered.set(keyOf(this.window), null);
  }

  #change(objects) {
    this.#undone = [];
    this.#move([objects], this.#earlier);
  }

  #move(from, to) {
    if (!from.length) return false;
    to.push(this.objects);
    this.objects = from.pop();
    if (this.edited) Draft.keep(this.window, this.objects, this.#wasTakenBack);
    else this.forget();
    this.onChange();
    return true;
  }
}
