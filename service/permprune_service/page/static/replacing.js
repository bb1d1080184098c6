// When another table takes the place of the first, what belonged to that one is set aside.

import { picks } from "./columns.js";
import { $, attach, fileOf, isFilled } from "./inputs.js";

const OTHERS = ["training", "holdout"];
let last; // the name of the table's file, or else its lines

// A mended table keeps its file's name, or most of its lines.
function isMended(now) {
  if (!Array.isArray(now) || !Array.isArray(last)) return now === last;
  const lines = new Set(now);
  return last.length < 3 || 2 * last.filter((line) => lines.has(line)).length > last.length;
}

function setAside() {
  const tables = OTHERS.filter((id) => isFilled($(id))).map((id) => ({ box: $(id), text: $(id).value, file: fileOf($(id)) }));
  const roles = [...picks];
  const parts = [...tables.map(({ box, file }) => `the ${box.id} table${file ? ` ${file.name}` : ""}`), ...(roles.length ? ["the roles that you picked"] : [])];
  if (!parts.length) return;
  picks.clear();
  for (const { box } of tables) attach(Object.assign(box, { value: "" }), null);
  $("set-aside").hidden = false;
  $("set-aside").firstChild.textContent = `This is another table, so it does not use ${parts.join(" or ")}.`;
  $("set-aside").lastChild.onclick = () => {
    $("set-aside").hidden = true;
    for (const [name, role] of roles) picks.set(name, role);
    for (const { box, text, file } of tables) attach(Object.assign(box, { value: text }), file);
    $("data").dispatchEvent(new Event("input", { bubbles: true }));
  };
}

export function noteTable() {
  if (!isFilled($("data"))) return;
  const now = fileOf($("data"))?.name ?? $("data").value.trim().split("\n");
  const isNew = last !== undefined && !isMended(now);
  last = now;
  if (isNew) setAside();
}

export function forgetTable() {
  last = undefined;
  picks.clear();
  $("set-aside").hidden = true;
}
