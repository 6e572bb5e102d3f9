// All workers' turns, by day and by route. The routes' chart is a table with bars, so it also reads aloud.

import { call } from "./api.js";
import { duration, fill, h, header, moment, number, percent, reconcile, reportIn, tabs } from "./dom.js";
import { loader, repeat } from "./timing.js";
import { locale, t } from "./words.js";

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
    tile("stats.turns", number(stats.turns), t("stats.errors.count", { n: number(stats.errors) })),
    tile(
      "stats.waiting",
      number(stats.pending_approvals),
      t("stats.handoffs", { n: number(stats.waiting_handoffs) }),
    ),
    tile("stats.saved", number(stats.model_calls_saved), t("stats.saved.note")),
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

const SERIES = { share: "turns", calls: "model_calls", saved: "model_calls_saved" };
const COUNTS = [...Object.values(SERIES), "pauses", "errors"];

const dayName = (day) =>
  new Date(day).toLocaleDateString(locale(), { month: "short", day: "numeric", timeZone: "UTC" });
const periodName = ({ day, at }) => (day ? dayName(day) : moment(at).textContent);

function columns(periods) {
  const series = Object.entries(SERIES);
  const top = Math.max(1, ...periods.flatMap((period) => series.map(([, key]) => period[key])));
  const column = (period) => {
    const counts = series.map(([, key]) => `${t(`stats.${key}`)}: ${number(period[key])}`);
    const bars = series.map(([kind, key]) => bar(kind, period[key] / top, "height"));
    return h("div", { title: [periodName(period), ...counts].join("\n") }, bars);
  };
  const marks = [periods[0], periods[periods.length >> 1], periods.at(-1)];
  return [
    h(
      "p.legend",
      series.map(([kind, key]) => h("span", h(`i.${kind}`), t(`stats.${key}`))),
    ),
    h("div.columns", { "aria-hidden": "true" }, h("span.top", number(top)), periods.map(column)),
    h(
      "div.title.quiet",
      marks.map((period) => h("span", periodName(period))),
    ),
  ];
}

function countsTable(periods) {
  const busy = periods.filter((period) => COUNTS.some((key) => period[key])).reverse();
  const head = COUNTS.map((key) => h("th.numeric", { scope: "col" }, t(`stats.${key}`)));
  const line = (period) =>
    h(
      "tr",
      h("th", { scope: "row" }, periodName(period)),
      COUNTS.map((key) => h("td.numeric", number(period[key]))),
    );
  const table = h("table.days", h("thead", h("tr", h("td"), head)), h("tbody", busy.map(line)));
  return h("div.sideways.short", { tabindex: 0, role: "region", "aria-label": t("stats.time") }, table);
}

export function overview(main, { signal }) {
  const alert = h("div");
  const totals = h("dl.tiles");
  const history = h("div");
  const byRoute = h("div");
  let stats = null;
  let span = "14";
  const draw = () => {
    if (!stats) return;
    const periods = span === "hour" ? stats.minutes : stats.days.slice(-span);
    fill(totals, tiles(stats));
    reconcile(history, [["", periods, () => h("div", columns(periods), countsTable(periods))]]);
    fill(byRoute, routes(stats));
  };
  const choose = (chosen) => {
    span = chosen;
    draw();
  };
  const load = async () => {
    stats = await call("admin/stats");
    draw();
  };
  const spans = tabs(
    { 14: t("stats.days", { n: 14 }), 90: t("stats.days", { n: 90 }), hour: t("stats.hour") },
    choose,
  );
  fill(
    main,
    header(t("nav.overview"), t("stats.note")),
    alert,
    h(
      "div.stack",
      totals,
      h("section.card", h("div.title.wrap", h("h2", t("stats.time")), spans), history),
      h("section.card", h("h2", t("stats.routes")), h("p.quiet", t("stats.routes.note")), byRoute),
    ),
  );
  repeat(5, signal, loader(load, reportIn(alert), signal));
}
