// Telling the user what is happening: waits, errors, notes and empty lists.

import { ApiError } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { mentionedName } from "../core/wording.js";

/** The server's messages mark names with backticks. An option is called what the page calls it. */
export function prose(text) {
  const marked = (name) => (mentionedName(name) ? `“${mentionedName(name)}”` : h("code", name));
  return text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? marked(part) : part));
}

export const loading = () => h("div.loading", { role: "status" }, h("span.spinner"), "Loading…");

export const empty = (title, ...advice) => h("div.empty", h("strong", title), h("p", advice));

export function problem(error) {
  if (error.name === "AbortError") return null;
  if (!(error instanceof ApiError)) console.error(error);
  // Pointers to the API's routes and query options are no help here.
  const message = error.message.replace(/ (GET \/v1\/\S+ lists|Pass (kind|decimal|header_row)=)[^"']*$/, "");
  return h("div.notice.danger", { role: "alert" }, prose(message));
}

export function notes(list) {
  const items = list.map((note) => h("li", prose(note.message)));
  return items.length > 0 && h("ul.notice.notes", { "aria-label": "Notes" }, items);
}

export const badge = (state) => h("span.badge", { "data-state": state }, state);

export const swatch = (color) => h("span.swatch", { style: { background: color } });

/** Show a short message, and have screen readers speak it. */
export function announce(text) {
  const toast = h("div.toast", text);
  fill(document.getElementById("announcer"), toast);
  setTimeout(() => toast.remove(), 4000);
}

/** A placeholder that becomes what `content` resolves to, or its error. */
export function later(content) {
  const holder = h("div.stack", loading());
  content.catch(problem).then((result) => fill(holder, result));
  return holder;
}

/** A listener that runs `action`, ignores presses until it ends, and shows its error in `errors`. */
export function attempt(errors, action) {
  return async (event) => {
    event.preventDefault();
    const button = event.submitter ?? event.currentTarget;
    if (button.ariaBusy === "true") return;
    button.ariaBusy = "true"; // Disabling it would drop the keyboard's focus.
    fill(errors);
    try {
      await action(event);
    } catch (error) {
      fill(errors, problem(error)).scrollIntoView({ block: "nearest" });
    } finally {
      button.ariaBusy = null;
    }
  };
}
