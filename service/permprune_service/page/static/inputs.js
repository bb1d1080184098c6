// The fields that take either typed text or a file, and the faults that are shown beside fields.

import { keep } from "./memory.js";

export const $ = (id) => document.getElementById(id);
export const sheets = {}; // the title that was picked, by the field's id. It outlives a mended file
const files = new Map(); // by the field's id
const TEXT_FILE = /\.(txt|csv|tsv|jsonl?|arff|dat|stat)$/i;

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A file only hides what was typed, which comes back when the file is removed.
export async function attach(box, file) {
  const field = box.closest(".field");
  const [name, remove, preview] = [".file", ".remove", ".preview"].map((part) => field.querySelector(part));
  if (file) files.set(box.id, file);
  else files.delete(box.id);
  keep(`file ${box.id}`, file);
  box.hidden = Boolean(file);
  remove.hidden = !file;
  preview.hidden = true;
  showSheets(box, []);
  name.textContent = file ? file.name : "or drop one here";
  box.dispatchEvent(new Event("input", { bubbles: true }));
  if (TEXT_FILE.test(file?.name)) showPreview(box, await file.slice(0, 2000).text());
}

export const fileOf = (box) => files.get(box.id);
export const isText = (box) => !files.has(box.id) || TEXT_FILE.test(fileOf(box).name);

export function showPreview(box, text) {
  Object.assign(box.closest(".field").querySelector(".preview"), { textContent: text, hidden: !files.has(box.id) });
}

export function showSheets(box, titles) {
  const select = $(`${box.id}-sheet`);
  select.replaceChildren(...titles.map((title) => new Option(title, title, false, title === sheets[box.id])));
  select.parentElement.hidden = titles.length < 2;
}

export function makeUpload(box) {
  const field = box.closest(".field");
  const title = box.labels[0].textContent;
  const picker = element("input", { type: "file", id: `${box.id}-file`, hidden: true });
  const choose = element("button", { type: "button", ariaLabel: `Choose a file: ${title}` }, "Choose a file");
  const remove = element("button", { type: "button", className: "remove", ariaLabel: `Remove the file: ${title}`, hidden: true }, "Remove");
  const name = element("span", { className: "file" }, "or drop one here");
  const sheet = element("select", { id: `${box.id}-sheet`, ariaLabel: `Sheet: ${title}`, onchange: () => (sheets[box.id] = sheet.value) });
  box.spellcheck = false;
  box.after(element("pre", { className: "preview", hidden: true }), element("label", { className: "sheet", hidden: true }, "Sheet", sheet), element("p", { className: "buttons" }, picker, choose, name, remove));

  choose.onclick = () => picker.click();
  remove.onclick = () => {
    attach(box, null);
    box.focus();
  };
  picker.onchange = () => {
    if (picker.files.length) attach(box, picker.files[0]);
    picker.value = ""; // so that the same file can be chosen again after it has changed
  };
  field.ondragover = (event) => field.classList.toggle("dropping", event.dataTransfer.types.includes("Files"));
  field.ondragleave = () => field.classList.remove("dropping");
  field.ondrop = (event) => {
    field.classList.remove("dropping");
    const dropped = event.dataTransfer.files;
    if (dropped.length > 1) showFault(box, "Drop one file at a time.");
    else if (dropped.length) attach(box, dropped[0]);
  };
}

export const sizeOf = (box) => files.get(box.id)?.size ?? 0;
export const isFilled = (box) => files.has(box.id) || box.value.trim() !== "";

// Reads a field as the service takes it. Rejects if the file has changed on disk since it was chosen.
export function uploadOf(box) {
  const file = files.get(box.id);
  const sheet = sheets[box.id] ?? null;
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(reader.error);
    reader.onload = () => resolve({ name: file?.name ?? "The pasted text", content: reader.result.split(",")[1] ?? "", is_typed: !file, sheet });
    reader.readAsDataURL(new Blob([file ?? box.value]));
  });
}

export function clearFaults(within) {
  for (const fault of within.querySelectorAll(".fault")) fault.remove();
  for (const control of within.querySelectorAll("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-describedby");
  }
}

function reveal(control) {
  for (let part; (part = control.closest(".field").closest("[hidden]")); ) part.hidden = false;
  control.closest("details")?.setAttribute("open", "");
}

// Sets the names of options as code, and makes the name of a control lead to it.
function marked(part) {
  if (/^`.+`$/.test(part)) return element("code", {}, part.slice(1, -1));
  const { control } = [...document.querySelectorAll("label")].find((label) => part.startsWith("“") && label.textContent.startsWith(part.slice(1, -1))) ?? {};
  return control ? element("button", { type: "button", onclick: () => (reveal(control), control.focus()) }, part) : part;
}

// Shows a message beside a control, and returns the element to move the focus to.
export function showFault(control, message) {
  const field = control.closest(".field");
  clearFaults(field);
  const fault = element("p", { className: "fault", id: `${control.id}-fault`, role: "alert" }, ...message.split(/(`[^`]+`|“[^”]+”)/).map(marked));
  field.append(fault);
  reveal(control);
  control.setAttribute("aria-invalid", "true");
  control.setAttribute("aria-describedby", fault.id);
  return control.hidden ? field.querySelector("button") : control;
}
