// A notebook may hold many reports, so this listens once, on the document, and uses no ids.
(() => {
  if (window.permpruneReport) return;

  async function copy(text, status) {
    try {
      await navigator.clipboard.writeText(text);
      status.textContent = "Copied.";
    } catch {
      // Browsers offer the clipboard only over HTTPS and on localhost.
      const fill = (event) => (event.clipboardData.setData("text/plain", text), event.preventDefault());
      document.addEventListener("copy", fill);
      status.textContent = document.execCommand("copy") ? "Copied." : "This browser refuses to copy.";
      document.removeEventListener("copy", fill);
    }
  }

  function save(name, content) {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([content]));
    link.download = name;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  }

  const forgetCopies = (within) => within.querySelectorAll(".buttons:has([data-copy]) [role=status]").forEach((status) => (status.textContent = ""));

  // A model may stand twice: at the top, and in the list.
  function pick(report, number, point) {
    for (const model of report.querySelectorAll(`[data-model="${number}"]`)) {
      model.dataset.picked = point;
      model.classList.toggle("is-picked", point !== model.dataset.chosen);
      for (const part of model.querySelectorAll("[data-point]")) part.hidden = part.dataset.point !== point;
      for (const button of model.querySelectorAll("[data-pick]")) button.setAttribute("aria-pressed", button.dataset.pick === point);
      forgetCopies(model);
    }
  }

  const SVG = "http://www.w3.org/2000/svg";
  const PAINT = ["fill", "fill-opacity", "stroke", "stroke-width", "stroke-dasharray", "text-anchor"];

  function drawn(tag, attributes, ...children) {
    const made = document.createElementNS(SVG, tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.append(...children);
    return made;
  }

  // In plain coordinates, as programs that take figures differ on percentages and nested views.
  function flattened(shape, width, height) {
    const style = getComputedStyle(shape);
    const attributes = Object.fromEntries(PAINT.map((name) => [name, style.getPropertyValue(name)]));
    const scaled = (value, size) => +((parseFloat(value) * size) / 100).toFixed(2);
    for (const { name, value } of shape.attributes) {
      if (name === "d") {
        attributes.d = value.replace(/([-\d.]+) ([-\d.]+)/g, (_, x, y) => `${scaled(x, width)} ${scaled(y, height)}`);
        attributes["clip-path"] = "url(#frame)";
      } else if (!["class", "style"].includes(name)) {
        attributes[name] = value.endsWith("%") ? scaled(value, name.includes("x") ? width : height) : value;
      }
    }
    return drawn(shape.tagName, attributes, shape.textContent);
  }

  // With its titles, legend and notes, dark on white, and needing no style sheet.
  function standalone(figure) {
    const [width, height, top, report] = [420, 280, 12, figure.closest(".permprune")];
    const left = 40 + 7 * parseFloat(figure.style.getPropertyValue("--labels"));
    const title = (side) => figure.querySelector(`.axis-title.${side}`).textContent;
    report.classList.add("on-paper");
    const shown = (selector) => [...figure.querySelectorAll(selector)].filter((part) => getComputedStyle(part.closest(".submitted") ?? part).display !== "none");
    const shapes = shown("line, path, circle, text").map((shape) => flattened(shape, width, height));
    let below = height + 44;
    for (const line of shown(".entry, .omission")) {
      below += 16;
      shapes.push(drawn("text", { x: line.matches(".entry") ? 14 : 0, y: below }, line.textContent));
      if (!line.matches(".entry")) continue;
      const { backgroundColor, borderTopColor, opacity } = getComputedStyle(line.firstChild);
      const fill = backgroundColor.startsWith("rgba") ? "none" : backgroundColor;
      shapes.push(drawn("circle", { cx: 5, cy: below - 4, r: 4, fill, stroke: borderTopColor, opacity }));
    }
    report.classList.remove("on-paper");
    const size = { width: left + width + 30, height: top + below + 8 };
    const whole = drawn(
      "svg",
      { ...size, viewBox: `0 0 ${size.width} ${size.height}`, "font-family": "sans-serif", "font-size": 12 },
      drawn("clipPath", { id: "frame" }, drawn("rect", { width, height })),
      drawn("rect", { ...size, fill: "white" }),
      drawn("g", { transform: `translate(${left} ${top})` }, ...shapes),
      drawn("text", { x: left + width / 2, y: top + height + 38, "text-anchor": "middle" }, title("across")),
      drawn("text", { transform: `translate(16 ${top + height / 2}) rotate(-90)`, "text-anchor": "middle" }, title("up")),
    );
    return new XMLSerializer().serializeToString(whole);
  }

  const actions = {
    copy(button) {
      const take = button.closest(".take");
      const forms = take.querySelectorAll(".form");
      forms.forEach((form, at) => (form.hidden = at !== Number(button.dataset.copy)));
      forgetCopies(button.closest(".permprune"));
      copy(forms[button.dataset.copy].querySelector("pre").textContent, take.querySelector("[role=status]"));
    },
    save(button) {
      save(button.dataset.save, button.closest(".form").querySelector("pre").textContent);
    },
    plot(button) {
      save(button.dataset.plot, standalone(button.closest("figure")));
    },
    pick(button) {
      const model = button.closest(".model");
      pick(button.closest(".permprune"), model.dataset.model, button.dataset.pick);
      model.querySelector(".choice:not([hidden])").scrollIntoView({ block: "nearest" });
      model.dispatchEvent(new Event("picked", { bubbles: true }));
    },
    open(link) {
      const model = link.closest(".permprune").querySelector(`.list [data-model="${link.dataset.open}"]`);
      model.open = true;
      model.querySelector("summary").focus();
      model.scrollIntoView();
    },
    sort(button) {
      const list = button.closest(".list");
      const key = button.dataset.sort;
      const sign = button.dataset.order === "up" ? -1 : 1;
      for (const other of list.querySelectorAll("[data-sort]")) delete other.dataset.order;
      button.dataset.order = sign > 0 ? "up" : "down";
      const models = [...list.querySelectorAll(".model")];
      for (const model of models.sort((a, b) => sign * (a.dataset[key] - b.dataset[key]))) {
        list.append(model);
      }
    },
  };

  document.addEventListener("click", (event) => {
    const button = event.target.closest?.(".permprune :is(button, [data-open])");
    if (button?.dataset.open) event.preventDefault();
    for (const name in button?.dataset) actions[name]?.(button);
  });
  let folded = [];
  addEventListener("beforeprint", () => {
    folded = [...folded, ...document.querySelectorAll(".permprune details:not([open])")];
    for (const details of folded) details.open = true;
  });
  addEventListener("afterprint", () => {
    for (const details of folded.splice(0)) details.open = false;
  });
  window.permpruneReport = { pick, save };
})();
