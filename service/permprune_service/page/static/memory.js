// Keeps what a tab holds in the browser's own storage, so that a reload loses nothing.

const KEPT = "permprune kept ";
const SMALL = 400_000; // characters. A browser allows a tab a few million
const WEEK = 7 * 24 * 3600 * 1000; // after which another tab's records go, as it has likely closed

export const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const tab = sessionStorage.getItem("permprune tab") ?? newId();
sessionStorage.setItem("permprune tab", tab);

const done = (request) => new Promise((resolve, reject) => Object.assign(request, { onsuccess: () => resolve(request.result), onerror: reject }));
const opening = indexedDB.open("permprune");
opening.onupgradeneeded = () => opening.result.createObjectStore("kept", { keyPath: ["tab", "name"] });
const database = done(opening);
const store = async () => (await database).transaction("kept", "readwrite").objectStore("kept");

// What is small goes where it is stored at once. The page also works if the browser has no database.
export function keep(name, value) {
  const text = value instanceof Blob ? undefined : JSON.stringify(value ?? null);
  const isSmall = text?.length < SMALL;
  if (isSmall) sessionStorage.setItem(KEPT + name, text);
  else sessionStorage.removeItem(KEPT + name);
  store().then((kept) => {
    if (isSmall) kept.delete([tab, name]);
    else kept.put({ tab, name, value, time: Date.now() });
    kept.transaction.commit(); // now, as the page may be about to go
  }, () => {});
}

async function large() {
  const kept = await store();
  const records = await done(kept.getAll());
  for (const each of records) if (each.tab !== tab && each.time < Date.now() - WEEK) kept.delete([each.tab, each.name]);
  return records.filter((each) => each.tab === tab).map(({ name, value }) => [name, value]);
}

export async function recall() {
  const small = Object.entries(sessionStorage).filter(([name]) => name.startsWith(KEPT));
  return Object.fromEntries([...(await large().catch(() => [])), ...small.map(([name, text]) => [name.slice(KEPT.length), JSON.parse(text)])]);
}
