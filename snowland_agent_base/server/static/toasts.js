// Notices of what was said out of sight. Each stays until it is opened or dismissed.

import { announce, fill, h, iconButton } from "./dom.js";
import { markdown } from "./markdown.js";
import { t } from "./words.js";

const MAX_TOASTS = 3;

export function toasts(chats, signal, open) {
  const element = h("div.toasts");
  const shown = new Map();
  const draw = () => fill(element, [...shown.values()].slice(-MAX_TOASTS));
  const dismiss = (threadId) => shown.delete(threadId) && draw();
  const onNews = ({ detail: { thread_id: threadId, text, isSeen } }) => {
    const blocks = [...markdown(text.slice(0, 2000)).children];
    const plain = blocks.map((block) => block.textContent).join(" ");
    announce(plain);
    if (isSeen) return;
    const onclick = () => {
      dismiss(threadId);
      open(threadId);
    };
    const notice = h(
      "button",
      { type: "button", onclick },
      h("strong", t("chat.news")),
      h("span", plain.slice(0, 160)),
    );
    shown.delete(threadId);
    shown.set(
      threadId,
      h(
        "div.toast",
        notice,
        iconButton("plain", t("dismiss"), () => dismiss(threadId), "cross"),
      ),
    );
    draw();
  };
  chats.addEventListener("news", onNews, { signal });
  chats.addEventListener("change", () => chats.isInSight() && dismiss(chats.current.id), { signal });
  return element;
}
