// @ts-check
// Marks a search's words in a text.

import { el } from "./dom.js";

const MOST_MARKS = 500;
const NOT_SEARCHED_IN_FILES = /(?<=^|[\s({])(?:-|[a-z0-9]+:)(?:"[^"]*"|\([^)]*\)|\S+)|\b(?:OR|AND)\b/g;
const SPACED_LETTER = "[0-9a-z\\u00c0-\\u052f]";

/** Drops case and accents, and keeps the length, so that a place in the result is one in the text.
 * @param {string} text */
const fold = (text) => text.replace(/[\u00c0-\u052f\u1e00-\u1eff]/g, (letter) => letter.normalize("NFD")[0]).toLowerCase();

/** @param {string} text
 * @param {string} query */
export function marked(text, query) {
  const terms = query.replace(NOT_SEARCHED_IN_FILES, " ").match(/"[^"]*"|\S+/g) ?? [];
  const phrases = terms.map((term) => fold(term).match(/[\p{L}\p{N}]+/gu)?.join("[^\\p{L}\\p{N}]{0,20}")).filter(Boolean);
  if (!phrases.length) return [text];
  const pieces = [];
  let end = 0;
  for (const found of fold(text).matchAll(new RegExp(`(?<!${SPACED_LETTER})(?:${phrases.join("|")})(?!${SPACED_LETTER})`, "gu"))) {
    pieces.push(text.slice(end, found.index), el("mark", {}, text.slice(found.index, (end = found.index + found[0].length))));
    if (pieces.length === 2 * MOST_MARKS) break;
  }
  return [...pieces, text.slice(end)];
}
