// The heat map, with a tree and a strip of cluster colours along each side that has them.

import { number, shortened } from "../core/format.js";
import { colorBar, colorScale, plain } from "./plotly.js";

const TREE_SHARE = 0.14;
const STRIP_SHARE = 0.015;
const MOST_NAMED = { rows: 100, columns: 60, narrowColumns: 20 };
const PIXELS = { row: 15, around: 240 };

/** Tall enough to name every row, if they are few enough. */
export const heatmapHeight = ({ rows: { labels } }) =>
  labels.length <= MOST_NAMED.rows ? PIXELS.row * labels.length + PIXELS.around : 0;

export function heatmap({ values, color_bar, rows, columns, row_tree, column_tree }, theme) {
  const [left, top] = [row_tree ? TREE_SHARE : 0, column_tree ? 1 - TREE_SHARE : 1];
  const [rowNames, columnNames] = [rows, columns].map(({ labels }) =>
    labels.map((label) => plain(shortened(label, 80))),
  );
  const beneath = {
    orientation: "h",
    yref: "container",
    y: 0,
    yanchor: "bottom",
    len: theme.isNarrow ? 1 : 0.5,
  };
  const cells = {
    type: "heatmap",
    z: values,
    zmin: color_bar.low,
    zmax: color_bar.high,
    colorscale: colorScale(color_bar),
    colorbar: { ...colorBar(color_bar), ...beneath },
    text: values.map((line, row) =>
      line.map((value, at) => `<b>${rowNames[row]}</b><br>${columnNames[at]}: ${number(value)}`),
    ),
    hoverinfo: "text",
  };
  const hidden = (domain, more) => ({ domain, visible: false, fixedrange: true, ...more });
  const longest = theme.isNarrow ? 10 : 24;
  return {
    data: [
      cells,
      ...branches(row_tree, rows, theme, (along, height) => ({ y: along, x: height, xaxis: "x2" })),
      ...branches(column_tree, columns, theme, (along, height) => ({ x: along, y: height, yaxis: "y2" })),
      ...strip(rows.colors, (z) => ({ z: z.map((each) => [each]), xaxis: "x3" })),
      ...strip(columns.colors, (z) => ({ z: [z], yaxis: "y3" })),
    ],
    layout: {
      showlegend: false,
      xaxis: {
        ...ticks(columns, longest, theme.isNarrow ? MOST_NAMED.narrowColumns : MOST_NAMED.columns),
        domain: [left + 1.5 * STRIP_SHARE, 1],
        range: [-0.5, columns.labels.length - 0.5],
      },
      yaxis: {
        ...ticks(rows, longest, MOST_NAMED.rows),
        domain: [0, top - 2.5 * STRIP_SHARE],
        range: [rows.labels.length - 0.5, -0.5],
        side: "right",
      },
      xaxis2: hidden([0, TREE_SHARE], { autorange: "reversed" }),
      yaxis2: hidden([1 - TREE_SHARE, 1]),
      xaxis3: hidden([left, left + STRIP_SHARE]),
      yaxis3: hidden([top - 2 * STRIP_SHARE, top]),
    },
  };
}

/** Where there are too many to label, hovering names them. */
function ticks({ labels }, longest, most) {
  const ticktext = labels.map((label) => plain(shortened(label, longest)));
  const shown = labels.length <= most ? { tickvals: [...labels.keys()], ticktext } : { showticklabels: false };
  return { ...shown, showgrid: false, ticks: "" };
}

function branches(tree, leaves, theme, place) {
  return [...new Set(tree?.link_colors)].map((color) => {
    const corners = (lists) =>
      lists.flatMap((line, link) => (tree.link_colors[link] === color ? [...line, null] : []));
    return {
      ...place(corners(tree.x), corners(tree.y)),
      mode: "lines",
      line: { color: leaves.colors?.includes(color) ? color : theme.muted, width: 1.2 },
      hoverinfo: "skip",
    };
  });
}

function strip(colors, place) {
  if (!colors) return [];
  const distinct = [...new Set(colors)];
  const scale = {
    colorscale: colorScale({ colors: [...distinct, distinct[0]] }),
    zmin: 0,
    zmax: distinct.length,
  };
  return [
    {
      type: "heatmap",
      ...place(colors.map((color) => distinct.indexOf(color))),
      ...scale,
      showscale: false,
      hoverinfo: "skip",
    },
  ];
}
