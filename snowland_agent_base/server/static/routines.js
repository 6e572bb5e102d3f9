// What the apprentice has learned, for an admin to watch over.

import { call, route } from "./api.js";
import {
  action,
  badge,
  button,
  empty,
  exact,
  facts,
  fill,
  h,
  header,
  number,
  percent,
  reconcile,
  reportIn,
} from "./dom.js";
import { toolName } from "./names.js";
import { loader } from "./timing.js";
import { t } from "./words.js";

/** The admin accepts the text that is on the page, so a later proposal cannot slip in. */
function templateForm({ template, proposed_template: proposed }, change, alert) {
  const isAccepted = Object.keys(template).length > 0;
  const inputs = Object.entries({ ...proposed, ...template }).map(([language, text]) => [
    language,
    h("textarea", { rows: 2 }, text),
  ]);
  if (!inputs.length) return null;
  const accept = () => {
    const texts = inputs
      .map(([language, input]) => [language, input.value.trim()])
      .filter(([, text]) => text);
    return change("template", { template: Object.fromEntries(texts) });
  };
  return h(
    "div.settle",
    h("strong", t(isAccepted ? "routine.template" : "routine.proposed")),
    h("p.quiet", t("routine.template.note")),
    inputs.map(([language, input]) => h("label", h("span", t(`language.${language}`, {}, language)), input)),
    h(
      "div.choices",
      action("primary", t(isAccepted ? "routine.save" : "routine.accept"), alert, accept),
      isAccepted &&
        action("secondary", t("routine.withdraw"), alert, () => change("template", { template: {} })),
    ),
  );
}

function card(routine, refresh) {
  const alert = h("div");
  const change = (what, body) => call(route`admin/routines/${routine.id}/${what}`, body).then(refresh);
  const isOff = routine.state === "off";
  const toggle = action("secondary", t(isOff ? "routine.on" : "routine.off"), alert, () =>
    change("switch", { enabled: isOff }),
  );
  const about = h(
    "div",
    h("div.title", h("h2", toolName(routine.tool), " ", badge(routine.state)), toggle),
    routine.calls.map((each) => h("code.block.quiet", exact(each))),
    facts(
      [t("routine.coverage"), percent(routine.coverage)],
      [
        t("routine.agreement"),
        routine.agreement == null
          ? null
          : t("routine.checks", { share: percent(routine.agreement), n: number(routine.checks) }),
      ],
      [t("stats.saved"), number(routine.calls_saved)],
      [t("routine.lessons"), number(routine.lessons)],
    ),
    h("h3", t("routine.examples")),
    h(
      "ul.examples",
      routine.examples.map((text) => h("li.said", text)),
    ),
    alert,
  );
  return h("section.card.effect.routine", about, templateForm(routine, change, alert));
}

export function routines(main, { signal }) {
  const alert = h("div");
  const list = h("div.stack", h("p.quiet", t("loading")));
  const load = async () => {
    const { enabled, routines: learned } = await call("admin/routines");
    const nothing = () =>
      empty("routines", t("routines.empty"), t(enabled ? "routines.empty.note" : "routines.disabled"));
    const parts = learned.map((routine) => [routine.id, routine, () => card(routine, refresh)]);
    reconcile(list, parts.length ? parts : [["nothing", enabled, nothing]]);
  };
  const refresh = loader(load, reportIn(alert), signal);
  fill(
    main,
    header(t("nav.routines"), t("routines.note"), button("secondary", t("refresh"), refresh)),
    alert,
    list,
  );
  refresh();
}
