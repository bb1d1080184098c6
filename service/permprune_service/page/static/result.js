// Shows an answer. Whatever is downloaded or copied is of the formulas that are picked.

import { UNREACHABLE, alone, send } from "./form.js";
import { $, clearFaults, element, isFilled, showFault } from "./inputs.js";
import { keep } from "./memory.js";
import { key } from "./service.js";

const { pick, save } = window.permpruneReport;

let shown; // the service's answer
let predicting; // stands for the latest request for predictions

// Lists the models in the order in which they were submitted.
const models = () => [...$("report").querySelectorAll(".model")].sort((a, b) => a.dataset.model - b.dataset.model);
const pointOf = ({ dataset }) => dataset.picked ?? dataset.chosen;
const bytesOf = (base64) => Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0));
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
  save("code.zip", bytesOf(await send({ files })));
}

// A response that holds, for each of these models, the formula that is picked.
function savedResponse(some) {
  const results = some.map((model) => {
    const result = shown.saved.results[model.dataset.model - 1];
    return pointOf(model) === model.dataset.chosen ? result : { ...result.front[pointOf(model)], noise: result.noise };
  });
  return { ...shown.saved, results };
}

const subject = () => savedResponse([models()[$("subject").value - 1]]);

async function saveFigure(kind) {
  const form = { action: "figure", kind, saved: subject(), data: JSON.parse(shown.request).data, ...shown.figure };
  save(`figure.${kind}`, bytesOf(await send(form)));
}

export function showPredictions(found) {
  keep("predictions", found);
  $("predictions").hidden = $("save-predictions").hidden = !found;
  if (!found) return;
  const { first: [names, ...rows], rows: count, has_band: hasBand, csv } = found;
  const text = (cell) => (typeof cell === "number" ? String(+cell.toPrecision(10)) : (cell ?? ""));
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, text(cell))));
  const band = hasBand ? "Between lower and upper, 95% of new targets should lie." : "This model has no band.";
  const more = count > rows.length ? ` These are the first ${rows.length} of ${count.toLocaleString("en")} rows, and the download has them all.` : "";
  $("predictions").querySelector("p").textContent = band + more;
  $("predictions").querySelector("table").replaceChildren(line("th", names), ...rows.map((cells) => line("td", cells)));
  $("save-predictions").onclick = () => save("predictions.csv", csv);
}

async function predict() {
  if (!isFilled($("new"))) return showFault($("new"), "Type some rows, or choose a file.");
  const asked = (predicting = {});
  const found = await send({ action: "predict", saved: subject(), ...(await alone("new")) });
  if (asked === predicting) showPredictions(found);
}

// Predictions are of one formula and one set of rows.
export function dropPredictions() {
  predicting = null;
  showPredictions(null);
}

// Makes a button's handler, which shows any fault beside a control.
function orFault(id, work) {
  return () => {
    clearFaults($(id).closest(".field"));
    work().catch(({ messages }) => showFault($(messages?.key ? "key" : id), Object.values(messages ?? [UNREACHABLE])[0]));
  };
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

function keepPicks() {
  const open = models().map((model) => model.open);
  keep("picks", shown && { points: models().map(pointOf), open, subject: $("subject").value });
}

function offerHeader() {
  const cell = (name) => (/[",;]/.test(name) ? `"${name.replaceAll('"', '""')}"` : name);
  const header = shown.inputs[$("subject").value - 1]?.map(cell).join(",") ?? "";
  if (!$("new").value.trim().includes("\n")) $("new").value = header && `${header}\n`;
}

// `picks` are those of before a reload.
export function show(answer, picks) {
  shown = answer;
  $("result").hidden = !answer;
  if (!picks) {
    keep("answer", answer);
    dropPredictions();
  }
  if (!answer) return keepPicks();
  $("report").replaceChildren(...parsed(answer).querySelector("main").childNodes);
  $("notes").textContent = answer.notes.join(" ");
  const usable = answer.saved.results.flatMap(({ error }, at) => (error ? [] : [at + 1]));
  $("subject").replaceChildren(...usable.map((number) => new Option(`Model ${number}`, number)));
  $("subject").value = picks?.subject ?? $("report").querySelector(".lead")?.dataset.model ?? usable[0];
  $("subject").hidden = $("subject-label").hidden = usable.length < 2;
  $("predicting").hidden = $("subject").parentElement.hidden = !usable.length;
  for (const [at, model] of picks ? models().entries() : []) {
    pick($("report"), model.dataset.model, picks.points[at]);
    model.open = picks.open[at];
  }
  showCalls(answer);
  offerHeader();
  keepPicks();
}

$("report").addEventListener("picked", ({ target }) => {
  $("subject").value = target.dataset.model;
  showCalls(shown);
  dropPredictions();
  keepPicks();
});
$("report").addEventListener("toggle", keepPicks, true);
$("subject").onchange = () => (offerHeader(), dropPredictions(), keepPicks());
$("save-result").onclick = () => save("result.json", JSON.stringify(savedResponse(models().filter((model) => !shown.saved.results[model.dataset.model - 1].error))));
$("save-models").onclick = () => save(shown.models.name, modelsText(shown.models));
$("save-report").onclick = () => save("report.html", reportText(shown));
$("save-request").onclick = () => save("request.json", shown.request);
$("save-code").onclick = orFault("save-code", saveCode);
$("predict").onclick = orFault("new", predict);
for (const button of document.querySelectorAll("[data-figure]")) button.onclick = orFault(button.id, () => saveFigure(button.dataset.figure));
