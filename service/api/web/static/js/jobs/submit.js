import { call, path } from "../core/api.js";
import { go, link } from "../core/router.js";

/** Queue a job and open its page. The short wait lets a small job skip the progress bar. */
export async function submit(spec, signal, query) {
  const job = await call("POST", path("jobs"), { body: spec, headers: { Prefer: "wait=0.5" } });
  if (!signal.aborted) go(link(["jobs", job.id], query));
}
