// One turn's way through the four layers, told from its events.

import { duration, exact, h, icon, number } from "./dom.js";
import { t } from "./words.js";

const fact = (label, value) => h("li.fact", h("span.quiet", label), " ", h("span", value));

/** Arguments or a result: an object as one line for each key. */
function detail(label, value) {
  const brief = (item) => (typeof item === "string" ? item : JSON.stringify(item));
  const lines =
    value.constructor === Object
      ? Object.entries(value).map(([key, item]) => `${key}: ${brief(item)}`)
      : [brief(value)];
  return lines.length > 0 && h("li.detail", h("span.quiet", t(label)), h("pre", exact(lines.join("\n"))));
}

function perception(events) {
  const seen = events("perception").at(-1)?.perception;
  const skills = events("skill").map((event) => fact(t("trace.skill"), event.name));
  if (!seen) return skills;
  const sure =
    seen.confidence && seen.intent !== "unknown" ? ` · ${number(seen.confidence, { style: "percent" })}` : "";
  return [
    fact(t("trace.language"), t(`language.${seen.language}`, {}, seen.language)),
    fact(t("trace.intent"), t(`intent.${seen.intent}`, {}, seen.intent) + sure),
    ...(seen.entities ?? []).map((entity) => fact(entity.label, entity.text)),
    ...skills,
  ];
}

function decision(events, { result }) {
  return [
    result?.route && fact(t("trace.route"), t(`route.${result.route}`, {}, result.route)),
    ...events("model").map((event, index) =>
      fact(t("trace.call", { n: index + 1 }), duration(event.seconds)),
    ),
    ...events("thought").map((event) => h("li", h("em", event.text))),
    ...(result?.citations ?? []).map((source) => fact(t("trace.source"), exact(source))),
  ];
}

function execution(events, turn) {
  // A call that waited for approval is announced again when it goes on, with its final arguments.
  const calls = new Map([...events("action")].map((event) => [event.id, event]));
  return [...calls.values()].flatMap((call) => {
    const { observation, seconds } = events("observation").find((event) => event.id === call.id) ?? {};
    const open = turn.approvals.get(call.id)?.status ?? "running";
    const status = observation
      ? (observation.status ?? (observation.success ? "succeeded" : "failed"))
      : open;
    const told = observation?.result ?? observation?.error;
    return [
      h("li", h("code", call.tool)),
      fact(t(`status.${status}`, {}, status), observation?.success ? duration(seconds) : ""),
      call.tool_input && detail("trace.given", call.tool_input),
      told != null && detail("trace.result", told),
    ];
  });
}

function memory(events) {
  return events("memory").map((event) => fact(t("trace.recalled"), number(event.count)));
}

function summary({ result, seconds }) {
  if (!result) return t("trace");
  const calls = result.usage.model_calls;
  const parts = [
    t(`route.${result.route}`, {}, result.route),
    t(calls > 1 ? "trace.calls" : `trace.calls.${calls}`, { n: calls }),
    seconds && duration(seconds),
  ];
  return parts.filter(Boolean).join(" · ");
}

/** What goes inside a turn's <details>: the summary's content, and the layers. */
export function trace(turn) {
  const events = (type) => turn.trace.filter((event) => event.type === type);
  const layers = Object.entries({ perception, decision, execution, memory }).map(([name, tell]) => {
    const failures = events("error").filter((event) => event.layer === name);
    const facts = [...tell(events, turn), ...failures.map(() => h("li.bad", t("trace.failed")))].filter(
      Boolean,
    );
    return { name, facts, state: failures.length ? "bad" : facts.length ? "used" : "idle" };
  });
  const dots = h(
    "span.dots",
    { "aria-hidden": "true" },
    layers.map(({ name, state }) => h(`i.${name}.${state}`)),
  );
  const column = ({ name, facts, state }) =>
    h(
      `section.layer.${name}.${state}`,
      h("h3", t(`layer.${name}`)),
      h("ul", facts.length ? facts : h("li.quiet", t("trace.idle"))),
    );
  return { summary: [icon("more"), dots, summary(turn)], layers: layers.map(column) };
}
