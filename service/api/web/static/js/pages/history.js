// The lists of jobs and of datasets: one's own, and those shared by others.

import { algorithmTitle } from "../core/algorithms.js";
import { get, path } from "../core/api.js";
import { fill, h, refill } from "../core/dom.js";
import { bytes, counted, duration, moment, number } from "../core/format.js";
import { every, link, remember } from "../core/router.js";
import { isUnfinished } from "../jobs/progress.js";
import { attempt, badge, empty, later } from "../widgets/feedback.js";
import { button } from "../widgets/inputs.js";
import { pageHeader, table, tabs } from "../widgets/layout.js";
import { askToDelete } from "../widgets/records.js";

const PAGE = 50;
const numberCell = (text) => h("td.number", text);

export const jobsPage = (visit) =>
  historyPage(visit, "Jobs", "jobs", ["Method", "Dataset", "State", "Found", "Silhouette", "Took"], (job) => [
    h("a", { href: link(["jobs", job.id]) }, algorithmTitle(job.spec.algorithm)),
    job.dataset_name ?? h("span.muted", "–"),
    badge(job.state),
    numberCell(job.result?.n_clusters == null ? "–" : counted(job.result.n_clusters, "cluster")),
    numberCell(job.result?.silhouette?.toFixed(3) ?? "–"),
    numberCell(job.timings.total == null ? "–" : duration(job.timings.total)),
  ]);

export const datasetsPage = (visit) =>
  historyPage(visit, "Datasets", "datasets", ["Name", "Rows", "Columns", "Size"], (dataset) => [
    h("a", { href: link(["datasets", dataset.id]) }, dataset.name),
    numberCell(number(dataset.n_rows)),
    numberCell(dataset.kind === "table" ? number(dataset.n_columns) : "distances"),
    numberCell(bytes(dataset.size_bytes)),
  ]);

function historyPage({ query, signal }, title, collection, headings, cells) {
  function open(whose) {
    remember({ whose: whose === "shared" ? whose : null });
    return later(list({ collection, headings, cells, shared: whose === "shared" }, signal));
  }
  return [
    pageHeader(title, [], h("a.button.primary", { href: link([]) }, "New analysis")),
    h("div.card", tabs("Whose", { own: "Yours", shared: "Shared with you" }, query.whose, open)),
  ];
}

async function list({ collection, headings, cells, shared }, signal) {
  const fetchPage = (cursor) => get(path(collection), { brief: true, shared, limit: PAGE, cursor }, signal);
  let { items, next } = await fetchPage();
  const [holder, errors] = [h("div"), h("div")];
  const more = button("Show older ones", attempt(errors, loadMore));

  function draw() {
    more.hidden = !next;
    if (!items.length && !next) {
      const advice = shared
        ? "What others share with you appears here."
        : h("a", { href: link([]) }, "Start from a file or an example.");
      return fill(holder, empty(`No ${collection} yet`, advice));
    }
    const rows = items.map((item) => [
      ...cells(item),
      moment(item.created_at),
      shared ? item.shared_by : remover(item),
    ]);
    const titles = [...headings, "Added", shared ? "From" : h("span.unseen", "Actions")];
    const aligned = titles.map((text, at) =>
      rows[0]?.[at].className === "number" ? h("th.number", text) : text,
    );
    refill(holder, table(`The ${collection}`, aligned, rows));
  }

  function remover(item) {
    const forget = () => {
      items = items.filter(({ id }) => id !== item.id);
      draw();
      requestAnimationFrame(() => holder.firstChild.focus()); // The button that had the focus is gone.
    };
    const label = `Delete ${item.name ?? `the job of ${moment(item.created_at)}`}`;
    return h(
      "td.actions",
      button("Delete", () => askToDelete(collection, item, forget), {
        class: "small quiet",
        "aria-label": label,
      }),
    );
  }

  async function loadMore() {
    const page = await fetchPage(next);
    [items, next] = [[...items, ...page.items], page.next];
    draw();
  }

  every(3, signal, async () => {
    if (!holder.isConnected || !items.some(isUnfinished)) return;
    const newest = new Map((await fetchPage()).items.map((item) => [item.id, item]));
    if (items.every(({ id, state }) => (newest.get(id)?.state ?? state) === state)) return;
    items = items.map((item) => newest.get(item.id) ?? item);
    draw();
  });
  draw();
  return [holder, errors, h("div", more)];
}
