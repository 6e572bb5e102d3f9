// Notifications that keep failing.

import { call, route } from "./api.js";
import { action, announce, empty, facts, fill, h, header, moment, number } from "./dom.js";
import { PagedList } from "./queue.js";
import { repeat } from "./timing.js";
import { t } from "./words.js";

function card(failure, refresh) {
  const alert = h("div");
  const resend = async () => {
    await call(route`admin/notifications/${failure.id}/resend`, {});
    announce(t("notifications.resent"));
    await refresh();
  };
  return h(
    "section.card.entry",
    h(
      "div.title",
      h("h2", t(`notification.${failure.type}`, {}, failure.type)),
      action("secondary", t("notifications.resend"), alert, resend),
    ),
    failure.error && h("p.failure.said", failure.error),
    facts(
      [t("notifications.target"), failure.target],
      [t("notifications.created"), moment(failure.created_at)],
      [t("notifications.attempts"), number(failure.attempts)],
      [t("notifications.next"), failure.retry_at ? moment(failure.retry_at) : t("notifications.never")],
    ),
    alert,
  );
}

export function notifications(main, { signal, recount }) {
  const nothing = () => empty("check", t("notifications.empty"), t("notifications.empty.note"));
  const list = new PagedList({
    signal,
    source: () => ({ path: "admin/notifications", nothing }),
    part: (failure) => [failure.id, failure, () => card(failure, list.refresh)],
    onLoad: recount,
  });
  fill(main, header(t("notifications.title"), t("notifications.note")), list.element);
  repeat(5, signal, list.refresh);
}
