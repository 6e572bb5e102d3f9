// Writes whose outcome is unknown, for an admin to look up and settle, and those that have been settled.

import { call, route } from "./api.js";
import { action, announce, badge, empty, exact, facts, fill, h, header, moment, tabs } from "./dom.js";
import { argumentList, brief, toolName } from "./names.js";
import { PagedList } from "./queue.js";
import { t } from "./words.js";

function unknown(effect, onSettled) {
  const choice = (value) =>
    h(
      "label.choice",
      h("input", { type: "radio", name: "happened", value, required: true }),
      t(`effect.${value}`),
    );
  const result = h("input", { maxlength: 10000, autocomplete: "off" });
  const alert = h("div");
  const settle = async () => {
    if (!form.reportValidity()) return;
    const happened = form.elements.happened.value === "yes";
    await call(route`admin/effects/${effect.id}`, {
      happened,
      result: (happened && result.value.trim()) || null,
    });
    announce(t("effect.settled"));
    await onSettled();
  };
  const form = h(
    "form.settle",
    { onsubmit: (event) => event.preventDefault() },
    h("fieldset", h("legend", t("effect.question")), choice("yes"), choice("no")),
    h("label.receipt", h("span", t("effect.result")), result),
    alert,
    action("primary", t("effect.settle"), alert, settle),
  );
  const about = h(
    "div",
    h("div.title", h("h2", toolName(effect.tool)), badge("unknown")),
    effect.error && h("p.quiet", effect.error),
    facts(
      [t("case.customer"), effect.user_id],
      [t("effect.started"), moment(effect.created_at)],
      [t("effect.key"), h("code", effect.idempotency_key)],
    ),
    argumentList(effect.tool_input ?? {}),
  );
  return h("section.card.effect", about, form);
}

function settled(effect) {
  const finding = h(
    `span.badge.${effect.happened ? "good" : "bad"}`,
    t(effect.happened ? "effect.did" : "effect.did.not"),
  );
  return h(
    "section.card.entry",
    h("div.title", h("h2", toolName(effect.tool)), finding),
    h("p", brief(effect.tool_input)),
    facts(
      [t("case.customer"), effect.user_id],
      [t("effect.by"), effect.settled_by ?? t(`effect.how.${effect.how}`, {}, effect.how)],
      [t("effect.when"), moment(effect.settled_at)],
      effect.result != null && [t("trace.result"), exact(effect.result).slice(0, 300)],
    ),
  );
}

export function effects(main, { feed, signal }) {
  let tab = "effects";
  const onSettled = () => {
    main.querySelector("h1").focus();
    return list.refresh();
  };
  const list = new PagedList({
    signal,
    source: () => ({
      path: `admin/${tab}`,
      nothing: () => empty("check", t(`${tab}.empty`), t(`${tab}.empty.note`)),
    }),
    part: (effect) => [
      effect.id,
      effect.settled_at,
      () => (tab === "effects" ? unknown(effect, onSettled) : settled(effect)),
    ],
  });
  const choose = (chosen) => {
    tab = chosen;
    list.restart();
  };
  const choices = tabs({ effects: t("effects.open"), settlements: t("effects.past") }, choose);
  fill(main, header(t("effects.title"), t("effects.note")), choices, list.element);
  feed.watch("effects", signal, list.refresh);
}
