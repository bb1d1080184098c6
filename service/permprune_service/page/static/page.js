// The front page: what its buttons do, and what follows from a change to its fields.

import { lawLines, picks } from "./columns.js";
import { CONTROLS, LAYOUT, TABLES, UNREACHABLE, UPLOADS, describe, gathered, readLimits, send } from "./form.js";
import { $, attach, clearFaults, fileOf, isFilled, makeUpload, sheets, showFault } from "./inputs.js";
import { keep, newId, recall } from "./memory.js";
import { forgetTable, noteTable } from "./replacing.js";
import { dropPredictions, show, showPredictions } from "./result.js";
import { call, key } from "./service.js";

const EXAMPLE = { models: "operon.txt", data: "validation.csv", training: "training.csv" };
const TITLES = { refine: "Refine", prune: "Prune", fit: "Fit" };
const BOXES = [...UPLOADS, "new"];
const PANELS = ["other-tables", "more", "advanced"];

const pauses = {}; // a timer for each table
let running; // an AbortController
let changes = 0;
let isRestoring = false;

const isExample = (id) => fileOf($(id))?.lastModified === 1; // a mark that outlives a reload

function keepForm() {
  const values = [...CONTROLS, ...BOXES.map($)].map(({ id, value }) => [id, value]);
  const open = PANELS.filter((id) => $(id).open);
  if (!isRestoring) keep("form", { values, open, sheets, picks: [...picks], isOld: !$("earlier").hidden });
}

// The button keeps the focus, so that a second Enter does nothing.
function showRunning(isRunning) {
  $("run").ariaDisabled = $("example").disabled = isRunning;
  $("cancel").hidden = $("progress").hidden = !isRunning;
  $("progress").removeAttribute("value");
}

function showWhatApplies() {
  const others = ["training", "holdout"].filter((id) => isFilled($(id))).map((id) => fileOf($(id))?.name ?? `${id} rows`);
  $("other-tables").querySelector("summary span").textContent = `(${others.length ? `in use: ${others.join(", ")}` : "optional"})`;
  $("about-models").hidden = !isFilled($("models"));
  if (!isFilled($("models"))) $("run").textContent = "Find a formula";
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

async function run() {
  const id = newId();
  const { signal } = (running = new AbortController());
  const changesBefore = changes;
  let focus = $("run");
  clearFaults(document);
  showRunning(true);
  $("earlier").hidden = false;
  $("status").textContent = isFilled($("models")) ? "Working…" : "Searching…";
  try {
    const form = await gathered();
    follow(id, signal);
    const answer = await send(form, signal, { "X-Request-ID": id });
    show(answer);
    $("earlier").hidden = changes === changesBefore;
    focus = answer.errors.length ? showModelErrors(answer.errors) : $("result");
    $("status").textContent = "Done.";
  } catch (error) {
    $("status").textContent = signal.aborted ? "Cancelled." : "";
    if (!signal.aborted) [focus] = Object.entries(error.messages ?? { run: UNREACHABLE }).map(([field, message]) => showFault($(field), message));
  }
  running.abort();
  running = null;
  showRunning(false);
  keepForm();
  focus.focus({ preventScroll: true });
  focus.scrollIntoView({ block: focus === $("result") ? "start" : "center" });
}

function showModelErrors(errors) {
  const lines = errors.slice(0, 3).map(([number, message]) => `Model ${number}: ${message}`);
  if (errors.length > 3) lines.push(`The report has ${errors.length - 3} more.`);
  if (!$("dialect").value) lines.push("If a tool wrote the models, pick it under “Dialect”.");
  return showFault($("models"), lines.join("\n"));
}

async function loadExample() {
  const files = {};
  for (const [id, name] of Object.entries(EXAMPLE)) files[id] = new File([await (await fetch(`page/${name}`)).blob()], name, { lastModified: 1 });
  forgetTable();
  for (const id of ["loss", "call", "is_trained_on"]) $(id).value = "";
  for (const id of UPLOADS) await attach($(id), files[id]);
  $("dialect").value = "operon";
  $("other-tables").open = true;
  keepForm();
  clearFaults(document);
  $("run").textContent = TITLES.refine;
  $("status").textContent = "These are two of Operon's models of Coulomb's law. Press Refine.";
  $("run").focus();
}

// The example's models and training rows are of no use with another table.
function dropTheExample() {
  if (isExample("models")) $("dialect").value = "";
  for (const id of UPLOADS.filter(isExample)) attach($(id), null);
}

function clear() {
  running?.abort();
  forgetTable();
  $("form").reset();
  $("new").value = "";
  $("key").value = key.get();
  for (const id of BOXES) {
    delete sheets[id];
    attach($(id), null);
  }
  $("status").textContent = "";
  show(null);
}

function addLaw() {
  const lines = lawLines($("law").selectedOptions[0]);
  $("law").value = $("call").value = $("dialect").value = "";
  $("models").value = [$("models").value.trim(), ...lines].join("\n").trim();
  attach($("models"), null);
}

function describeSoon(id) {
  clearTimeout(pauses[id]);
  pauses[id] = setTimeout(async () => {
    const before = changes;
    const name = await describe(id);
    if (id === "data" && before === changes && isFilled($("models"))) $("run").textContent = TITLES[name ?? $("call").value] ?? "Run";
  }, 300);
}

function onInput({ target }) {
  if (target.id === "law") return target.value && addLaw();
  if (target.id === "subject" || target.type === "file" || target.closest("#report")) return;
  clearFaults(target.closest(".field"));
  if (target.id.startsWith("new")) {
    if (!isRestoring) dropPredictions();
    describeSoon("new");
    return keepForm();
  }
  if (target.id === "key") {
    key.set(target.value);
    clearTimeout(pauses.key);
    pauses.key = setTimeout(() => readLimits().catch(() => {}), 300);
  } else {
    changes += 1;
    $("earlier").hidden = false;
    if (!running) $("status").textContent = "";
  }
  // Any change may mend what these say, and the next description or run says what is left.
  for (const id of [...UPLOADS, "run", "dialect", "loss"]) clearFaults($(id).closest(".field"));
  if (target.id === "data" && !isRestoring) {
    if (!isExample("data")) dropTheExample();
    noteTable();
  }
  const isAboutAll = ["key", ...LAYOUT].includes(target.id);
  for (const id of TABLES) if (isAboutAll || id === "data" || target.id.startsWith(id)) describeSoon(id);
  showWhatApplies();
  keepForm();
}

async function restore() {
  const kept = await recall();
  if (!kept.form) return;
  isRestoring = true;
  for (const [id, value] of kept.form.values) if ($(id)) $(id).value = value;
  for (const id of kept.form.open) $(id).open = true;
  for (const [name, role] of kept.form.picks) picks.set(name, role);
  Object.assign(sheets, kept.form.sheets);
  for (const id of BOXES) attach($(id), kept[`file ${id}`]);
  noteTable();
  if (kept.answer && kept.picks) show(kept.answer, kept.picks);
  showPredictions(kept.predictions);
  $("earlier").hidden = !kept.form.isOld;
  isRestoring = false;
}

for (const id of BOXES) makeUpload($(id));
$("key").value = key.get();
$("example").onclick = () => loadExample().catch(() => showFault($("run"), UNREACHABLE));
$("clear").onclick = clear;
$("cancel").onclick = () => running?.abort();
$("form").onsubmit = (event) => {
  event.preventDefault();
  if (!running) run();
};
$("form").addEventListener("toggle", keepForm, true);
for (const name of ["input", "change"]) addEventListener(name, (event) => event.target.matches("select") === (name === "change") && onInput(event));
// A file that is dropped beside a field would otherwise take the page's place.
for (const name of ["dragover", "drop"]) {
  addEventListener(name, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
readLimits().catch(() => {});
restore();
