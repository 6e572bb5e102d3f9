// A thread's messages and the cards of its writes, in the order in which they happened.

import { exact, h, mark, toneOf } from "./dom.js";
import { attachment } from "./files.js";
import { markdown } from "./markdown.js";
import { brief, toolName } from "./names.js";
import { t } from "./words.js";

/** What the service stores as the text of a message that has only files. */
const NO_TEXT = "[attachment]";

/** Only the agent writes Markdown. What a person typed is shown as they typed it. */
export function bubble({ role, content, author, attachments = [] }, threadId) {
  const isAgent = role === "assistant" && !author;
  const text = attachments.length && content === NO_TEXT ? "" : content;
  return h(
    `li.bubble.${role}`,
    author ? h("span.author", t("role.staff", { who: author })) : h("span.unseen", `${t(`role.${role}`)}: `),
    isAgent ? markdown(text) : h("p.said", text),
    attachments.map((file) => attachment(file, threadId)),
  );
}

/** Staff also see each call, with its result. */
export function line(message, threadId) {
  if (["user", "assistant"].includes(message.role)) return bubble(message, threadId);
  const name = message.name ? toolName(message.name) : t("role.system");
  const summary = h("summary", h("strong", name), " ", brief(message.tool_input).slice(0, 200));
  return h("li.result", h("details", summary, h("pre", exact(message.content))));
}

/** What was asked, and what came of it. */
export function writeCard({ tool, title, tool_input: given, status }, ...actions) {
  return h(
    `li.write.${toneOf(status)}`,
    mark(status),
    h(
      "div",
      h("strong", toolName(tool, title)),
      h("p.asked", brief(given)),
      h("p.outcome", t(`write.${status}`, {}, t(`status.${status}`, {}, status))),
      actions,
    ),
  );
}

/** Parts for `reconcile`. `draw` has `message`, `write` and perhaps `ending`; each gives a part. */
export function timeline({ messages, writes, endings, runs }, draw) {
  const after = Array.from({ length: messages.length + 1 }, () => []);
  const at = (position) => after[Math.min(position, messages.length)];
  for (const ending of endings) {
    const followsAnswer = messages[ending.position - 1]?.role === "assistant";
    if (followsAnswer && ending.has_answer) at(ending.position).push(draw.ending?.(ending));
  }
  for (const write of writes) {
    const ending = endings.find((each) => each.run_id === write.run_id);
    // A run with no ending is under way, or older than the event log.
    const isRecent = write.status.startsWith("awaiting") || runs.some((run) => run.run_id === write.run_id);
    at(ending?.position ?? (isRecent ? messages.length : 0)).push(draw.write(write));
  }
  return [
    ...after[0],
    ...messages.flatMap((message, index) => [draw.message(message, index), ...after[index + 1]]),
  ];
}

/** A list that stays at its end as it grows, unless the reader has scrolled up. */
export function follower(scroller, content, onLeave = () => {}) {
  let isAtEnd = true;
  let lastTop = 0;
  const toEnd = () => {
    isAtEnd = true;
    scroller.scrollTop = scroller.scrollHeight;
    lastTop = scroller.scrollTop;
    onLeave(false);
  };
  scroller.addEventListener("scroll", () => {
    const isNear = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
    isAtEnd = isNear || (isAtEnd && scroller.scrollTop >= lastTop);
    lastTop = scroller.scrollTop;
    onLeave(!isAtEnd);
  });
  const sizes = new ResizeObserver(() => isAtEnd && toEnd());
  sizes.observe(content);
  sizes.observe(scroller);
  return toEnd;
}
