// Tools and their arguments, as people read them.

import { session } from "./api.js";
import { exact, h } from "./dom.js";
import { locale, t } from "./words.js";

function spoken(name) {
  const words =
    exact(name)
      .replace(/[_.-]+|(?<=[a-z])(?=[A-Z])/g, " ")
      .trim() || exact(name);
  return words.charAt(0).toUpperCase() + words.slice(1);
}

/** The tool's `title` in the page's language. */
export function toolName(tool, otherwise = tool) {
  const { titles } = session.me;
  const title = Object.hasOwn(titles, tool) ? titles[tool] : spoken(otherwise);
  if (typeof title === "string") return title;
  return title[locale().slice(0, 2)] ?? title.en ?? Object.values(title)[0];
}

/** The usual names of a shop's fields are translated. Any other is only spelled as words. */
export const fieldName = (name) => t(`field.${name}`, {}, spoken(name));

export const fieldValue = (name, value) =>
  name === "status" ? t(`value.${value}`, {}, exact(value)) : exact(value);

export function brief(given) {
  const pairs = Object.entries(given ?? {}).filter(([, value]) => value != null);
  return pairs.map(([name, value]) => `${fieldName(name)}: ${exact(value)}`).join(" · ");
}

/** A call's exact arguments. With `edited`, those that differ show both values. */
export function argumentList(given, edited) {
  const names = Object.keys({ ...given, ...edited });
  const value = (name) =>
    edited && JSON.stringify(given[name]) !== JSON.stringify(edited[name])
      ? [h("del", exact(given[name])), h("ins", exact(edited[name]))]
      : exact(given[name]) || '""';
  const line = (name) => h("div", h("dt", { title: name }, fieldName(name)), h("dd", value(name)));
  return names.length ? h("dl.arguments", names.map(line)) : h("p.quiet", t("call.none"));
}
