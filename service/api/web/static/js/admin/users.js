import { call, get, path } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { bytes, moment, number } from "../core/format.js";
import { showToken } from "../pages/account.js";
import { confirmThen, openDialog } from "../widgets/dialog.js";
import { attempt, badge } from "../widgets/feedback.js";
import { button, field } from "../widgets/inputs.js";
import { table } from "../widgets/layout.js";

const GB = 1e9;

export async function usersPanel(signal) {
  const name = h("input", { type: "text", required: true, maxlength: 64, autocapitalize: "none" });
  const [holder, errors] = [h("div"), h("div")];

  async function list() {
    const { items } = await get(path("users"), {}, signal);
    const row = (user) => [
      user.name,
      badge(user.disabled ? "disabled" : user.is_admin ? "admin" : "user"),
      bytes(user.used_disk_bytes),
      user.max_disk_bytes ? bytes(user.max_disk_bytes) : "Default",
      user.max_jobs ? number(user.max_jobs) : "Default",
      moment(user.created_at),
      h(
        "td.actions",
        button("Manage", () => manage(user, list), { class: "small", "aria-label": `Manage ${user.name}` }),
      ),
    ];
    const actions = h("span.unseen", "Actions");
    const headings = ["Name", "Role", "Disk used", "Disk limit", "Job limit", "Added", actions];
    fill(holder, table("Users", headings, items.map(row)));
  }

  async function add() {
    const user = await call("POST", path("users"), { body: { name: name.value.trim() } });
    name.value = "";
    showToken(`The token for ${user.name}`, user.token);
    await list();
  }
  await list();
  const form = h(
    "form.row.entry",
    { onsubmit: attempt(errors, add) },
    field("New user's name", name),
    h("button.primary", "Add"),
  );
  return [holder, form, errors];
}

function manage(user, onChange) {
  const address = (...rest) => path("users", user.name, ...rest);
  const limit = (value, step) =>
    h("input", { type: "number", min: step === 1 ? 1 : 0.001, step, value, placeholder: "Default" });
  const [isAdmin, disabled] = [user.is_admin, user.disabled].map((checked) =>
    h("input", { type: "checkbox", checked }),
  );
  const [disk, jobs] = [
    limit(user.max_disk_bytes && user.max_disk_bytes / GB, "any"),
    limit(user.max_jobs, 1),
  ];
  const errors = h("div");

  async function apply(method, body) {
    await call(method, address(), { body });
    dialog.close();
    await onChange();
  }
  const save = () =>
    apply("PATCH", {
      is_admin: isAdmin.checked,
      disabled: disabled.checked,
      max_disk_bytes: Math.round(disk.value * GB) || null,
      max_jobs: Number(jobs.value) || null,
    });
  async function issue() {
    const { token } = await call("POST", address("tokens"), { body: { name: "from an admin" } });
    showToken(`A new token for ${user.name}`, token);
  }
  const loss = "All their datasets, jobs and tokens go too, for good. Disabling them would keep their data.";
  const remove = () => confirmThen(`Remove ${user.name}?`, loss, "Remove", () => apply("DELETE"));
  const form = h(
    "form.stack",
    { onsubmit: attempt(errors, save) },
    field("Admin", isAdmin, "Manages users, and sees the whole queue."),
    field("Disabled", disabled, "Cannot sign in. Their data stays."),
    h("div.fields", field("Disk limit, in GB", disk), field("Most unfinished jobs", jobs)),
    errors,
    h(
      "div.row",
      h("button.primary", "Save"),
      button("Issue a token", attempt(errors, issue)),
      button("Remove", remove, { class: "quiet" }),
    ),
  );
  const dialog = openDialog(user.name, form);
}
