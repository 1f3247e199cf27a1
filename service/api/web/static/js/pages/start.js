// Where an analysis begins: a file to drop, or an example to pick.

import { get, path } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { bytes } from "../core/format.js";
import { EXAMPLES } from "../datasets/examples.js";
import { openFile } from "../datasets/reading.js";
import { problem, prose } from "../widgets/feedback.js";

export async function startPage({ signal }) {
  const limit = (await get(path("system"), {}, signal)).limits.max_upload_bytes;
  const status = h("div");
  const refuse = (text) => fill(status, h("div.notice.danger", { role: "alert" }, prose(text)));

  function take(file) {
    if (status.querySelector("progress")) return;
    if (file.size <= limit) return openFile(file, {}, status, signal);
    const sizes = `${file.name} has ${bytes(file.size)}, and this server takes ${bytes(limit)} at most.`;
    refuse(`${sizes} Compress it as .gz, or ask your admin to raise \`JULEI_MAX_UPLOAD\`.`);
  }

  function onchange() {
    if (chooser.files.length) take(chooser.files[0]);
    chooser.value = ""; // So that choosing the same file again, once mended, counts as a change.
  }
  const chooser = h("input.unseen", { type: "file", onchange });
  const zone = h(
    "label.drop",
    chooser,
    h("strong", "Drop a file here, or ", h("span.link", "choose one")),
    h("span.muted", `Excel, CSV, Parquet, NumPy, MATLAB or JSON, up to ${bytes(limit)}`),
  );
  onDrop(zone, signal, (files) => (files.length > 1 ? refuse("Drop one file at a time.") : take(files[0])));

  const example = ({ title, about, credit, file }) => {
    const onclick = () => file().then(take, (error) => fill(status, problem(error)));
    return h(
      "button.example",
      { type: "button", onclick },
      h("strong", title),
      h("span", about),
      h("small", credit),
    );
  };
  return h(
    "div.stack.loose.start",
    h(
      "div",
      h("h1", "Find the groups in your data"),
      h("p.lead", "Start from a table with a row for each thing to be grouped."),
    ),
    zone,
    status,
    h("section.stack", h("h2", "Or try an example"), h("div.thirds", EXAMPLES.map(example))),
  );
}

/** The whole window takes the drop: a near miss would otherwise make the browser open the file. */
function onDrop(zone, signal, take) {
  function handle(event) {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop" && event.dataTransfer.files.length) take(event.dataTransfer.files);
  }
  for (const type of ["dragover", "dragleave", "drop"]) addEventListener(type, handle, { signal });
}
