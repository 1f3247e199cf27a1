// Following a job until it ends.

import { call, get, path } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { percent } from "../core/format.js";
import { refresh } from "../core/router.js";
import { sentence } from "../core/wording.js";
import { attempt, prose } from "../widgets/feedback.js";
import { button } from "../widgets/inputs.js";

const RETRY_SECONDS = 3;

export const isUnfinished = ({ state }) => state === "queued" || state === "running";

export function progressCard(job, signal) {
  const [stage, detail, errors] = [h("h2", { "aria-live": "polite" }), h("p.muted"), h("div")];
  const bar = h("progress", { "aria-label": "Progress of this stage" });

  function update({ state, progress, queue }) {
    const isWaiting = state === "queued";
    const title = !isWaiting
      ? sentence(progress.stage)
      : queue
        ? `Number ${queue.position} in the queue`
        : "Waiting";
    if (stage.textContent !== title) fill(stage, title);
    fill(detail, isWaiting ? prose(queue?.message ?? "") : `${percent(progress.fraction)} of this stage`);
    if (isWaiting) bar.removeAttribute("value");
    else bar.value = progress.fraction;
    const shown = document.querySelector(".page-header .badge");
    if (shown && isUnfinished({ state })) fill(shown, (shown.dataset.state = state));
  }
  update(job);
  follow(job.id, update, () => fill(detail, "The server is not answering. Trying again…"), signal);

  const cancel = attempt(errors, () => call("POST", path("jobs", job.id, "cancel")));
  return h(
    "div.card.stack.running",
    h("div", stage, detail),
    bar,
    h(
      "div.row.spread",
      h("small", "You can close this page. The job goes on, and is listed under Jobs."),
      !job.shared_by && button("Cancel", cancel),
    ),
    errors,
  );
}

/** A hidden tab closes its stream, as a browser allows a server only six connections. */
function follow(id, onProgress, onOutage, signal) {
  let events;
  function connect() {
    events?.close();
    if (document.hidden || signal.aborted) return;
    events = new EventSource(path("jobs", id, "events"));
    events.addEventListener("progress", ({ data }) => onProgress(JSON.parse(data)));
    events.addEventListener("end", refresh);
    events.addEventListener("error", recover);
  }
  // A stream does not say why it broke. The job may be deleted, the session over, or the server restarting.
  async function recover() {
    events.close();
    const error = await get(path("jobs", id), {}, signal).then(
      () => null,
      (reason) => reason,
    );
    if (signal.aborted) return;
    if (error?.status < 500) return refresh();
    if (error) onOutage();
    setTimeout(connect, 1000 * RETRY_SECONDS);
  }
  document.addEventListener("visibilitychange", connect, { signal });
  signal.addEventListener("abort", connect);
  connect();
}
