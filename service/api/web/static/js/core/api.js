// Calls to the public API. Addresses are relative, so the page works under a proxy's sub-path.

export class ApiError extends Error {
  constructor({ status, code, detail }) {
    super(detail);
    Object.assign(this, { status, code });
  }
}

export const unreachable = () =>
  new ApiError({
    code: "unreachable",
    detail: "The server did not answer. Check your connection, then try again.",
  });

const BASE_KEY = `julei session at ${location.pathname}`;

/** The path under which the session's cookie is good. Without the cookie it opens nothing. */
export const sessionBase = {
  get: () => localStorage.getItem(BASE_KEY),
  set: (base) => localStorage.setItem(BASE_KEY, base),
  clear: () => localStorage.removeItem(BASE_KEY),
};

/** `path("jobs", id, "cancel")`. Each part is escaped, as ids and names may come from the address bar. */
export const path = (...parts) => `${sessionBase.get() ?? "."}/v1/${parts.map(encodeURIComponent).join("/")}`;

export function withQuery(address, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  return String(given) ? `${address}?${given}` : address;
}

/** The error that a refusal stands for. A proxy's own refusals are not JSON. */
export function refusal(status, text) {
  if (status === 401 && sessionBase.get()) dispatchEvent(new Event("signedout"));
  try {
    const problem = JSON.parse(text);
    if (typeof problem.detail === "string") return new ApiError(problem);
  } catch {}
  const advice =
    status === 413 ? "A proxy in front of it refuses files this large." : "Try again in a moment.";
  return new ApiError({ status, detail: `The server answered with error ${status}. ${advice}` });
}

/** The response, if it is a success. */
export async function send(method, address, { query, body, headers, signal } = {}) {
  const response = await fetch(withQuery(address, query), {
    method,
    signal,
    headers: { ...(body && { "Content-Type": "application/json" }), ...headers },
    body: body && JSON.stringify(body),
  }).catch((error) => {
    throw signal?.aborted ? error : unreachable();
  });
  if (!response.ok) throw refusal(response.status, await response.text());
  return response;
}

export async function call(method, address, options) {
  const response = await send(method, address, options);
  return response.status === 204 ? null : response.json();
}

export const get = (address, query, signal) => call("GET", address, { query, signal });
