// Routes, model calls and latency. The chart is a table with bars, so it also reads aloud.

import { call } from "./api.js";
import { duration, fill, h, header, moment, number, problem, repeat } from "./dom.js";
import { t } from "./words.js";

const percent = (share) => number(share, { style: "percent" });
const perTurn = ({ turns, model_calls: calls }) => (turns ? calls / turns : 0);
const decimal = (value) => number(value, { maximumFractionDigits: 2 });

function bar(kind, share, side = "width") {
  const element = h(`i.${kind}`);
  element.style[side] = share > 0 ? `max(2px, ${share * 100}%)` : 0;
  return element;
}

function tiles(stats) {
  const tile = (name, value, note) =>
    h("div.card.tile", h("dt", t(name)), h("dd", h("strong", value), h("span", note)));
  const known = (text) => (stats.turns ? text : "–");
  return [
    tile("stats.turns", number(stats.turns), t("stats.errors", { n: number(stats.errors) })),
    tile(
      "stats.free",
      known(percent(stats.without_model / stats.turns)),
      t("stats.of", { n: number(stats.without_model) }),
    ),
    tile("stats.calls", known(decimal(perTurn(stats))), t("stats.total", { n: number(stats.model_calls) })),
    tile("stats.median", duration(stats.p50_seconds), t("stats.p95", { time: duration(stats.p95_seconds) })),
  ];
}

function routes(stats) {
  const all = Object.entries(stats.routes);
  const most = (measure) => Math.max(...all.map(([, route]) => measure(route) ?? 0)) || 1;
  const [calls, slowest] = [most(perTurn), most((route) => route.p95_seconds)];
  const cell = (route, text, ...bars) =>
    h("td", h("div.meter", h("span", route.turns ? text : "–"), h("div.track", bars)));
  const line = ([name, route]) =>
    h(
      route.turns ? "tr" : "tr.unused",
      h("th", { scope: "row" }, t(`route.${name}`, {}, name)),
      cell(route, percent(route.share), bar("share", route.share)),
      cell(route, decimal(perTurn(route)), bar("calls", perTurn(route) / calls)),
      cell(
        route,
        duration(route.p50_seconds),
        bar("tail", route.p95_seconds / slowest),
        bar("time", route.p50_seconds / slowest),
      ),
    );
  const titles = ["trace.route", "stats.share", "stats.calls", "stats.median"];
  return h(
    "table.chart",
    h(
      "thead",
      h(
        "tr",
        titles.map((name) => h("th", { scope: "col" }, t(name))),
      ),
    ),
    h("tbody", all.map(line)),
  );
}

function lastHour({ minutes }) {
  const top = Math.max(1, ...minutes.flatMap(({ turns, model_calls: calls }) => [turns, calls]));
  const sum = (key) => number(minutes.reduce((total, minute) => total + minute[key], 0));
  const column = ({ at, turns, model_calls: calls }) => {
    const title = `${moment(at).textContent} · ${t("stats.minute", { turns, calls })}`;
    return h("div", { title }, bar("share", turns / top, "height"), bar("calls", calls / top, "height"));
  };
  const label = t("stats.minute", { turns: sum("turns"), calls: sum("model_calls") });
  const legend = h("p.legend", h("i.share"), t("stats.turns"), h("i.calls"), t("stats.calls.short"));
  return [
    h("div.title", h("h2", t("stats.hour")), legend),
    h("div.columns", { role: "img", "aria-label": label }, h("span.top", number(top)), minutes.map(column)),
    h(
      "div.title.quiet",
      moment(minutes[0].at),
      moment(minutes[minutes.length >> 1].at),
      moment(minutes.at(-1).at),
    ),
  ];
}

export function overview(main, { signal }) {
  const content = h("div.stack");
  fill(main, header(t("nav.overview"), t("stats.note")), content);
  repeat(5, signal, () =>
    call("admin/stats").then(
      (stats) =>
        fill(
          content,
          h("dl.tiles", tiles(stats)),
          h("section.card", h("h2", t("stats.routes")), h("p.quiet", t("stats.routes.note")), routes(stats)),
          h("section.card", lastHour(stats)),
        ),
      (error) => fill(content, problem(error)),
    ),
  );
}
