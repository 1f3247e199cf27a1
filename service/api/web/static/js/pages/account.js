// One's own tokens, for Python, the command line and other browsers.

import { call, get, path } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { moment } from "../core/format.js";
import { refresh } from "../core/router.js";
import { confirmThen, openDialog } from "../widgets/dialog.js";
import { attempt } from "../widgets/feedback.js";
import { button, copyable, field } from "../widgets/inputs.js";
import { card, pageHeader, table } from "../widgets/layout.js";

const CONSEQUENCE =
  "Programs that use it stop working, and browsers that signed in with it are signed out, this one included.";
const LAST_TOKEN = "It is your only token, so you will need an admin to let you in again.";

export async function accountPage({ user, signal }) {
  const tokens = (...id) => path("users", user.name, "tokens", ...id);
  const purpose = h("input", { type: "text", required: true, maxlength: 100, placeholder: "My laptop" });
  const [holder, history, errors] = [h("div"), h("div"), h("div")];

  async function list() {
    const { items, issued_by_admins } = await get(tokens(), {}, signal);
    const row = ({ id, name, created_at, last_used_at }) => {
      const consequence = items.length > 1 ? CONSEQUENCE : `${CONSEQUENCE} ${LAST_TOKEN}`;
      const revoke = () =>
        confirmThen(`Revoke “${name}”?`, consequence, "Revoke", () =>
          call("DELETE", tokens(id)).then(refresh),
        );
      const action = button("Revoke", revoke, { class: "small quiet", "aria-label": `Revoke ${name}` });
      return [name, moment(created_at), moment(last_used_at), h("td.actions", action)];
    };
    fill(holder, table("Tokens", ["For", "Made", "Last used", h("span.unseen", "Actions")], items.map(row)));
    fill(history, issued_by_admins.length > 0 && adminIssuedTokens(issued_by_admins));
  }

  async function issue() {
    const { token } = await call("POST", tokens(), { body: { name: purpose.value } });
    purpose.value = "";
    showToken("Your new token", token);
    await list();
  }
  await list();
  return [
    pageHeader("Tokens", [`Signed in as ${user.name}`, h("a", { href: "docs" }, "The API's reference")]),
    card(
      "Your tokens",
      h(
        "p.muted",
        "A token lets Python, the command line or another browser act as you. Make one for each place that you work from.",
      ),
      holder,
      h(
        "form.row.entry",
        { onsubmit: attempt(errors, issue) },
        field("What a new token is for", purpose),
        h("button.primary", "Make a token"),
      ),
      errors,
    ),
    history,
  ];
}

function adminIssuedTokens(issued) {
  const row = ({ name, issued_by, created_at, last_used_at, revoked_at }) => [
    name,
    issued_by,
    ...[created_at, last_used_at, revoked_at].map(moment),
  ];
  return card(
    "Issued by admins",
    h("p.muted", "Whoever held one of these could act as you. They stay in this list after they are revoked."),
    table("Tokens issued by admins", ["For", "Admin", "Made", "Last used", "Revoked"], issued.map(row)),
  );
}

export function showToken(title, token) {
  openDialog(
    title,
    h("p", "Copy it now, and keep it like a password. It cannot be shown again."),
    copyable(token, "the token"),
  );
}
