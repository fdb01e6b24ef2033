// Requests. Addresses are relative, so that each carries the token in the page's own.

/** The server gave no answer, or is another one that does not know our token. */
export class Gone extends Error {}
/** The window was changed elsewhere since this tab read it. */
export class Stale extends Error {}

/** `form` is how to read the body: "json", "blob" or "arrayBuffer". */
export async function request(path, form, options) {
  let response;
  let body;
  try {
    response = await fetch(`api/${path}`, options);
    body = await (response.ok ? response[form]() : response.text());
  } catch {
    throw new Gone();
  }
  if (response.ok) return { body, headers: response.headers };
  if (response.status === 403) throw new Gone();
  if (response.status === 409) throw new Stale();
  if (response.status === 400) throw new Error(JSON.parse(body).error);
  throw new Error(`SpeckDet failed with status ${response.status}. Its terminal may say why.`);
}

const json = (path, options) => request(path, "json", options).then(({ body }) => body);

export const get = (path, query = {}) => json(`${path}?${new URLSearchParams(query)}`);

let lastPost = Promise.resolve();

/** Changes are sent one after another, so that they arrive in the order in which they were made. */
export function post(path, message) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(message) };
  const reply = lastPost.then(() => json(path, options));
  lastPost = reply.catch(() => {});
  return reply;
}

/** Wraps a fetch so that one runs at a time, and a last one always follows the last call. */
export function coalesced(work) {
  let running = null;
  let again = false;
  async function run() {
    try {
      do {
        again = false;
        await work();
      } while (again);
    } finally {
      running = null;
    }
  }
  return () => {
    again = true;
    running ??= run();
    return running;
  };
}
