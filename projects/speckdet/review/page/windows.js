// From one window to the next: opening, storing, skipping and taking back.

import { Gone, Stale, get, post } from "./api.js";
import { addCommands } from "./commands.js";
import { find } from "./dom.js";
import { Draft } from "./draft.js";
import { edit, editor, mayEdit } from "./editor.js";
import { report, showError, toast } from "./notices.js";
import { forgetPictures, pictureOf } from "./pictures.js";
import { emit, remembered, review, synchronize } from "./state.js";
import { lessons, stage } from "./stage.js";
import { inView, page, showView } from "./views.js";

export const counting = { visit: remembered.get("visit") ?? 0, finished: false };
/** What this tab stored, last at the end: each window's id and revision, the view it was in, and the changes to one that was skipped. */
let stored = remembered.get("stored") ?? [];
let contrast = false;

/** Counting needs the candidates of the latest model, on all the ground. */
export const canCount = () => review.ready && Boolean(review.model) && !review.teaching.unmapped && review.trainer.goal !== "finish";

/** One step at a time. A key that is pressed meanwhile would act on a window that nobody has seen. */
function exclusive(step) {
  return async (...parameters) => {
    if (editor.locked) return;
    editor.locked = true;
    try {
      await step(...parameters);
    } finally {
      editor.locked = false;
    }
  };
}

/** The next window is there before a double click has ended, and must not be saved unseen. */
const ignoringSecondClick = (step) => (event) => event.detail > 1 || step();

async function show(window, view) {
  const bitmap = await pictureOf(window.id, contrast);
  remembered.set("picked", view === "pick" ? { scene: window.scene, bounds: window.bounds } : null);
  showView(view);
  edit(window, bitmap);
  emit("window");
}

function leave(view) {
  remembered.set("picked", null);
  showView(view);
  report({ edited: false, unsaved: "" });
  emit("window");
}

const BETWEEN_WINDOWS = { pick: "map", teach: "lobby", count: "pause" };

/** `purpose` is "teach" or "count", which are also the views. */
async function showNext(purpose) {
  const { window, upcoming } = await post("next", { purpose, visit: counting.visit });
  if (purpose === "count") counting.finished = !window;
  else lessons.exhausted = !window;
  if (window) await show(window, purpose);
  else leave(BETWEEN_WINDOWS[purpose]);
  for (const id of upcoming) pictureOf(id, contrast);
}

/** The first window fixes the thresholds, so it waits until the person starts. */
async function enterCount() {
  await synchronize();
  if (review.ready && review.frozen) await showNext("count");
  else leave("pause");
}

export const openTeach = exclusive(async () => {
  await synchronize();
  lessons.exhausted = false;
  if (stage() === "lessons") await showNext("teach");
  else leave("lobby");
});

export const openMap = exclusive(() => {
  toast("");
  leave("map");
});
export const openCount = exclusive(enterCount);

export const openVisit = exclusive(async (visit) => {
  counting.visit = visit;
  remembered.set("visit", visit);
  await enterCount();
  emit("visit");
});

/** The `size` of an object, in the scene's pixels, lays out the windows of a review that is still blank. */
export const openWindowAt = exclusive(async (scene, x, y, size) => {
  if (!review.ready) return toast(`Windows can be corrected once ${review.model ? "detection has finished" : "the imagery has been read"}.`);
  toast("");
  if (size) {
    await post("describe", { size, scene });
    forgetPictures();
  }
  await show(await get(`scenes/${scene}/window`, { x, y }), "pick");
});

const start = exclusive(async () => {
  if (!canCount() || counting.finished) return;
  await showNext("count");
  synchronize().catch(showError);
});

/** Returns the server's reply, or nothing if it did not store the change. Stale is left to the caller. */
async function save(path, message, failure) {
  report({ saving: true });
  try {
    const reply = await post(path, message);
    report({ unsaved: "" });
    return reply;
  } catch (error) {
    if (error instanceof Stale || error instanceof Gone) throw error;
    report({ unsaved: `${failure} ${error.message}` });
  } finally {
    report({ saving: false });
  }
}

function setStored(list) {
  stored = list;
  remembered.set("stored", list);
}

async function finish(action, message) {
  const { draft } = editor;
  const { id, revision } = draft.window;
  const { view } = page;
  const unsaved = action === "skip" && draft.edited ? draft.objects : null;
  try {
    const failure = "This window is not saved.";
    const reply = await save(`windows/${id}/${action}`, { revision, ...message }, failure);
    if (!reply) return;
    setStored([...stored, { id, revision: reply.revision, view, unsaved }]);
    toast("");
  } catch (error) {
    if (!(error instanceof Stale)) throw error;
    toast("This window was changed in another tab meanwhile. That version is kept, and this one is not.");
  }
  draft.forget();
  try {
    if (view === "pick") leave("map");
    else await showNext(view);
  } catch (error) {
    leave(BETWEEN_WINDOWS[view]); // The window that is stored must not pass for the next one.
    throw error;
  }
  synchronize().catch(showError);
}

const take = exclusive(() => {
  // The server leaves out those of other windows. On the very border, its word counts.
  const objects = editor.draft.objects.filter(({ removed }) => !removed);
  return finish("submit", { geometry: objects.map(({ row }) => row), names: objects.map((object) => review.classes[object.class].name) });
});

const skip = exclusive(() => finish("skip"));

/** Takes back the last window that this tab stored, and shows it as the person left it. */
const goBack = exclusive(async () => {
  const last = stored.at(-1);
  if (!last) return toast("There is nothing to undo. To change an earlier window, click it on the map.");
  let reply;
  try {
    reply = await save(`windows/${last.id}/undo`, { revision: last.revision }, "The last window could not be taken back:");
  } catch (error) {
    if (!(error instanceof Stale)) throw error;
    return toast("Another tab has saved a window since. To change an earlier one, click it on the map.");
  }
  if (!reply) return;
  const { window, undone } = reply;
  setStored(stored.slice(0, -1).map((entry) => (entry.id === window.id ? { ...entry, revision: window.revision } : entry)));
  if (undone ?? last.unsaved) Draft.keep(window, undone ?? last.unsaved);
  counting.finished = false;
  lessons.exhausted = false;
  await show(window, last.view === "teach" && stage() !== "lessons" ? "pick" : last.view);
  toast("The last window is taken back. Enter saves it as you see it.");
  synchronize().catch(showError);
});

function undo({ shiftKey }) {
  if (inView("map lobby pause")) return goBack();
  if (!mayEdit()) return;
  if (shiftKey) return editor.draft.redo();
  if (!editor.draft.undo() && inView("teach count")) return goBack();
}

const toggleContrast = exclusive(async () => {
  editor.bitmap = await pictureOf(editor.draft.window.id, !contrast);
  contrast = !contrast;
  find("[data-command=contrast]").setAttribute("aria-pressed", contrast);
  editor.viewport.redraw();
});

export function setUpWindows() {
  const heading = "In a window";
  addCommands(heading, "pick teach count", [{ name: "take", keys: ["Enter"], label: "Save it, and go on", run: ignoringSecondClick(take) }]);
  addCommands(heading, "teach count", [{ name: "skip", keys: ["s"], label: "Can't tell", run: ignoringSecondClick(skip) }]);
  addCommands(heading, "map lobby pause pick teach count", [{ name: "undo", keys: ["z"], label: "Undo a change, or the last window", run: undo }]);
  addCommands(heading, "pick teach count", [
    { keys: ["y"], label: "Redo a change", run: () => mayEdit() && editor.draft.redo() },
    { name: "contrast", keys: ["b"], label: "Boost the contrast", run: toggleContrast },
  ]);
  addCommands(heading, "pick", [{ name: "cancel", keys: ["Escape"], label: "Back to the map, without saving", run: openMap }]);
  addCommands(heading, "pause", [{ name: "start", keys: ["Enter"], run: start }]);
}
