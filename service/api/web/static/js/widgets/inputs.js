// Labelled controls.

import { h, newId } from "../core/dom.js";
import { announce } from "./feedback.js";

export const button = (label, onclick, attributes) =>
  h("button", { type: "button", onclick, ...attributes }, label);

export function field(label, input, hint) {
  input.id ||= newId();
  const help = hint && h("small", { id: newId() }, hint);
  if (help) input.setAttribute("aria-describedby", help.id);
  const caption = h("label", { for: input.id }, label);
  return input.type === "checkbox"
    ? h("div.field.check", input, caption, help)
    : h("div.field", caption, input, help);
}

/** `choices` are `[value, label]` pairs. */
export function select(choices, chosen, attributes = {}) {
  const options = choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", attributes, options);
}

/** Text to be pasted elsewhere, with a button that copies it. */
export function copyable(text, label) {
  const block = h("pre", { tabindex: 0, role: "group", "aria-label": label }, text);
  async function copy() {
    getSelection().selectAllChildren(block);
    // A lab's server often has plain HTTP, where browsers withhold the clipboard's API.
    const written = navigator.clipboard?.writeText(text).then(
      () => true,
      () => false,
    );
    const isCopied = (await written) || document.execCommand("copy");
    announce(isCopied ? "Copied." : "Selected. Press Ctrl+C to copy it.");
  }
  return h("div.copyable", block, button("Copy", copy, { class: "small", "aria-label": `Copy ${label}` }));
}
