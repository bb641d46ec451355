// Calls to the server. A refusal becomes an error with the server's own line.

export class Unreachable extends Error {
  message = "The studio's server does not answer. Start it again: your song is saved";
}

export async function request(path, options) {
  let response;
  try {
    response = await fetch(`/api/${path}`, options);
  } catch (error) {
    throw error.name === "AbortError" ? error : new Unreachable();
  }
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.error ?? "Something unexpected went wrong: see the studio's terminal");
}

export async function get(path) {
  return (await request(path)).json();
}

export async function post(path, fields = {}) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(fields) })).json();
}

/** A function that loads something once, unless that fails. */
export function once(load) {
  let loading = null;
  return () =>
    (loading ??= load().catch((error) => {
      loading = null;
      throw error;
    }));
}

export const choices = once(() => get("choices"));
