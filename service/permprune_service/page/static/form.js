// Gathers the form, sends it, and has the service describe its tables.

import { picks, showColumns } from "./columns.js";
import { $, isFilled, isText, showFault, showPreview, showSheets, sizeOf, uploadOf } from "./inputs.js";
import { call, key } from "./service.js";

export const TABLES = ["data", "training", "holdout", "new"];
export const UPLOADS = ["data", "training", "holdout", "models"];
export const LAYOUT = ["header", "delimiter", "decimal", "encoding"];
export const CONTROLS = [...$("form").querySelectorAll("[name]")];
export const UNREACHABLE = "The service could not be reached. Check that it is running, and try again.";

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
    messages[id ?? "run"] ??= msg;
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

// A form in which any one table stands as `data`.
export async function alone(id) {
  const { [id]: data, ...layout } = await filled([id], LAYOUT.map($));
  return { data, ...layout };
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

export async function gathered() {
  if (!isFilled($("data"))) throw new Faults({ data: "Paste a table, or choose a file." });
  return { ...(await filled(UPLOADS, CONTROLS)), action: "run", roles: Object.fromEntries(picks), margin: margin() };
}

// Shows what the service makes of a table, and returns the name of the call that a run would make.
export async function describe(id) {
  listings[id]?.abort();
  const { signal } = (listings[id] = new AbortController());
  const box = $(id);
  if (id === "data" && !isFilled(box)) showColumns({});
  if (!isFilled(box) || (id !== "data" && isText(box))) return;
  try {
    const others = CONTROLS.filter(({ name }) => !["margin", "blocks"].includes(name));
    const form = id === "data" ? { ...(await filled(["data", "models"], others)), roles: Object.fromEntries(picks) } : await alone(id);
    const found = await send({ ...form, action: "columns" }, signal);
    showSheets(box, found.sheets);
    if (id === "data") showColumns(found);
    else showPreview(box, [found.columns, ...(found.preview ?? [])].map((cells) => cells.join("\t")).join("\n"));
    if (found.fault && (id === "data" || !found.columns.length)) showFault(box, found.fault);
    return found.call;
  } catch (error) {
    const message = error.messages?.data ?? error.messages?.[id];
    if (message && id === "data") showColumns({});
    // A table that is still being typed is not yet at fault, and running it would say the rest.
    if (message && document.activeElement !== box) showFault(box, message);
  }
}

export async function readLimits() {
  const reply = await call("info");
  if (reply.status === 401 || key.get()) $("key-field").hidden = false;
  if (reply.ok) ({ limits } = await reply.json());
}
