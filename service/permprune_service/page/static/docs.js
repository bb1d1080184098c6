// Swagger UI, from the service's own copy. The schema is behind the key, as every route is.

import { showFault } from "./inputs.js";
import { call, inHeader, key } from "./service.js";

const [form, box] = ["form", "key"].map((id) => document.getElementById(id));

async function show() {
  const reply = await call("openapi.json");
  form.hidden = reply.status !== 401;
  if (!reply.ok) {
    if (key.get()) showFault(box, "That is not this service's key.");
    return box.focus();
  }
  const manual = SwaggerUIBundle({
    spec: await reply.json(),
    dom_id: "#manual",
    validatorUrl: null,
    onComplete: () => key.get() && manual.preauthorizeApiKey("key", inHeader(key.get())),
  });
}

form.onsubmit = (event) => {
  event.preventDefault();
  key.set(box.value);
  show();
};
// Swagger UI has a dark theme, but does not turn it on by itself.
const dark = matchMedia("(prefers-color-scheme: dark)");
dark.onchange = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.onchange();
show();
