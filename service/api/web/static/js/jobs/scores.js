// A job's headline numbers.

import { number } from "../core/format.js";
import { fieldName } from "../core/wording.js";
import { tiles } from "../widgets/layout.js";

const HIGHER = "Higher is better";
const LOWER = "Lower is better";
const AGREEMENT = "1 is full agreement";
const REMARKS = {
  n_clusters: null,
  noise: null,
  silhouette: "Near 1: well apart. Near 0: overlapping",
  cophenetic: "Near 1: the tree keeps the distances",
  dunn: HIGHER,
  calinski_harabasz: HIGHER,
  log_likelihood: HIGHER,
  davies_bouldin: LOWER,
  davies_bouldin_pairwise: LOWER,
  bic: LOWER,
  aic: LOWER,
  adjusted_rand: AGREEMENT,
  rand: AGREEMENT,
  nmi: AGREEMENT,
  jaccard: AGREEMENT,
  fowlkes_mallows: AGREEMENT,
};
const SAID_ELSEWHERE = ["k", "converged"];

export function scores({ result }) {
  const remarks = {
    ...REMARKS,
    n_clusters: result.sweep && `The best of ${result.sweep.length} values tried`,
    n_iter: result.converged ? "Converged" : "Did not converge",
  };
  const names = new Set([...Object.keys(REMARKS).filter((name) => name in result), ...Object.keys(result)]);
  const isShown = (name) =>
    !SAID_ELSEWHERE.includes(name) && (typeof result[name] === "number" || result[name] === null);
  const entries = [...names]
    .filter(isShown)
    .map((name) => [fieldName(name), number(result[name]), remarks[name]]);
  if (result.classes)
    entries.unshift(["Classes", number(result.classes.length), result.classes.slice(0, 5).join(", ")]);
  return tiles(entries);
}
