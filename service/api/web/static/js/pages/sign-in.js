import { ApiError, call, sessionBase } from "../core/api.js";
import { h } from "../core/dom.js";
import { refresh } from "../core/router.js";
import { attempt, prose } from "../widgets/feedback.js";
import { field } from "../widgets/inputs.js";

const WRONG_TOKEN =
  "That is not a token of this server. Check that you copied all of it, or ask your admin for a new one.";

export function signInPage() {
  const token = h("input", {
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "current-password",
  });
  const errors = h("div");

  async function signIn() {
    const headers = { Authorization: `Bearer ${encodeURI(token.value.trim())}` };
    const session = await call("POST", "v1/session", { headers }).catch((error) => {
      throw error.status === 401 ? new ApiError({ detail: WRONG_TOKEN }) : error;
    });
    sessionBase.set(session.base);
    refresh();
  }
  return h(
    "form.card.stack.sign-in",
    { onsubmit: attempt(errors, signIn) },
    h("img", { src: "assets/logo.svg", alt: "", width: 48, height: 48 }),
    h("div", h("h1", "Sign in"), h("p.muted", "Find the groups in your data, on your lab's own server.")),
    field(
      "Token",
      token,
      prose("Your admin gives you one. On the server, `julei token` prints the admin's own."),
    ),
    errors,
    h("button.primary.large", "Sign in"),
  );
}
