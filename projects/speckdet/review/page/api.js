// Requests. Addresses are relative, so that each carries the token in the page's own.

/** The server gave no answer, or is another one that does not know our token. */
export class Gone extends Error {}
/** The window was changed elsewhere since this tab read it. */
export class Stale extends Error {}

export async function request(path, options) {
  let response;
  let body;
  try {
    response = await fetch(`api/${path}`, options);
    body = await response.blob();
  } catch {
    throw new Gone();
  }
  if (response.ok) return { body, headers: response.headers };
  if (response.status === 403) throw new Gone();
  if (response.status === 409) throw new Stale();
  if (response.status === 400) throw new Error(JSON.parse(await body.text()).error);
  throw new Error(`SpeckDet failed with status ${response.status}. Its terminal may say why.`);
}

const json = async ({ body }) => JSON.parse(await body.text());

export const get = (path, query = {}) => request(`${path}?${new URLSearchParams(query)}`).then(json);

let lastPost = Promise.resolve();

/** Changes are sent one after another, so that they arrive in the order in which they were made. */
export function post(path, message) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(message) };
  const reply = lastPost.then(() => request(path, options)).then(json);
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
