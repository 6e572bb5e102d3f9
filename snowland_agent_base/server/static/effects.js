// Writes whose outcome is unknown, for an admin to look up and settle.

import { call } from "./api.js";
import {
  announce,
  argumentList,
  badge,
  button,
  empty,
  fill,
  h,
  header,
  moment,
  problem,
  repeat,
} from "./dom.js";
import { t } from "./words.js";

function card(effect, onSettled) {
  const choice = (value) =>
    h(
      "label.choice",
      h("input", { type: "radio", name: "happened", value, required: true }),
      t(`effect.${value}`),
    );
  const [result, alert] = [h("input", { maxlength: 10000, autocomplete: "off" }), h("div")];
  const settle = async () => {
    if (!form.reportValidity()) return;
    const happened = form.elements.happened.value === "yes";
    try {
      await call(`admin/effects/${effect.id}`, {
        happened,
        result: (happened && result.value.trim()) || null,
      });
      announce(t("effect.settled"));
      onSettled();
    } catch (error) {
      fill(alert, problem(error));
    }
  };
  const form = h(
    "form.settle",
    { onsubmit: (event) => event.preventDefault() },
    h("fieldset", h("legend", t("effect.question")), choice("yes"), choice("no")),
    h("label.receipt", h("span", t("effect.result")), result),
    alert,
    button("primary", t("effect.settle"), settle),
  );
  const facts = [
    [t("case.customer"), effect.user_id ?? "–"],
    [t("effect.started"), moment(effect.created_at)],
    [t("effect.key"), h("code", effect.idempotency_key)],
  ];
  return h(
    "section.card.effect",
    h(
      "div",
      h("div.title", h("h2", h("code", effect.tool)), badge("unknown")),
      effect.error && h("p.quiet", effect.error),
      h(
        "dl.facts",
        facts.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
      ),
      argumentList(effect.tool_input),
    ),
    form,
  );
}

export function effects(main, { signal, count }) {
  const [cards, list, alert] = [new Map(), h("div.stack"), h("div")];
  const nothing = empty("check", t("effects.empty"), t("effects.empty.note"));
  nothing.hidden = true;
  const onSettled = () => (main.querySelector("h1").focus(), refresh());
  // Cards are added and removed one by one, so a form that is being filled in is left alone.
  async function refresh() {
    try {
      const open = await call("admin/effects");
      for (const [id, element] of cards) {
        if (!open.some((effect) => effect.id === id)) cards.delete(id) && element.remove();
      }
      for (const effect of open.filter(({ id }) => !cards.has(id))) {
        cards.set(effect.id, list.appendChild(card(effect, onSettled)));
      }
      nothing.hidden = open.length > 0;
      count(open.length);
      fill(alert);
    } catch (error) {
      fill(alert, problem(error));
    }
  }
  fill(main, header(t("effects.title"), t("effects.note")), alert, list, nothing);
  repeat(3, signal, refresh);
}
