// Calls to the service, with its key if it has one.

export const key = {
  get: () => sessionStorage.getItem("permprune key") ?? "",
  set: (value) => sessionStorage.setItem("permprune key", value.trim()),
};

// A header holds bytes, and the service compares them as UTF-8.
export const inHeader = (text) => String.fromCharCode(...new TextEncoder().encode(text));

export function call(path, options = {}) {
  const headers = { "Content-Type": "application/json", ...options.headers };
  if (key.get()) headers.Authorization = `Bearer ${inHeader(key.get())}`;
  return fetch(path, { ...options, headers });
}
