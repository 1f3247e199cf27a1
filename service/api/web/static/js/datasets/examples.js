// Data to try the page on. Each example becomes a file, and takes the same way in as a user's own.

import { send } from "../core/api.js";

export const EXAMPLES = [
  {
    title: "Countries",
    about: "Health, wealth and population of 142 countries in 2007. Try a tree.",
    credit: "Free data from Gapminder.org, CC BY 4.0",
    file: () => served("countries.csv"),
  },
  {
    title: "Irises",
    about: "Four measurements of 150 flowers from three species. Try k-means or a mixture.",
    credit: "Fisher (1936), UCI Machine Learning Repository, CC BY 4.0",
    file: () => served("iris.csv"),
  },
  {
    title: "Two crescents",
    about: "600 points in shapes that k-means cannot tell apart. Try HDBSCAN.",
    credit: "Generated afresh each time",
    file: async () => new File([crescents(600)], "crescents.csv"),
  },
];

async function served(name) {
  const response = await send("GET", `assets/examples/${name}`);
  return new File([await response.blob()], name);
}

function crescents(count) {
  const jitter = () => 0.16 * (Math.random() - Math.random());
  const lines = Array.from({ length: count }, (_, row) => {
    const angle = (Math.PI * row) / count;
    const [x, y] = [Math.cos(angle) + jitter(), Math.sin(angle) + jitter()];
    return (row % 2 ? [x, y] : [1 - x, 0.5 - y]).map((value) => value.toFixed(4)).join();
  });
  return ["x,y", ...lines].join("\n");
}
