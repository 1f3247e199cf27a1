// Cutting a drawn tree in the browser, so that the clusters follow the pointer with no round trip.
// A node is a leaf, or the number of leaves plus a link. Links come in the order of their merges.

/** Each link's height, raised where need be so that none is below an earlier one. */
export function risingHeights({ y }) {
  let highest = 0;
  return y.map(([, height]) => (highest = Math.max(highest, height)));
}

export const countAt = (heights, height) => 1 + heights.filter((each) => each > height).length;

/** Halfway between the last link that a cut into k clusters keeps, and the first that it undoes. */
export const heightFor = (heights, k, ceiling) =>
  ((heights.at(-k) ?? 0) + (k > 1 ? heights.at(1 - k) : ceiling)) / 2;

/** Undo the last k − 1 links. Returns the clusters, largest first, and each node's (undefined above the cut). */
export function cutInto(k, { children }, leaves) {
  const nLeaves = leaves.sizes.length;
  const nKept = 2 * nLeaves - k;
  const clusterOf = [];
  const clusters = [];
  for (let node = nKept - 1; node >= 0; node--) {
    if (!clusterOf[node]) clusters.push((clusterOf[node] = { size: 0, leaves: [] }));
    if (node >= nLeaves) for (const child of children[node - nLeaves]) clusterOf[child] = clusterOf[node];
  }
  for (const [leaf, size] of leaves.sizes.entries()) {
    clusterOf[leaf].size += size;
    clusterOf[leaf].leaves.push(leaf);
  }
  // Among equals the job's own numbering decides, so that its cut has the colours of its other figures.
  const rank = (cluster) => leaves.clusters[cluster.leaves[0]] ?? 0;
  clusters.sort((a, b) => b.size - a.size || rank(a) - rank(b) || a.leaves[0] - b.leaves[0]);
  for (const [number, cluster] of clusters.entries()) cluster.number = number;
  return { clusters, clusterOf };
}
