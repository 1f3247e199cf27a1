// Scatter plots in two and three dimensions.

import { number, shortened } from "../core/format.js";
import { colorBar, colorScale, groupName, plain, titled } from "./plotly.js";

const AXES = ["x", "y", "z"];
const MOST_IN_LEGEND = 24;
const SOLID_MARKERS = { "triangle-up": "cross", "triangle-down": "diamond-open" }; // 3-D has no triangles.

export function scatter(figure, theme) {
  const isSolid = figure.points.length === 3;
  // Plotly's WebGL scatter in 2-D compiles code from strings, which the content security policy refuses.
  const type = isSolid ? "scatter3d" : "scatter";
  const placed = (lists) => ({ type, ...Object.fromEntries(lists.map((list, axis) => [AXES[axis], list])) });
  const size = (figure.rows.length > 2000 ? 4 : figure.rows.length > 400 ? 6 : 9) / (isSolid ? 2 : 1);
  const outline = { color: theme.muted, width: theme.isDark && !isSolid ? 0.5 : 0 }; // Some colours are dark too.

  const dots = (points, marker) => ({
    ...placed(figure.points.map((axis) => points.map((point) => axis[point]))),
    mode: "markers",
    marker: { size, opacity: 0.9, line: outline, ...marker },
    text: points.map((point) => hover(figure, point)),
    hoverinfo: "text",
  });
  const ellipses = figure.ellipses.map(({ group, line }) => ({
    ...placed(line),
    mode: "lines",
    line: { color: figure.groups[group].color, width: 1.5 },
    hoverinfo: "skip",
    legendgroup: String(group),
    showlegend: false,
  }));
  const centres = figure.centers.length > 0 && {
    ...placed(figure.points.map((_, axis) => figure.centers.map(({ at }) => at[axis]))),
    name: "Centres",
    mode: "markers",
    marker: {
      symbol: "cross",
      size: isSolid ? 7 : 12,
      color: theme.ink,
      line: { color: theme.surface, width: 1 },
    },
    text: figure.centers.map(({ group }) => `Centre of ${plain(groupName(figure.groups[group]))}`),
    hoverinfo: "text",
  };

  const axes = Object.fromEntries(
    figure.axes.map((label, axis) => [`${AXES[axis]}axis`, titled(shortened(label, 50))]),
  );
  if (figure.equal_scales && !isSolid) axes.yaxis.scaleanchor = "x";
  const eye = figure.equal_scales ? { x: 2, y: 2, z: 1 } : { x: 1.5, y: 1.5, z: 0.8 }; // Any nearer clips it.
  const scene = { ...axes, aspectmode: figure.equal_scales ? "data" : "cube", camera: { eye } };
  return {
    data: [...coloured(figure, dots, isSolid), ...ellipses, centres].filter(Boolean),
    layout: {
      ...(isSolid ? { scene } : axes),
      showlegend: figure.groups.length > 1 && figure.groups.length <= MOST_IN_LEGEND && !figure.color_bar,
    },
  };
}

/** The traces of the points: one for each group while a legend can list them, as many traces are slow. */
function coloured({ rows, groups, point_groups, color_bar, point_values }, dots, isSolid) {
  const all = [...rows.keys()];
  if (color_bar) {
    const scale = { colorscale: colorScale(color_bar), cmin: color_bar.low, cmax: color_bar.high };
    return [dots(all, { ...scale, color: point_values, colorbar: colorBar(color_bar) })];
  }
  const symbol = ({ marker }) => (isSolid && SOLID_MARKERS[marker]) || marker;
  if (groups.length > MOST_IN_LEGEND) {
    const own = point_groups.map((group) => groups[group]);
    return [dots(all, { color: own.map(({ color }) => color), symbol: own.map(symbol) })];
  }
  return groups.map((group, at) => ({
    ...dots(
      all.filter((point) => point_groups[point] === at),
      { color: group.color, symbol: symbol(group) },
    ),
    name: `${plain(shortened(groupName(group), 30))} (${number(group.size)})`,
    legendgroup: String(at),
  }));
}

function hover({ names, rows, groups, point_groups, point_values, points }, point) {
  const colour = point_values
    ? number(point_values[point])
    : groups.length > 1 && groupName(groups[point_groups[point]]);
  const lines = [colour, points.map((axis) => number(axis[point])).join("; ")].filter(Boolean);
  return [`<b>${plain(shortened(names?.[point] ?? `Row ${rows[point]}`, 80))}</b>`, ...lines.map(plain)].join(
    "<br>",
  );
}
