import { call, route } from "./api.js";
import { button, empty, fill, h, header, number, problem } from "./dom.js";
import { fieldName, fieldValue } from "./names.js";
import { t } from "./words.js";

function table({ title, columns, rows, total_rows: total }) {
  if (!rows.length) return h("p.quiet", t("panel.empty"));
  const isNumeric = (index) => rows.every((row) => row[index] == null || typeof row[index] === "number");
  const kinds = columns.map((_, index) => (isNumeric(index) ? ".numeric" : ""));
  const head = h(
    "tr",
    columns.map((name, index) => h(`th${kinds[index]}`, { scope: "col" }, fieldName(String(name)))),
  );
  const line = (row) =>
    h(
      "tr",
      row.map((cell, index) =>
        h(`td${kinds[index] ?? ""}`, cell == null ? "–" : fieldValue(columns[index], cell)),
      ),
    );
  return [
    h(
      "div.sideways",
      { tabindex: 0, role: "region", "aria-label": title },
      h("table", h("thead", head), h("tbody", rows.map(line))),
    ),
    total > rows.length &&
      h("p.quiet", t("panel.part", { shown: number(rows.length), total: number(total) })),
  ];
}

function card({ id, title }) {
  const content = h("div", h("p.quiet", t("loading")));
  call(route`v1/panels/${id}`).then(
    (panel) => fill(content, table(panel)),
    (error) => fill(content, problem(error)),
  );
  return h("section.card", h("h2", t(`field.${title.toLowerCase()}`, {}, title)), content);
}

export function panels(main) {
  const list = h("div.stack");
  const load = () =>
    call("v1/panels").then(
      (saved) =>
        fill(
          list,
          saved.length ? saved.map(card) : empty("panels", t("panels.empty"), t("panels.empty.note")),
        ),
      (error) => fill(list, problem(error)),
    );
  fill(main, header(t("nav.panels"), t("panels.note"), button("secondary", t("refresh"), load)), list);
  load();
}
