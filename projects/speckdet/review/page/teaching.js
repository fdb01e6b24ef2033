// The Teach tab: what it shows between windows, the figures beside them, and the trainer's state.

import { post } from "./api.js";
import { drawLearning } from "./chart.js";
import { addCommands } from "./commands.js";
import { element, find, findAll, named, plural, swatch, whole } from "./dom.js";
import { showError, toast } from "./notices.js";
import { LEAST_WINDOWS, isBlank, isEarly, objectCount, stage } from "./stage.js";
import { on, remembered, review, synchronize } from "./state.js";
import { inView } from "./views.js";
import { openCount, openMap, openTeach } from "./windows.js";

const TASKS = { Starting: "Getting ready", Opening: "Getting ready", Training: "Training" };

export const share = (value) => `${Math.round(100 * value)} %`;

export async function aimFor(goal) {
  await post("trainer", { goal });
  await synchronize();
}

const mayFinish = () => objectCount() > 0 && ["lessons", "exhausted", "resting", "first", "finished"].includes(stage());

async function finish() {
  if (!mayFinish()) return toast(review.trainer.obstacle ?? "There is nothing to finish now.");
  if (!isEarly()) return startFinishing();
  const taught = plural(review.teaching.windows, "window");
  find("#early p").textContent = `After ${taught}, the model may not have met the things that only look like your objects, and would count them too. Give it at least ${LEAST_WINDOWS} windows, however good its proposals are.`;
  find("#early").showModal();
}

async function startFinishing() {
  await aimFor("finish");
  await openTeach();
  const lacking = review.classes.map(({ name }) => name).filter((name) => !review.teaching.objects[name]);
  if (lacking.length) toast(`You have marked no ${lacking.join(" and no ")}, so it can't learn that. To mark some, stop and teach more.`);
}

async function teach() {
  await aimFor("teach");
  await openTeach();
}

async function describeAgain() {
  remembered.set("described", false);
  find("#class-names").value = review.classes.map(({ name }) => name).join(", ");
  find(`#describe [value=${review.shape}]`).checked = true;
  await moveOn();
  show();
}

/** A title, a text, and the buttons: each its label and what it does. Enter presses the first, unless that is null. */
function lobby() {
  const begun = review.teaching.rounds > 0;
  switch (stage()) {
    case "frozen":
      return ["The model is fixed", "Counting has begun, and the sample holds only for this model. To teach it more, start a review in another folder, with this model as --model.", ["Go to Count", openCount]];
    case "obstacle":
      return ["Teach can't run here", review.trainer.obstacle];
    case "classes":
      return ["What are you looking for?", "There is no model yet. You mark a few examples, SpeckDet learns from them, and you then only correct what it proposes."];
    case "reading":
      return ["Reading the imagery", "Teaching starts once that has ended."];
    case "examples":
      return ["Show it a few examples", "Find one of your objects on the map, click it, and mark all that are in its window.", ["Go to the map", openMap], ...(isBlank() ? [["Change the classes", describeAgain]] : [])];
    case "first":
      return ["Learning from your examples", "The first proposals take about a quarter of a minute. More examples from other places make them better.", ["Mark more on the map", openMap]];
    case "finishing":
      return ["Finishing the model", "It trains at full length, learns from the ground that you have not labelled, and then searches all of it. That takes a few minutes.", null, ...(review.trainer.goal === "finish" ? [["Stop, and teach more", teach]] : [])];
    case "finished":
      return ["The model is ready", "Its detections are on the map. It is saved as model.safetensors in the review's folder, which is also a data set of your windows.", ["Go to Count", openCount], ["See the map", openMap], ["Teach more", teach]];
    case "exhausted":
      return ["No window is left", "You have seen all the ground.", ["Finish", finish]];
    default:
      if (begun) return ["Go on teaching, or finish", "Finish trains at full length, and searches all the ground. Count then takes over.", ["Go on teaching", teach], ["Finish", finish]];
      return ["Improve the model", "Correct the windows that it is least sure of. It trains in the background while you go on, and the file that you started from stays as it is.", ["Start teaching", teach]];
  }
}

let actions = [];

function showLobby() {
  const [title, text, ...buttons] = lobby();
  const labels = (list) => list.map((button) => button?.[0]).join();
  find("#lobby h2").textContent = title;
  find("#lobby p").textContent = text;
  find("#describe").hidden = stage() !== "classes";
  find("#describe [type=submit]").disabled = !review.ready;
  find("#lobby-progress").hidden = !["first", "finishing"].includes(stage()) || !review.trainer.task;
  if (labels(buttons) === labels(actions)) return;
  actions = buttons;
  find("#lobby .choices").replaceChildren(
    ...buttons.flatMap((button, index) => {
      if (!button) return [];
      const [label, run] = button;
      const onclick = () => run().catch(showError);
      return index ? element("button", { onclick }, label) : element("button", { onclick, className: "primary" }, label, element("kbd", {}, "Enter"));
    }),
  );
}

function showTrainer() {
  const { task, error } = review.trainer;
  const { rounds, behind } = review.teaching;
  const doing = task && (TASKS[task] ?? "Searching all the ground");
  let text = rounds ? "It has learned from all your windows." : "It waits for your first window.";
  if (behind) text = "It has not learned from your last windows yet.";
  if (doing) text = stage() === "lessons" ? `${doing}. There is no need to wait.` : doing;
  find("#round").textContent = rounds ? `round ${whole(rounds)}` : "";
  find("#trainer-state").textContent = text;
  find("#trainer-state").hidden = Boolean(error && !task);
  find("#lobby-progress span").textContent = doing;
  for (const bar of findAll("#trainer progress, #lobby progress")) bar.value = task ? review.trainer.share : 0;
  find("#trainer-error").hidden = !error;
  find("#trainer-error p").textContent = `The trainer stopped. ${error} Your windows are saved, and you can go on with the last model.`;
  find("#finish").hidden = !mayFinish() || stage() === "finished";
  find("#finish").classList.toggle("primary", review.teaching.levelled_off);
}

function showFigures() {
  const { right, found, history, windows, objects } = review.teaching;
  find("#proposals").hidden = right === null && found === null;
  find("#right").textContent = right === null ? "–" : share(right);
  find("#found").textContent = found === null ? "–" : share(found);
  find("#taught").textContent = plural(windows, "window");
  find("#learning").hidden = !history.length;
  if (history.length) {
    find("#expected").textContent = `about ${share(history.at(-1)[1])}`;
    drawLearning(history);
  }
  const row = ({ name, colour }) => element("li", {}, swatch(colour), named(name), element("span", { className: "figure" }, whole(objects[name] ?? 0)));
  find("#marked ul").replaceChildren(...review.classes.map(row));
}

function show() {
  for (const part of findAll("#trainer, #marked")) part.hidden = ["obstacle", "classes", "frozen"].includes(stage());
  showLobby();
  showTrainer();
  showFigures();
}

/** The page is built around its classes and its shape, so it starts again with the new ones. */
async function describe(event) {
  event.preventDefault();
  const classes = find("#class-names").value.split(",").map((name) => name.trim()).filter(Boolean);
  try {
    await post("describe", { classes, shape: find("#describe :checked").value });
  } catch (error) {
    return showError(error);
  }
  remembered.set("described", true);
  remembered.set("tab", "map");
  location.reload();
}

let lastStage;

/** Without a model there is nothing else to do, so the trainer starts at once. */
async function moveOn() {
  const { goal, error } = review.trainer;
  const [before, now] = [lastStage, (lastStage = stage())];
  if (["examples", "first"].includes(now) && goal === "rest" && !error) await aimFor("teach");
  else if (now !== before && inView("lobby teach") && inView("teach") !== (now === "lessons")) await openTeach();
}

export function setUpTeaching() {
  find("#describe").addEventListener("submit", describe);
  find("#trainer-error button").addEventListener("click", () => teach().catch(showError));
  find("#teach-on").addEventListener("click", () => inView("teach") || teach().catch(showError));
  // Enter belongs to the button with the focus, so a click beside the buttons must not take that away.
  find("#early").addEventListener("mousedown", (event) => event.preventDefault());
  find("#finish-early").addEventListener("click", () => startFinishing().catch(showError));
  on("teaching trainer ready frozen view window", show);
  on("teaching trainer ready frozen", () => moveOn().catch(showError));
  on("view", () => inView("lobby") && find("#class-names").focus());
  addCommands("In Teach", "lobby teach", [{ name: "finish", keys: ["f"], label: "Finish the model", run: finish }]);
  addCommands("In Teach", "lobby", [{ keys: ["Enter"], run: () => actions[0]?.[1]() }]);
  addCommands("In Teach", "pause", [
    { name: "finish", keys: ["f"], run: () => review.teaching.unmapped && finish() },
    { name: "adopt", keys: ["u"], run: () => review.teaching.unmapped && aimFor("adopt") },
  ]);
  show();
  moveOn().catch(showError);
}
