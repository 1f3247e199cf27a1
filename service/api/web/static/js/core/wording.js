// Plain words for the API's names. A name that is not listed is shown as it is, so a new option needs no entry.

// The options and figures that the server's notes and refusals point to.
const MENTIONED = {
  class_column: "Known classes",
  decimal: "Decimal mark",
  delimiter: "Separator",
  encoding: "Encoding",
  header_row: "Column names",
  init: "Start",
  k_distance: "Choice of eps",
  max_iter: "Most iterations",
  metric: "Distance",
  missing: "Missing cells",
  n_init: "Restarts",
  na_values: "Cells that mean missing",
  name_column: "Row names",
  sheet: "Sheet",
  standardize: "Scaling",
  variable: "Variable",
};

const FIELDS = {
  ...MENTIONED,
  C: "Cost (C)",
  against: "Second dataset",
  centers: "Centres",
  centers_of: "Cluster the centres of",
  cut: "Cut the tree by",
  eps: "Radius (eps)",
  job: "Earlier job",
  k: "k",
  kind: "Content",
  min_cluster_size: "Smallest cluster",
  min_samples: "Rows in a neighbourhood",
  p: "Exponent (p)",
  standardize_axis: "Scale each of the",
  tol: "Tolerance",
  // Results and arrays.
  aic: "AIC",
  bic: "BIC",
  calinski_harabasz: "Calinski–Harabasz",
  cophenetic: "Cophenetic correlation",
  davies_bouldin: "Davies–Bouldin",
  davies_bouldin_pairwise: "Davies–Bouldin, pairwise",
  fowlkes_mallows: "Fowlkes–Mallows",
  adjusted_rand: "Adjusted Rand",
  n_clusters: "Clusters",
  n_iter: "Iterations",
  n_support: "Support rows",
  nmi: "NMI",
  noise: "Rows of noise",
};

const CHOICES = {
  asymmetric: "Present or absent",
  binary: "Two values",
  cityblock: "City block",
  cpu: "CPU",
  diag: "Diagonal",
  drop: "Leave the row out",
  error: "Refuse to run",
  gower: "Gower (mixed types)",
  gpu: "GPU",
  interval: "Number",
  kmeans: "k-means",
  "kmeans++": "k-means++",
  log1p: "Log of 1 + x",
  mean_abs_dev: "Mean absolute deviation",
  minkovdm: "MinkoVDM",
  nominal: "Category",
  ordinal: "Ordered levels",
  range: "Range, 0 to 1",
  ratio: "Number, logged",
  rbf: "Radial (RBF)",
  seuclidean: "Standardised Euclidean",
  sqeuclidean: "Squared Euclidean",
  zscore: "z-scores",
};

export const sentence = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

export const fieldName = (name) => FIELDS[name] ?? sentence(name);
export const mentionedName = (name) => Object.hasOwn(MENTIONED, name) && MENTIONED[name];
export const choiceName = (name) => CHOICES[name] ?? fieldName(String(name));
export const clusterName = (number) => (number < 0 ? "Noise" : `Cluster ${number}`);
