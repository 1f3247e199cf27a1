// What the server is doing now: its queue and its devices, kept up to date.

import { algorithmTitle } from "../core/algorithms.js";
import { call, get, path } from "../core/api.js";
import { h, refill } from "../core/dom.js";
import { bytes, counted, duration, moment, number, percent } from "../core/format.js";
import { every } from "../core/router.js";
import { sentence } from "../core/wording.js";
import { confirmThen } from "../widgets/dialog.js";
import { badge, empty, notes } from "../widgets/feedback.js";
import { button } from "../widgets/inputs.js";
import { card, table, tiles } from "../widgets/layout.js";

export async function activityPanel(signal) {
  const [totals, jobs, devices] = [h("div.stack"), h("div.stack"), h("div")];

  async function update() {
    const [system, queue] = await Promise.all([
      get(path("system"), {}, signal),
      get(path("queue"), {}, signal),
    ]);
    refill(totals, summary(system));
    refill(jobs, queueTables(queue));
    refill(devices, deviceTable(system.workers));
    return system;
  }
  const { version } = await update();
  every(2, signal, update);
  return { version, element: [totals, card("Queue", jobs), card("Devices", devices)] };
}

function summary({ queue, hosts, free_disk_bytes, gpu_problem }) {
  const total = (key) => bytes(hosts.reduce((sum, host) => sum + host[key], 0));
  return [
    tiles([
      ["Running", number(queue.running)],
      ["Waiting", number(queue.queued)],
      ["Memory reserved", total("reserved_bytes"), `of ${total("budget_bytes")}`],
      ["Free disk", bytes(free_disk_bytes)],
    ]),
    gpu_problem && notes([{ message: gpu_problem }]),
  ];
}

function queueTables({ items, users }) {
  const cancel = ({ id, user }) =>
    confirmThen(`Cancel this job of ${user}?`, "Its work so far is lost.", "Cancel the job", () =>
      call("POST", path("queue", id, "cancel")),
    );
  const job = (each) => [
    each.user,
    algorithmTitle(each.algorithm),
    badge(each.state),
    h(
      "td.wrapped",
      each.queue
        ? `${each.queue.position}. ${each.queue.message}`
        : `${sentence(each.progress.stage)}, ${percent(each.progress.fraction)}`,
    ),
    bytes(each.memory_bytes),
    moment(each.created_at),
    h(
      "td.actions",
      button("Cancel", () => cancel(each), {
        class: "small quiet",
        "aria-label": `Cancel this job of ${each.user}`,
      }),
    ),
  ];
  const share = ({ name, running, queued, device_seconds }) => [
    name,
    number(running),
    number(queued),
    duration(device_seconds),
  ];
  const headings = ["User", "Method", "State", "Progress", "Memory", "Added", h("span.unseen", "Actions")];
  return [
    items.length
      ? table("Unfinished jobs", headings, items.map(job))
      : empty("Nothing is running or waiting"),
    users.length > 0 &&
      table("Recent use", ["User", "Running", "Waiting", "Recent device time"], users.map(share)),
  ];
}

function deviceTable(workers) {
  const row = ({ name, host, model, threads, state, problem, memory }) => [
    name,
    host,
    model ? `${model}, ${bytes(memory.device_total_bytes)}` : `CPU, ${counted(threads, "thread")}`,
    h("td.wrapped", badge(state), problem && h("small", ` ${problem}`)),
    bytes(memory.host_bytes),
    bytes(memory.cached_bytes),
  ];
  return table(
    "Devices",
    ["Worker", "Host", "Device", "State", "Host memory", "Cached rows"],
    workers.map(row),
  );
}
