// One job: its progress while it runs, and then its results.

import { algorithmTitle, gives } from "../core/algorithms.js";
import { get, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { duration, moment } from "../core/format.js";
import { go, link, remember } from "../core/router.js";
import { choiceName } from "../core/wording.js";
import { figurePanel, figureName } from "../figures/panel.js";
import { withoutDefaults } from "../form/schema.js";
import { clustersSection } from "../jobs/clusters.js";
import { downloads } from "../jobs/downloads.js";
import { isUnfinished, progressCard } from "../jobs/progress.js";
import { showRequest } from "../jobs/request.js";
import { scores } from "../jobs/scores.js";
import { announce, badge, empty, later, notes, prose } from "../widgets/feedback.js";
import { button } from "../widgets/inputs.js";
import { card, pageHeader, tabs } from "../widgets/layout.js";
import { ownerActions } from "../widgets/records.js";

export async function jobPage({ id, query, signal }) {
  const job = await get(path("jobs", id), {}, signal);
  job.canUseDataset = await canUseDataset(job, signal);
  if (isUnfinished(job)) return [header(job), progressCard(job, signal)];
  if (job.state === "succeeded")
    return [header(job), scores(job), notes(job.notes), results(job, query, signal)];
  const cause =
    job.state === "failed"
      ? h("div.notice.danger", prose(job.error.detail))
      : empty("This job was cancelled");
  return [header(job), cause, notes(job.notes)];
}

/** The dataset of a job may have been deleted, or not shared along with it. */
async function canUseDataset({ dataset_name, shared_by, spec }, signal) {
  if (dataset_name == null || !shared_by) return dataset_name != null;
  const lists = [true, false].map((shared) =>
    get(path("datasets"), { shared, brief: true, limit: 1000 }, signal),
  );
  return (await Promise.all(lists)).some(({ items }) => items.some(({ id }) => id === spec.dataset));
}

function header(job) {
  const { spec } = job;
  const form = (query) => link(["datasets", spec.dataset], query);
  const earlier = spec.job ?? spec.centers_of ?? spec.rows?.job;
  const facts = [
    badge(job.state),
    job.canUseDataset ? h("a", { href: form() }, job.dataset_name) : job.dataset_name,
    earlier && h("a", { href: link(["jobs", earlier]) }, "builds on an earlier job"),
    spec.transpose && "columns clustered",
    spec.standardize !== "none" && choiceName(spec.standardize),
    job.timings.total != null && job.device && `${duration(job.timings.total)} on ${job.device}`,
    moment(job.created_at),
    job.shared_by && `shared by ${job.shared_by}`,
  ];
  async function asCode() {
    const dataset = job.canUseDataset ? await get(path("datasets", spec.dataset)) : null;
    showRequest(withoutDefaults(job, dataset));
  }
  const canScore = job.canUseDataset && "labels" in job.arrays && !gives(spec.algorithm, "scores");
  return pageHeader(
    algorithmTitle(spec.algorithm),
    facts,
    job.canUseDataset && h("a.button", { href: form({ from: job.id }) }, "Adjust"),
    canScore && h("a.button", { href: form({ score: job.id }) }, "More scores"),
    button("Copy as code", () => asCode().catch((error) => announce(error.message))),
    ownerActions("jobs", job, () => go(link(["jobs"]))),
  );
}

function results(job, query, signal) {
  if (job.dataset_name == null) {
    return [
      empty("Its dataset is gone", "The tables and figures went with it. The arrays remain."),
      downloads(job, false),
    ];
  }
  return [
    later(figures(job, query.figure, signal)),
    "labels" in job.arrays && later(clustersSection(job, signal)),
    downloads(job, true),
  ];
}

async function figures(job, first, signal) {
  const { items } = await get(path("jobs", job.id, "plots"), {}, signal);
  const columns = job.spec.transpose
    ? []
    : (job.spec.columns ?? []).filter((name) => !job.spec.types?.[name]);
  const source = {
    address: path("jobs", job.id, "plots"),
    job,
    columns: columns.map((name) => ({ name, role: "feature" })),
  };
  function open(kind) {
    if (!signal.aborted) remember({ figure: kind === items[0] ? null : kind });
    return figurePanel(source, kind, signal);
  }
  const labels = Object.fromEntries(items.map((kind) => [kind, figureName(kind)]));
  return items.length > 0 && card("Figures", tabs("Figures", labels, first, open));
}
