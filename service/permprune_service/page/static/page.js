// The front page: what its buttons do, and what follows from a change to its fields.

import { $, LAYOUT, TABLES, UPLOADS, describe, gathered, readLimits, send } from "./form.js";
import { attach, clearFaults, fileOf, isFilled, makeUpload, showFault } from "./inputs.js";
import { show } from "./result.js";
import { call, key } from "./service.js";

const EXAMPLE = { models: "operon.txt", data: "validation.csv", training: "training.csv" };
const ACTIONS = { refine: "Refining…", prune: "Pruning…", fit: "Fitting…" };

const examples = new WeakSet(); // files
const pauses = {}; // a timer for each table
let running; // an AbortController
let changes = 0;

// The pressed button keeps the focus, so that a second Enter does nothing.
function showRunning(isRunning) {
  for (const id of Object.keys(ACTIONS)) $(id).ariaDisabled = isRunning;
  $("example").disabled = isRunning;
  $("cancel").hidden = $("progress").hidden = !isRunning;
  $("progress").removeAttribute("value");
}

function showWhatApplies() {
  const hasModels = isFilled($("models"));
  $("about-models").hidden = !hasModels;
  $("refine").textContent = hasModels ? "Refine" : "Find a formula";
  $("about-data").hidden = !isFilled($("data"));
}

async function follow(id, signal) {
  while (!signal.aborted) {
    await new Promise((resolve) => setTimeout(resolve, 300));
    const asked = call(`page/progress?run=${id}`, { signal }).then((reply) => (reply.ok ? reply.json() : []));
    const [finished, total] = await asked.catch(() => []);
    if (total && !signal.aborted) {
      $("progress").value = finished / total;
      $("status").textContent = finished < total ? `${finished} of ${total} models are done.` : "Writing the report…";
    }
  }
}

async function run(button) {
  const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const { signal } = (running = new AbortController());
  const changesBefore = changes;
  let focus = button;
  clearFaults($("form"));
  showRunning(true);
  $("earlier").hidden = false;
  $("status").textContent = isFilled($("models")) ? ACTIONS[button.value] : "Searching…";
  try {
    const form = await gathered(button.value);
    follow(id, signal);
    const answer = await send(form, signal, { "X-Request-ID": id });
    show(answer);
    $("earlier").hidden = changes === changesBefore;
    focus = answer.errors.length ? showModelErrors(answer.errors) : $("result");
    $("status").textContent = "Done.";
  } catch (error) {
    $("status").textContent = signal.aborted ? "Cancelled." : "";
    const messages = error.messages ?? { refine: "The service could not be reached. Check that it is running, and try again." };
    if (!signal.aborted) [focus] = Object.entries(messages).map(([field, message]) => showFault($(field), message));
  }
  running.abort();
  running = null;
  showRunning(false);
  focus.focus({ preventScroll: true });
  focus.scrollIntoView({ block: focus === $("result") ? "start" : "center" });
}

function showModelErrors(errors) {
  const lines = errors.slice(0, 3).map(([number, message]) => `Model ${number}: ${message}`);
  if (errors.length > 3) lines.push(`The report has ${errors.length - 3} more.`);
  return showFault($("models"), lines.join("\n"));
}

async function loadExample() {
  const files = {};
  for (const [id, name] of Object.entries(EXAMPLE)) {
    files[id] = new File([await (await fetch(`page/${name}`)).blob()], name);
    examples.add(files[id]);
  }
  for (const id of UPLOADS) await attach($(id), files[id]);
  $("training").closest("details").open = true;
  for (const select of $("form").querySelectorAll("[data-columns], #loss, #is_trained_on")) select.value = "";
  $("dialect").value = "operon";
  clearFaults($("form"));
  $("status").textContent = "These are two of Operon's models of Coulomb's law. Press Refine.";
  $("refine").focus();
}

// The example's models and training rows are of no use with another table.
function dropTheExample() {
  if (examples.has(fileOf($("models")))) $("dialect").value = "";
  for (const id of UPLOADS.filter((id) => examples.has(fileOf($(id))))) attach($(id), null);
}

function clear() {
  running?.abort();
  $("form").reset();
  $("key").value = key.get();
  for (const id of UPLOADS) attach($(id), null);
  clearFaults($("form"));
  $("status").textContent = "";
  $("result").hidden = true;
}

function describeSoon(id) {
  clearFaults($(id).closest(".field"));
  clearTimeout(pauses[id]);
  pauses[id] = setTimeout(() => describe(id), 300);
}

for (const id of UPLOADS) makeUpload($(id));
$("key").value = key.get();
$("example").onclick = () => loadExample().catch(() => showFault($("refine"), "The service could not be reached."));
$("clear").onclick = () => clear();
$("cancel").onclick = () => running?.abort();
$("form").onsubmit = (event) => {
  event.preventDefault();
  if (!running) run(event.submitter ?? $("refine"));
};
$("form").oninput = ({ target }) => {
  clearFaults(target.closest(".field"));
  if (target.id === "key") {
    key.set(target.value);
    clearTimeout(pauses.key);
    pauses.key = setTimeout(() => readLimits().catch(() => {}), 300);
  } else {
    changes += 1;
    $("earlier").hidden = false;
    if (!running) $("status").textContent = "";
  }
  if (target.id === "data" && !examples.has(fileOf(target))) dropTheExample();
  const isAboutAll = ["key", ...LAYOUT].includes(target.id);
  for (const id of TABLES) if (isAboutAll || [id, `${id}-sheet`].includes(target.id)) describeSoon(id);
  showWhatApplies();
};
// A file that is dropped beside a field would otherwise take the page's place.
for (const name of ["dragover", "drop"]) {
  addEventListener(name, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
addEventListener("pageshow", () => {
  showWhatApplies(); // a browser may have filled the fields in again
  Promise.allSettled([readLimits(), describe("data")]);
});
