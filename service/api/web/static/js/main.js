// Chooses the page for the address, or the sign-in page while there is no session.

import { loadAlgorithms } from "./core/algorithms.js";
import { call, get, path, sessionBase } from "./core/api.js";
import { fill, h } from "./core/dom.js";
import { here, link, refresh, show } from "./core/router.js";
import { accountPage } from "./pages/account.js";
import { adminPage } from "./pages/admin.js";
import { datasetPage } from "./pages/dataset.js";
import { datasetsPage, jobsPage } from "./pages/history.js";
import { jobPage } from "./pages/job.js";
import { signInPage } from "./pages/sign-in.js";
import { startPage } from "./pages/start.js";
import { announce } from "./widgets/feedback.js";
import { button } from "./widgets/inputs.js";

const LISTS = new Map([
  ["datasets", datasetsPage],
  ["jobs", jobsPage],
  ["account", accountPage],
  ["admin", adminPage],
]);
const RECORDS = new Map([
  ["datasets", datasetPage],
  ["jobs", jobPage],
]);
let known = {}; // `{base, user}`. Another tab may sign in as someone else, which changes the base.

async function currentPage(visit) {
  const base = sessionBase.get();
  if (base !== known.base) known = { base, user: base && (await get(path("me"))) };
  const { user } = known;
  fill(document.querySelector("nav"), user && navigation(user));
  if (!user) return signInPage();
  await loadAlgorithms();
  const page = (visit.id ? RECORDS : LISTS).get(visit.section) ?? startPage;
  return page({ ...visit, user });
}

function navigation(user) {
  const entry = (section, label) =>
    h("a", { href: link([section]), "aria-current": here().section === section && "page" }, label);
  const signOut = () => call("DELETE", path("session")).then(endSession, (error) => announce(error.message));
  return [
    entry("", "New"),
    entry("datasets", "Datasets"),
    entry("jobs", "Jobs"),
    user.is_admin && entry("admin", "Server"),
    h("span.gap"),
    entry("account", "Tokens"),
    button(["Sign out", h("span.who", ` ${user.name}`)], signOut, { class: "quiet" }),
  ];
}

function endSession() {
  sessionBase.clear();
  refresh();
}

addEventListener("hashchange", () => show(currentPage));
addEventListener("signedout", endSession);
// Chromium keeps some of the boxes that it drew while the CJK font was loading. This shapes the text again.
document.fonts.addEventListener("loadingdone", () => {
  document.body.style.textRendering = "optimizeLegibility";
});
document.getElementById("skip").addEventListener("click", () => document.querySelector("main").focus());
refresh();
