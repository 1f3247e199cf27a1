// The part of the address after `#` chooses the page, so bookmarks and Back work with no help from a proxy.

import { loading, problem } from "../widgets/feedback.js";
import { withQuery } from "./api.js";
import { fill, h } from "./dom.js";

const main = document.querySelector("main");
let visit = new AbortController();

/** `link(["jobs", id], {figure: "tree"})`. */
export const link = (parts, query) => withQuery(`#/${parts.map(encodeURIComponent).join("/")}`, query);

export function go(address) {
  if (address === location.hash) refresh();
  else location.hash = address;
}

export const refresh = () => dispatchEvent(new Event("hashchange"));

export function here() {
  const [route, search] = location.hash.replace(/^#\/?/, "").split("?");
  const [section, id] = route.split("/");
  return { section, id, query: Object.fromEntries(new URLSearchParams(search)) };
}

/** Record a choice in the address, without drawing the page again or adding a step for Back. */
export function remember(choices) {
  const address = location.hash.split("?")[0];
  history.replaceState(null, "", withQuery(address, { ...here().query, ...choices }));
}

/** Draw a page. Its `signal` aborts when the user leaves, which stops its requests, timers and figures. */
export async function show(page) {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  fill(main, loading());
  let content;
  try {
    content = await page({ ...here(), signal });
  } catch (error) {
    const title = error.status === 404 ? "Not found" : "This page could not be shown";
    content = [h("h1", title), problem(error), h("p", h("a", { href: link([]) }, "Go to the start page"))];
  }
  if (signal.aborted) return;
  fill(main, content);
  const heading = main.querySelector("h1");
  document.title = `${heading.textContent} · Julei`;
  heading.tabIndex = -1;
  (main.querySelector("[autofocus]") ?? heading).focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** Repeat `action` while the user stays on the page and can see it. A failed round is simply skipped. */
export function every(seconds, signal, action) {
  setTimeout(async () => {
    if (signal.aborted) return;
    if (!document.hidden) await action().catch(() => {});
    every(seconds, signal, action);
  }, 1000 * seconds);
}
