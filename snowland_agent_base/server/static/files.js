// Attachments. They are fetched by script, since an <img> cannot send a token.

import { download, route } from "./api.js";
import { action, exact, fill, h, number } from "./dom.js";

const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

function sizeOf(bytes) {
  const isLarge = bytes >= 1e6;
  const value = isLarge ? bytes / 1e6 : Math.max(1, Math.round(bytes / 1e3));
  return number(value, { style: "unit", unit: isLarge ? "megabyte" : "kilobyte", maximumFractionDigits: 1 });
}

/** A chosen file, as a message carries it. */
export function readFile(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: reader.result });
    reader.onerror = () => reject({ code: "unreadable" });
    reader.readAsDataURL(file);
  });
}

export function attachment({ id, name, media_type: type, size }, threadId) {
  const path = route`v1/attachments/${id}?thread_id=${threadId}`;
  const alert = h("div");
  const preview = h("div");
  const save = async () => {
    // With its own type, a file that was opened in a tab could run as a page of this site.
    const href = URL.createObjectURL(new Blob([await download(path)], { type: "application/octet-stream" }));
    h("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  const show = (blob) => {
    const src = URL.createObjectURL(blob);
    const onclick = ({ target }) => target.classList.toggle("large");
    fill(preview, h("img", { src, alt: name, onclick, onload: () => URL.revokeObjectURL(src) }));
  };
  // If the picture cannot be had, its button is still there, and tells why.
  if (PICTURES.includes(type)) download(path).then(show, () => {});
  return h(
    "div.attachment",
    preview,
    action("file", `${exact(name)} · ${sizeOf(size)}`, alert, save, "clip"),
    alert,
  );
}
