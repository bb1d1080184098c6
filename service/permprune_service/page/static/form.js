// Gathers the form, sends it, and keeps its lists of columns and sheets up to date.

import { isFilled, isText, showFault, showPreview, showSheets, sizeOf, uploadOf } from "./inputs.js";
import { call, key } from "./service.js";

export const $ = (id) => document.getElementById(id);
export const TABLES = ["data", "training", "holdout"];
export const UPLOADS = [...TABLES, "models"];
export const LAYOUT = ["header", "delimiter", "decimal", "encoding"];
const CONTROLS = [...$("form").querySelectorAll("[name]")];
const NEEDED = {
  data: "Paste a table, or choose a file.",
  models: "Prune and Fit need a model or a formula. With only a table, press Find a formula.",
  dialect: "Pick the tool that wrote the models. The same name means different things in each.",
};

let limits = {};
const listings = {}; // an AbortController for each table

// Holds messages, by the id of the field that they belong to.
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
    const field = loc[1] === "trees" ? "models" : loc[1];
    const id = UPLOADS.includes(field) ? field : CONTROLS.find(({ name }) => name === field)?.id;
    messages[id ?? "refine"] ??= msg;
  }
  return new Faults(messages);
}

async function filled(uploads, controls) {
  const form = {};
  for (const { name, value } of controls) if (value) form[name] = value;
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

export async function send(form, signal, headers) {
  const reply = await call("page/run", { method: "POST", body: JSON.stringify(form), signal, headers });
  if (!reply.ok) throw await faultsOf(reply);
  return reply.json();
}

function margin() {
  const text = $("margin").value.replace("%", "").replace(",", ".").trim();
  if (text && !(Number(text) >= 0 && Number.isFinite(Number(text)))) {
    throw new Faults({ margin: "Enter a percentage from 0 up, such as 5." });
  }
  return text && String(Number(text) / 100);
}

export async function gathered(action) {
  const needed = ["data"];
  if (action !== "refine") needed.push("models");
  if (action !== "fit" && isFilled($("models"))) needed.push("dialect");
  const missing = needed.filter((id) => !isFilled($(id)));
  if (missing.length) throw new Faults(Object.fromEntries(missing.map((id) => [id, NEEDED[id]])));
  const ignore = [...$("ignore").selectedOptions].map((option) => option.value);
  return { ...(await filled(UPLOADS, CONTROLS)), action, ignore, margin: margin() };
}

function showColumns(columns) {
  for (const select of document.querySelectorAll("[data-columns]")) {
    const picked = [...select.selectedOptions].map((option) => option.value);
    // A choice outlives its column, so that another is never used without a word.
    const names = [...new Set([...columns, ...picked])].filter(Boolean);
    const options = names.map((name) => new Option(name, name, false, picked.includes(name)));
    select.replaceChildren(...select.querySelectorAll("[value='']"), ...options);
  }
}

export async function describe(id) {
  listings[id]?.abort();
  const { signal } = (listings[id] = new AbortController());
  const box = $(id);
  if (id !== "data" && isText(box)) return;
  try {
    const { [id]: data, ...layout } = await filled([id], LAYOUT.map($));
    const found = data ? await send({ action: "columns", data, ...layout }, signal) : { columns: [] };
    if (id === "data") showColumns(found.columns);
    if (isText(box)) return;
    showSheets(box, found.sheets);
    showPreview(box, found.preview.map((cells) => cells.join("\t")).join("\n"));
  } catch (error) {
    // A table that is still being typed is not yet at fault, and running it would say the rest.
    const message = error.messages?.data ?? error.messages?.[id];
    if (message && document.activeElement !== box) showFault(box, message);
  }
}

export async function readLimits() {
  const reply = await call("info");
  if (reply.status === 401 || key.get()) $("key-field").hidden = false;
  if (reply.ok) ({ limits } = await reply.json());
}
