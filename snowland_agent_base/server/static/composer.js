// The box in which a message is written. Its draft survives a reload.

import { session } from "./api.js";
import { button, exact, fill, h, icon, iconButton, problem } from "./dom.js";
import { readFile } from "./files.js";
import { t } from "./words.js";

/** `onSend(text, files)` may return a promise. If that fails, the draft stays. */
export function composer({ saved, name, onSend, takesFiles, extra }) {
  const placeholder = t("chat.placeholder");
  const input = h("textarea", { rows: 1, maxlength: 100000, placeholder, "aria-label": t("chat.message") });
  const picker = h("input", { type: "file", multiple: true, hidden: true });
  const chips = h("div.chips");
  const alert = h("div");
  const send = h("button.round.primary", { "aria-label": t("chat.send") }, icon("send"));
  const attach = takesFiles && [picker, iconButton("plain", t("chat.attach"), () => picker.click(), "clip")];
  const form = h("form.composer", attach, input, extra, send);
  let files = [];

  function setText(text) {
    input.value = text;
    saved.set(name, text);
  }

  function setFiles(chosen) {
    files = chosen;
    saved.set(`files of ${name}`, files);
    const chip = (file) => {
      const remove = () => setFiles(files.filter((each) => each !== file));
      const element = button("file", exact(file.name), remove, "cross");
      element.setAttribute("aria-label", t("chat.detach", { name: file.name }));
      return element;
    };
    fill(chips, files.map(chip));
  }

  async function add(chosen) {
    const { max_bytes: maxBytes, max_files: maxFiles } = session.me.attachments;
    fill(alert);
    try {
      if (chosen.some(({ size }) => size > maxBytes)) throw { code: "too_large" };
      if (files.length + chosen.length > maxFiles) throw { code: "too_many_files" };
      const read = await Promise.all(chosen.map(readFile));
      setFiles([...files, ...read]);
    } catch (error) {
      fill(alert, problem(error));
    }
    picker.value = "";
  }

  picker.addEventListener("change", () => add([...picker.files]));
  input.addEventListener("paste", ({ clipboardData }) => {
    if (takesFiles && !clipboardData.types.includes("text/plain")) add([...clipboardData.files]);
  });
  input.addEventListener("input", () => saved.set(name, input.value));
  input.addEventListener("keydown", (event) => {
    // Enter also picks a candidate in a Chinese input method; Safari reports that only as key code 229.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    event.preventDefault();
    form.requestSubmit();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (input.readOnly || (!input.value.trim() && !files.length)) return;
    input.readOnly = true;
    fill(alert);
    try {
      await onSend(input.value.trim(), files);
      setText("");
      setFiles([]);
    } catch (error) {
      fill(alert, problem(error));
    }
    input.readOnly = false;
  });
  setText(saved.get(name) ?? "");
  setFiles(saved.get(`files of ${name}`) ?? []);

  /** Take back a message that was not sent. */
  const restore = (message) => {
    setText([message.text, input.value].filter(Boolean).join("\n"));
    setFiles([...message.files, ...files]);
    input.focus();
  };
  return { element: h("div.writing", alert, chips, form), input, restore };
}
