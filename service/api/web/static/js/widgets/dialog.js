import { h, newId } from "../core/dom.js";
import { attempt } from "./feedback.js";
import { button } from "./inputs.js";

export function openDialog(title, ...content) {
  const id = newId();
  const close = () => dialog.close();
  const dialog = h(
    "dialog",
    { "aria-labelledby": id, onclose: () => dialog.remove() },
    h("header", h("h2", { id }, title), button("✕", close, { class: "quiet", "aria-label": "Close" })),
    h("div.stack", content),
  );
  document.body.append(dialog);
  addEventListener("hashchange", close, { once: true });
  dialog.showModal();
  return dialog;
}

/** Ask before something that cannot be undone. A refusal shows in the dialog, which stays open. */
export function confirmThen(question, consequence, verb, action) {
  const errors = h("div");
  const proceed = attempt(errors, async () => {
    await action();
    dialog.close();
  });
  const keep = button("Keep it", () => dialog.close(), { autofocus: true });
  const choices = h("div.row.end", keep, button(verb, proceed, { class: "danger" }));
  const dialog = openDialog(question, h("p", consequence), errors, choices);
}
