// Each cluster's size, traits and members, a page of clusters at a time.

import { gives } from "../core/algorithms.js";
import { get, path } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { counted, number, percent } from "../core/format.js";
import { link } from "../core/router.js";
import { clusterName } from "../core/wording.js";
import { openDialog } from "../widgets/dialog.js";
import { later, problem, swatch } from "../widgets/feedback.js";
import { button } from "../widgets/inputs.js";
import { card, pager } from "../widgets/layout.js";
import { profiles } from "./profiles.js";

const PAGE = 12;
const MOST_COLUMNS = 40;
const MOST_MEMBERS = 100_000;
const MEMBERS_PAGE = 300;
const NOTABLE_EFFECT = 0.3;

const memberName = (member) => (typeof member === "number" ? `row ${member}` : member);

/** As opposed to learning known classes, placing new rows or scoring given labels. */
const findsClusters = (algorithm) => gives(algorithm, "labels") && !gives(algorithm, "classes");

export async function clustersSection(job, signal) {
  const read = (query) => get(path("jobs", job.id, "clusters"), { columns: MOST_COLUMNS, ...query }, signal);
  const [cards, table] = [h("div.clusters"), h("div")];
  const canSplit = job.canUseDataset && findsClusters(job.spec.algorithm);
  const values = job.result.label_values; // A column's own labels, as the figures show them.
  const nameOf = ({ cluster }) =>
    values && cluster >= 0 ? `${job.spec.label_column}: ${values[cluster]}` : clusterName(cluster);
  let latest;

  async function show(cursor) {
    const request = (latest = read({ cursor, limit: PAGE, members: 0 }));
    const { items, noise, overall } = await request;
    if (request !== latest) return;
    const clusters = (noise ? [...items, noise] : items).map((each) => ({ ...each, name: nameOf(each) }));
    const splitLink = ({ cluster }) => link(["datasets", job.spec.dataset], { from: job.id, cluster });
    fill(
      cards,
      clusters.map((each) => clusterCard(each, overall.size, read, canSplit && splitLink(each))),
    );
    fill(table, profiles(clusters, overall, job.spec, MOST_COLUMNS));
  }
  await show(0);
  const move = (offset) => show(offset).catch((error) => fill(cards, problem(error)));
  return [card("Clusters", pager("Clusters", job.result.n_clusters, PAGE, move), cards), table];
}

function clusterCard(cluster, total, read, splitLink) {
  const { name } = cluster;
  const traits = cluster.distinctive.filter(({ effect }) => Math.abs(effect) >= NOTABLE_EFFECT).slice(0, 3);
  const listMembers = () =>
    openDialog(`${name}: ${counted(cluster.size, "member")}`, later(members(cluster, read)));
  return h(
    "article.cluster",
    { style: { "--cluster": cluster.color, "--share": cluster.size / total } },
    h(
      "div.row.spread",
      h("h3", swatch(cluster.color), name),
      h("span.muted", `${counted(cluster.size, "member")}, ${percent(cluster.size / total)}`),
    ),
    h("div.share"),
    traits.length > 0 && h("ul.plain.traits", traits.map(trait)),
    cluster.typical.length > 0 &&
      h("p", h("span.muted", "Typical: "), cluster.typical.map(memberName).join(", ")),
    h(
      "div.row",
      button("Members", listMembers, { class: "small", "aria-label": `Members of ${name}` }),
      splitLink &&
        cluster.size > 2 &&
        h(
          "a.button.small.quiet",
          { href: splitLink, "aria-label": `Split ${name} further` },
          "Split further",
        ),
    ),
  );
}

function trait({ column, level, value, overall, effect }) {
  const [subject, format] = level == null ? [column, number] : [`${column}: ${level}`, percent];
  const direction = h(
    effect > 0 ? "span.higher" : "span.lower",
    level != null ? "Often" : effect > 0 ? "High" : "Low",
  );
  return h(
    "li",
    direction,
    h("span", subject, " ", h("small", `${format(value)}, against ${format(overall)} overall`)),
  );
}

async function members({ cluster, size }, read) {
  const page = await read({ cursor: Math.max(cluster, 0), limit: 1, members: MOST_MEMBERS, columns: 0 });
  const names = (cluster < 0 ? page.noise : page.items[0]).members.map(memberName);
  const [list, paging] = [h("ul.plain.members"), h("div")];
  const search = h("input", {
    type: "search",
    placeholder: "Find a member",
    "aria-label": "Find a member",
    oninput: filter,
  });

  function filter() {
    const text = search.value.toLowerCase();
    const found = names.filter((name) => name?.toLowerCase().includes(text));
    const draw = (from) =>
      fill(
        list,
        found.length
          ? found.slice(from, from + MEMBERS_PAGE).map((name) => h("li", name))
          : h("li.muted", "None found."),
      );
    fill(paging, pager("Members", found.length, MEMBERS_PAGE, draw));
    draw(0);
  }
  filter();
  return [
    search,
    list,
    paging,
    size > names.length && h("small", `These are the first ${number(names.length)}. The table has them all.`),
  ];
}
