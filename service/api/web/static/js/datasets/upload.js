// Sending a file, with a progress bar.

import { path, refusal, unreachable, withQuery } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { bytes } from "../core/format.js";
import { button } from "../widgets/inputs.js";

/** By dataset id, `{file, options}` of this tab's uploads: the server keeps no original to read again. */
export const uploads = new Map();

/** Resolves to the dataset, and shows its progress in `status` meanwhile. */
export function upload(file, options, status) {
  const request = new XMLHttpRequest(); // `fetch` reports no progress of what it sends.
  const bar = h("progress", { "aria-label": "Upload" });
  const stage = h("span", `Sending ${file.name}…`);
  const warnOfLeaving = (event) => event.preventDefault();
  fill(
    status,
    h(
      "div.stack",
      h(
        "div.row.spread",
        stage,
        button("Cancel", () => request.abort()),
      ),
      bar,
    ),
  );
  addEventListener("beforeunload", warnOfLeaving);

  request.upload.onprogress = ({ loaded, total }) => {
    Object.assign(bar, { max: total || 1, value: loaded });
    fill(stage, `Sending ${file.name}: ${bytes(loaded)} of ${bytes(total)}`);
  };
  request.upload.onload = () => {
    bar.removeAttribute("value");
    fill(stage, `Reading ${file.name}…`);
  };
  return new Promise((resolve, reject) => {
    request.onerror = () => reject(unreachable());
    request.onabort = () => reject(new DOMException("The upload was cancelled.", "AbortError"));
    request.onload = () => {
      if (request.status >= 300) return reject(refusal(request.status, request.responseText));
      const dataset = JSON.parse(request.responseText);
      uploads.set(dataset.id, { file, options });
      resolve(dataset);
    };
    request.open("POST", withQuery(path("datasets"), { ...options, filename: file.name }));
    request.setRequestHeader("Content-Type", "application/octet-stream");
    request.send(file);
  }).finally(() => {
    removeEventListener("beforeunload", warnOfLeaving);
    fill(status);
  });
}
