// Shows an answer. Whatever is downloaded or copied is of the formulas that are picked.

import { $, send } from "./form.js";
import { showFault } from "./inputs.js";
import { key } from "./service.js";

const { pick, save } = window.permpruneReport;

// Lists the models in the order in which they were submitted.
const models = () => [...$("report").querySelectorAll(".model")].sort((a, b) => a.dataset.model - b.dataset.model);
const pointOf = ({ dataset }) => dataset.picked ?? dataset.chosen;
const parsed = (answer) => new DOMParser().parseFromString(answer.report, "text/html");

function modelsText({ head, lines }) {
  return head + models().map((model, at) => lines[at][pointOf(model)]).join("");
}

function reportText(answer) {
  const report = parsed(answer);
  for (const model of models()) pick(report, model.dataset.model, pointOf(model));
  return `<!doctype html>\n${report.documentElement.outerHTML}`;
}

async function saveCode() {
  const files = {};
  for (const model of models()) {
    for (const button of model.querySelectorAll(".choice:not([hidden]) :is([data-save='model.py'], [data-save='model.c'])")) {
      const name = button.dataset.save.replace(".", `_${model.dataset.model}.`);
      files[name] = button.closest(".form").querySelector("pre").textContent;
    }
  }
  save("code.zip", Uint8Array.from(atob(await send({ files })), (byte) => byte.charCodeAt(0)));
}

function printing() {
  if (models().every((model) => pointOf(model) === model.dataset.chosen)) return "for result in results:\n    print(result.tree)";
  const points = models().map(pointOf).join(", ");
  return `for result, picked in zip(results, [${points}]):\n    print(result.front[picked].tree if result.front else None)`;
}

function showCalls(answer) {
  const url = new URL(".", location.href).href.slice(0, -1);
  const header = key.get() ? '-H "Authorization: Bearer $PERMPRUNE_API_KEY" ' : "";
  $("curl").textContent = answer.curl.replace("{url}", () => url).replace("{key}", () => header);
  const reminder = key.get() ? "# The client takes the key from PERMPRUNE_API_KEY.\n" : "";
  $("python").textContent = reminder + answer.python.replace("{url}", () => url).replace("{printing}", printing);
  for (const status of $("calls").querySelectorAll("[role=status]")) status.textContent = "";
}

let shown;

export function show(answer) {
  shown = answer;
  $("report").replaceChildren(...parsed(answer).querySelector("main").childNodes);
  $("notes").textContent = answer.notes.join(" ");
  showCalls(answer);
  $("result").hidden = false;
}

$("report").addEventListener("picked", () => showCalls(shown));
$("save-models").onclick = () => save(shown.models.name, modelsText(shown.models));
$("save-report").onclick = () => save("report.html", reportText(shown));
$("save-request").onclick = () => save("request.json", shown.request);
$("save-code").onclick = () => saveCode().catch(() => showFault($("save-code"), "The service could not pack the code. Copy it from the report."));
