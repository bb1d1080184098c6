// The table's first rows, with the role of each column above it.

import { $, element } from "./inputs.js";

const ROLES = { target: "Target", input: "Input", category: "Category", group: "Group", sigma: "Error bars", weight: "Weight", unused: "Unused" };
const FOR_MANY = ["input", "category", "unused"];

export const picks = new Map(); // the roles that the user chose, by column. The service guesses the rest
let names = {}; // of the inputs and the categories, as a formula spells them

function pick(name, role) {
  for (const [other, own] of picks) if (own === role && !FOR_MANY.includes(role)) picks.delete(other);
  picks.set(name, role);
}

function roleOf(name, role, at) {
  const options = Object.entries(ROLES).map(([value, title]) => new Option(title, value, false, value === role));
  const select = element("select", { id: `role-${at}`, ariaLabel: `Role: ${name}`, className: picks.has(name) ? "picked" : "" }, ...options);
  if (!role) select.prepend(new Option("Not known", "", true, true));
  select.onchange = () => (select.value ? pick(name, select.value) : picks.delete(name));
  return select;
}

export function showColumns({ columns = [], roles = [], preview = [], rows = 0, spelt = {} }) {
  const focused = $("columns").contains(document.activeElement) && document.activeElement.id;
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell, at) => element(tag, { className: roles[at] === "unused" ? "unused" : "" }, cell)));
  const selects = columns.map((name, at) => element("td", {}, roleOf(name, roles[at] ?? picks.get(name), at)));
  $("columns").querySelector("table").replaceChildren(element("tr", {}, ...selects), line("th", columns), ...preview.map((cells) => line("td", cells)));
  $("columns").querySelector("p").textContent = `The table has ${rows.toLocaleString("en")} rows. A role is a guess until you pick one.`;
  $("columns").hidden = !columns.length;
  if (focused) $(focused)?.focus();
  names = spelt;
}

// Writes the law for the table's first inputs. If there is a category, a rival lets its first parameter differ.
export function lawLines({ value, dataset }) {
  const { input = [], category = [] } = names;
  const inputs = input.slice(0, dataset.inputs).join(", ");
  return inputs ? [`${value}(${inputs})`, ...category.slice(0, 1).map((name) => `${value}(${inputs}, ${dataset.first}[${name}])`)] : [value];
}
