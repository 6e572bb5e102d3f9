// The Markdown that models write, as elements. HTML stays text, no image is loaded, and a link shows its address.
// Libraries give a string of HTML, which the console's policy forbids.

import { h } from "./dom.js";

const MAX_DEPTH = 6;
// Each span has a longest length, so that a text full of openers cannot make the search quadratic.
const SPAN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /`(?<code>[^`\n]{1,500})`/,
    /\*\*\*(?<both>[^*\n]{1,500})\*\*\*/,
    /\*\*(?<strong>[^\s*](?:[^\n]{0,500}?[^\s*])??)\*\*/,
    /(?<!\w)__(?<underlined>[^\s_][^\n_]{0,500})__(?!\w)/,
    /~~(?<struck>[^\n~]{1,500})~~/,
    /(?<![\w*])\*(?<starred>[^\s*](?:[^*\n]{0,500}[^\s*])?)\*(?![\w*])/,
    /(?<!\w)_(?<slanted>[^\s_](?:[^_\n]{0,500}[^\s_])?)_(?!\w)/,
    /!?\[(?<label>[^[\]\n]{0,300})\]\((?<target>[^\s()]{1,2000})\)/,
    /(?<address>https?:\/\/[!#-'*-;=?-Z^_a-z~]{0,2000}[\w/=#])/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);
const FENCE = /^ {0,3}(```|~~~)/;
const HEADING = /^#{1,6} (.*)/;
const RULE = /^(?:-{3,}|\*{3,}|_{3,}) *$/;
const QUOTE = /^> ?/;
const ITEM = /^ ?(?:[-*+]|(\d{1,9})[.)]) +/;
const TABLE_RULE = /^(?=.*-)(?=.*\|)[ |:-]+$/;

function link(address) {
  if (!/^https?:\/\//i.test(address) || !URL.canParse(address)) return address;
  const { href, username } = new URL(address);
  // In https://shop.example@other.example, what looks like the host is not.
  return username ? address : h("a", { href, target: "_blank", rel: "noopener noreferrer nofollow" }, href);
}

function span(found) {
  if (found.escaped) return found.escaped;
  if (found.code) return h("code", found.code);
  if (found.both) return h("strong", h("em", inline(found.both)));
  if (found.strong ?? found.underlined) return h("strong", inline(found.strong ?? found.underlined));
  if (found.struck) return h("s", inline(found.struck));
  if (found.starred ?? found.slanted) return h("em", inline(found.starred ?? found.slanted));
  if (found.address) return link(found.address);
  return found.label && found.label !== found.target
    ? [found.label, " (", link(found.target), ")"]
    : link(found.target);
}

function inline(text) {
  const parts = [];
  let done = 0;
  for (const match of text.matchAll(SPAN)) {
    parts.push(text.slice(done, match.index), span(match.groups));
    done = match.index + match[0].length;
  }
  return [parts, text.slice(done)];
}

/** Take lines from the front for as long as they pass. */
function take(lines, passes) {
  const end = lines.findIndex((line, index) => !passes(line, index));
  return lines.splice(0, end < 0 ? lines.length : end);
}

function code(lines) {
  const fence = FENCE.exec(lines.shift())[1];
  const inside = take(lines, (line) => !line.trimStart().startsWith(fence));
  lines.shift();
  return h("pre", inside.join("\n"));
}

function list(lines, depth) {
  const start = ITEM.exec(lines[0])[1];
  const isOfThisList = (line) => ITEM.test(line) && Boolean(ITEM.exec(line)[1]) === Boolean(start);
  const items = [];
  while (lines.length && isOfThisList(lines[0])) {
    const [opening, value] = ITEM.exec(lines[0]);
    const first = lines.shift().slice(opening.length);
    const rest = take(lines, (line) => line.startsWith("  ") || !line.trim());
    const outdented = rest.map((line) => line.slice(Math.min(opening.length, line.search(/\S|$/))));
    items.push(h("li", { value }, blocks([first, ...outdented], depth + 1)));
  }
  return h(start ? "ol" : "ul", items);
}

function table(lines) {
  const [head, , ...body] = take(lines, (line) => line.includes("|"));
  const cells = (line) =>
    line
      .trim()
      .replace(/^\||\|$/g, "")
      .split(/(?<!\\)\|/);
  const row = (tag, line) =>
    h(
      "tr",
      cells(line).map((cell) => h(tag, inline(cell.trim()))),
    );
  return h(
    "div.sideways",
    h(
      "table",
      h("thead", row("th", head)),
      h(
        "tbody",
        body.map((line) => row("td", line)),
      ),
    ),
  );
}

const startsTable = (lines, at) =>
  lines[at].includes("|") &&
  TABLE_RULE.test((lines[at + 1] ?? "").slice(0, 500)) &&
  lines[at + 1].includes("|");

function block(lines, depth) {
  const [first] = lines;
  if (FENCE.test(first)) return code(lines);
  if (HEADING.test(first)) return h("p", h("strong", inline(HEADING.exec(lines.shift())[1])));
  if (RULE.test(first)) return lines.shift() && h("hr");
  if (QUOTE.test(first)) {
    const quoted = take(lines, (line) => QUOTE.test(line)).map((line) => line.replace(QUOTE, ""));
    return h("blockquote", blocks(quoted, depth + 1));
  }
  if (ITEM.test(first)) return list(lines, depth);
  if (startsTable(lines, 0)) return table(lines);
  const goesOn = (line, index) =>
    line.trim() &&
    ![FENCE, HEADING, RULE, QUOTE, ITEM].some((start) => start.test(line)) &&
    !startsTable(lines, index);
  return h("p", inline(take(lines, goesOn).join("\n")));
}

function blocks(lines, depth) {
  if (depth > MAX_DEPTH) return h("p", lines.join("\n"));
  const found = [];
  while (lines.length) {
    if (lines[0].trim()) found.push(block(lines, depth));
    else lines.shift();
  }
  return found;
}

export const markdown = (text) => h("div.prose", blocks(text.split(/\r?\n/), 0));
