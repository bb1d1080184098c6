// A notebook may hold many reports, so this listens once, on the document, and uses no ids.
(() => {
  if (window.permpruneReport) return;

  async function copy(block, status) {
    try {
      await navigator.clipboard.writeText(block.textContent);
      status.textContent = "Copied.";
    } catch {
      // Browsers offer the clipboard only over HTTPS and on localhost.
      getSelection().selectAllChildren(block);
      status.textContent = document.execCommand("copy") ? "Copied." : "Selected. Press Ctrl+C.";
    }
  }

  function save(name, content) {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([content]));
    link.download = name;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  }

  function showOnly(elements, number) {
    elements.forEach((element, at) => (element.hidden = at !== Number(number)));
    return elements[number];
  }

  const actions = {
    copy(button) {
      const take = button.closest(".take");
      const form = showOnly(take.querySelectorAll(".form"), button.dataset.copy);
      copy(form.querySelector("pre"), take.querySelector("[role=status]"));
    },
    save(button) {
      save(button.dataset.save, button.closest(".form").querySelector("pre").textContent);
    },
    pick(button) {
      const model = button.closest(".model");
      for (const other of model.querySelectorAll("[data-pick]")) {
        other.setAttribute("aria-pressed", other.dataset.pick === button.dataset.pick);
      }
      const choice = showOnly(model.querySelectorAll(".choice"), button.dataset.pick);
      choice.scrollIntoView({ block: "nearest" });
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
    const button = event.target.closest?.(".permprune button");
    for (const name in button?.dataset) actions[name]?.(button);
  });
  addEventListener("beforeprint", () => {
    for (const more of document.querySelectorAll(".permprune .more")) more.open = true;
  });
  window.permpruneReport = { copy, save };
})();
