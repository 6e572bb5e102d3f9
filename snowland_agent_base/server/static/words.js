// The page's language, and its words.

import { CHAT_WORDS } from "./words-chat.js";

const words = new Map(Object.entries(CHAT_WORDS));
let isChinese = false;

export const locale = () => (isChinese ? "zh-CN" : "en");

export function useLanguage(tag) {
  isChinese = tag.toLowerCase().startsWith("zh");
}

export function addWords(more) {
  Object.entries(more).forEach(([key, texts]) => words.set(key, texts));
}

/** `otherwise` is for keys that are made from data, such as an intent of the operator's own. */
export function t(key, values = {}, otherwise = key) {
  return words.get(key)?.[Number(isChinese)].replace(/\{(\w+)\}/g, (_, name) => values[name]) ?? otherwise;
}
