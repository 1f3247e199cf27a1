// What an owner can do with a dataset or a job: share it and delete it.

import { call, get, path } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { link } from "../core/router.js";
import { confirmThen, openDialog } from "./dialog.js";
import { announce, attempt, problem } from "./feedback.js";
import { button, copyable, field } from "./inputs.js";

const WORDING = {
  datasets: {
    noun: "dataset",
    reveals: "They can see its rows and run jobs of their own on it. They cannot change or delete it.",
    loses: "Its jobs keep their scores and arrays, but lose their tables and figures. This cannot be undone.",
  },
  jobs: {
    noun: "job",
    reveals:
      "They can see its results, which include the rows of its dataset. They cannot change or delete it.",
    loses: "It is stopped if need be, and its results are removed. This cannot be undone.",
  },
};

export function ownerActions(collection, record, onDeleted) {
  if (record.shared_by) return [];
  const remove = () => askToDelete(collection, record, onDeleted);
  return [button("Share", () => share(collection, record.id)), button("Delete", remove, { class: "quiet" })];
}

export function askToDelete(collection, { id, name }, onDeleted) {
  const { noun, loses } = WORDING[collection];
  confirmThen(`Delete ${name ?? `this ${noun}`}?`, loses, "Delete", async () => {
    await call("DELETE", path(collection, id));
    announce(`The ${noun} is deleted.`);
    onDeleted();
  });
}

function share(collection, id) {
  const { noun, reveals } = WORDING[collection];
  const name = h("input", { type: "text", required: true, autofocus: true, autocapitalize: "none" });
  const [readers, errors] = [h("ul.plain", { "aria-label": "Shared with", "aria-live": "polite" }), h("div")];
  const shares = (...user) => path(collection, id, "shares", ...user);

  async function list() {
    const { items } = await get(shares());
    fill(readers, items.length ? items.map(reader) : h("li.muted", "Only you can see it."));
  }
  function reader({ user }) {
    const withdraw = attempt(errors, () =>
      call("DELETE", shares(user))
        .then(list)
        .then(() => name.focus()),
    );
    return h(
      "li.row.spread",
      user,
      button("Withdraw", withdraw, { class: "small", "aria-label": `Withdraw from ${user}` }),
    );
  }
  async function add() {
    await call("PUT", shares(name.value.trim()));
    name.value = "";
    await list();
  }
  list().catch((error) => fill(errors, problem(error)));
  openDialog(
    `Share this ${noun}`,
    h("p", reveals),
    h(
      "form.row.entry",
      { onsubmit: attempt(errors, add) },
      field("User's name", name),
      h("button.primary", "Share"),
    ),
    errors,
    readers,
    copyable(new URL(link([collection, id]), location.href).href, "the link"),
  );
}
