// The front page: gathers the form, sends it, and shows what comes back.

import { attach, clearFaults, isFilled, makeUpload, showFault, sizeOf, uploadOf } from "./inputs.js";
import { call, key } from "./service.js";

const $ = (id) => document.getElementById(id);
const UPLOADS = ["models", "data", "training", "holdout"];
const LAYOUT = ["header", "delimiter", "decimal", "encoding", "sheet"];
const SETTINGS = ["dialect", "target", "weight", "loss", "choose", "operators", "constants", "first_index"];
const EXAMPLE = { models: "operon.txt", data: "validation.csv", training: "training.csv" };
const NEEDED = {
  models: "Paste a model, or choose a file.",
  dialect: "Pick the tool that wrote the models. The same name means different things in each.",
  data: "Paste a table, or choose a file.",
};

let limits = {};
let running, listing; // each an AbortController

// Messages, by the id of the field that they belong to.
class Faults extends Error {
  constructor(messages) {
    super();
    this.messages = messages;
  }
}

async function faultsOf(reply) {
  if (reply.status === 401) {
    return new Faults({ key: key.get() ? "That is not this service's key." : "Enter the service's key." });
  }
  const messages = {};
  const { detail } = await reply.json().catch(() => ({}));
  for (const { loc, msg } of detail ?? [{ loc: [], msg: `The service answered ${reply.status}.` }]) {
    const id = loc[1] === "trees" ? "models" : loc[1];
    messages[[...UPLOADS, ...LAYOUT, ...SETTINGS, "margin"].includes(id) ? id : "refine"] ??= msg;
  }
  return new Faults(messages);
}

async function filled(uploads, settings) {
  const form = {};
  for (const id of settings) if ($(id).value) form[id] = $(id).value;
  for (const id of uploads.filter((id) => isFilled($(id)))) {
    if (sizeOf($(id)) > limits.file_bytes) {
      const most = limits.file_bytes.toLocaleString("en");
      throw new Faults({ [id]: `This page takes files of up to ${most} bytes. For a larger one, use the command line.` });
    }
    form[id] = await uploadOf($(id)).catch(() => {
      throw new Faults({ [id]: "The file has changed or gone since you chose it. Choose it again." });
    });
  }
  return form;
}

async function send(form, signal, headers) {
  const reply = await call("page/run", { method: "POST", body: JSON.stringify(form), signal, headers });
  if (!reply.ok) throw await faultsOf(reply);
  return reply.json();
}

async function listColumns() {
  listing?.abort();
  const { signal } = (listing = new AbortController());
  try {
    const form = { action: "columns", ...(await filled(["data"], LAYOUT)) };
    const { columns } = form.data ? await send(form, signal) : { columns: [] };
    for (const select of document.querySelectorAll("[data-columns]")) {
      const picked = [...select.selectedOptions].map((option) => option.value);
      // A choice outlives its column, so that another is never used without a word.
      const names = [...new Set([...columns, ...picked])].filter(Boolean);
      const options = names.map((name) => new Option(name, name, false, picked.includes(name)));
      select.replaceChildren(...select.querySelectorAll("[value='']"), ...options);
    }
  } catch (error) {
    // A table that is still being typed is not yet at fault, and running it would say the rest.
    if (error.messages?.data && document.activeElement !== $("data")) showFault($("data"), error.messages.data);
  }
}

function margin() {
  const text = $("margin").value.replace("%", "").replace(",", ".").trim();
  if (text && !(Number(text) >= 0 && Number.isFinite(Number(text)))) {
    throw new Faults({ margin: "Enter a percentage from 0 up, such as 5." });
  }
  return text ? Number(text) / 100 : null;
}

function showRunning(isRunning) {
  $("refine").disabled = $("prune").disabled = $("example").disabled = isRunning;
  $("cancel").hidden = $("progress").hidden = !isRunning;
  $("progress").removeAttribute("value");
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
  let focus = button;
  clearFaults($("form"));
  showRunning(true);
  $("earlier").hidden = false;
  $("cancel").focus();
  $("status").textContent = button.value === "refine" ? "Refining…" : "Pruning…";
  try {
    const missing = Object.entries(NEEDED).filter(([field]) => !isFilled($(field)));
    if (missing.length) throw new Faults(Object.fromEntries(missing));
    const ignore = [...$("ignore").selectedOptions].map((option) => option.value);
    const form = { action: button.value, ignore, margin: margin(), ...(await filled(UPLOADS, [...SETTINGS, ...LAYOUT])) };
    follow(id, signal);
    const answer = await send(form, signal, { "X-Request-ID": id });
    show(answer);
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

function show(answer) {
  const report = new DOMParser().parseFromString(answer.report, "text/html").querySelector("main");
  $("report").replaceChildren(...report.childNodes);
  $("notes").textContent = answer.notes.join(" ");
  const url = new URL(".", location.href).href.slice(0, -1);
  const header = key.get() ? '-H "Authorization: Bearer $PERMPRUNE_API_KEY" ' : "";
  $("curl").textContent = answer.curl.replace("{url}", () => url).replace("{key}", () => header);
  const reminder = key.get() ? "# The client takes the key from PERMPRUNE_API_KEY.\n" : "";
  $("python").textContent = reminder + answer.python.replace("{url}", () => url);

  const { save } = window.permpruneReport;
  $("save-models").onclick = () => save(answer.models.name, answer.models.text);
  $("save-report").onclick = () => save("report.html", answer.report);
  $("save-code").onclick = () => save("code.zip", Uint8Array.from(atob(answer.code), (byte) => byte.charCodeAt(0)));
  $("save-request").onclick = () => save("request.json", answer.request);
  $("result").hidden = false;
  $("earlier").hidden = true;
}

async function loadExample() {
  for (const [id, name] of Object.entries(EXAMPLE)) {
    const reply = await fetch(`page/${name}`);
    await attach($(id), new File([await reply.blob()], name));
  }
  $("training").closest("details").open = true;
  $("dialect").value = "operon";
  for (const select of document.querySelectorAll("[data-columns]")) select.value = "";
  clearFaults($("form"));
  $("status").textContent = "These are two of Operon's models of Coulomb's law. Press Refine.";
  $("refine").focus();
}

async function readLimits() {
  const reply = await call("info");
  if (reply.status === 401 || key.get()) $("key-field").hidden = false;
  if (reply.ok) ({ limits } = await reply.json());
}

for (const id of UPLOADS) makeUpload($(id));
$("key").value = key.get();
$("example").onclick = () => loadExample().catch(() => showFault($("refine"), "The service could not be reached."));
$("cancel").onclick = () => running?.abort();
$("form").onsubmit = (event) => {
  event.preventDefault();
  if (!running) run(event.submitter ?? $("refine"));
};

let pause;
$("form").oninput = ({ target }) => {
  clearFaults(target.closest(".field"));
  if (target.id === "key") key.set(target.value);
  if (["key", "data", ...LAYOUT].includes(target.id)) {
    clearFaults($("data").closest(".field"));
    clearTimeout(pause);
    pause = setTimeout(() => Promise.allSettled([readLimits(), listColumns()]), 300);
  }
};
// A file that is dropped beside a field would otherwise take the page's place.
for (const name of ["dragover", "drop"]) {
  addEventListener(name, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
Promise.allSettled([readLimits(), listColumns()]);
