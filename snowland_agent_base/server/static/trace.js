// One turn's way through the four layers, told from its events.

import { route, events as stream } from "./api.js";
import { duration, exact, fill, h, icon, number, problem } from "./dom.js";
import { fieldName, toolName } from "./names.js";
import { t } from "./words.js";

const fact = (label, value) => h("li.fact", h("span.quiet", label), " ", h("span", value));

/** Arguments or a result: an object as one line for each key. */
function detail(label, value) {
  const brief = (item) => (typeof item === "string" ? item : JSON.stringify(item));
  const lines =
    value.constructor === Object
      ? Object.entries(value).map(([key, item]) => `${fieldName(key)}: ${brief(item)}`)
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

function decision(events) {
  const result = events("end").at(-1)?.result;
  return [
    result?.route && fact(t("trace.route"), t(`route.${result.route}`, {}, result.route)),
    ...events("model").map((event, index) =>
      fact(t("trace.call", { n: index + 1 }), duration(event.seconds)),
    ),
    ...events("thought").map((event) => h("li", h("em", event.text))),
    ...(result?.citations ?? []).map((source) => fact(t("trace.source"), exact(source))),
  ];
}

function execution(events) {
  // A call that waited for approval is announced again when it goes on, with its final arguments.
  const calls = new Map([...events("action")].map((event) => [event.id, event]));
  return [...calls.values()].flatMap((call) => {
    const { observation, seconds } = events("observation").findLast((event) => event.id === call.id) ?? {};
    const open = events("write").findLast(({ write }) => write.id === call.id)?.write.status ?? "running";
    const status = observation
      ? (observation.status ?? (observation.success ? "succeeded" : "failed"))
      : open;
    const told = observation?.result ?? observation?.error;
    return [
      h("li", h("strong", toolName(call.tool))),
      fact(t(`status.${status}`, {}, status), observation?.success ? duration(seconds) : ""),
      call.tool_input && detail("trace.given", call.tool_input),
      told != null && detail("trace.result", told),
    ];
  });
}

function memory(events) {
  return events("memory").map((event) => fact(t("trace.recalled"), number(event.count)));
}

function layers(all) {
  const events = (type) => all.filter((event) => event.type === type);
  return Object.entries({ perception, decision, execution, memory }).map(([name, tell]) => {
    const failures = events("error").filter((event) => event.layer === name);
    const facts = [...tell(events), ...failures.map(() => h("li.failure", t("trace.failed")))].filter(
      Boolean,
    );
    return h(
      `section.layer.${facts.length ? name : "idle"}`,
      h("h3", t(`layer.${name}`)),
      h("ul", facts.length ? facts : h("li.quiet", t("trace.idle"))),
    );
  });
}

function summary({ route: way, model_calls: calls, seconds }) {
  const cost = t(calls > 1 ? "trace.calls" : `trace.calls.${calls}`, { n: calls });
  return [way && t(`route.${way}`, {}, way), cost, seconds && duration(seconds)].filter(Boolean).join(" · ");
}

/** The line under an answer. The run's events are read from the log when it is first opened. */
export function trace(ending, signal) {
  const content = h("div.layers", h("p.quiet", t("loading")));
  const ontoggle = async () => {
    if (!details.open || content.querySelector(".layer")) return;
    try {
      const all = [];
      for await (const event of stream(route`v1/runs/${ending.run_id}/events`, { signal })) all.push(event);
      fill(content, layers(all));
    } catch (error) {
      fill(content, problem(error));
    }
  };
  const details = h("details.trace", { ontoggle }, h("summary", icon("more"), summary(ending)), content);
  return details;
}
