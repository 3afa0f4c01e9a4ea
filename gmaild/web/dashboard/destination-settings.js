// @ts-check
// Turns a destination's form into its settings, and refuses what could be misread.

import { commaList, words } from "./actions.js";
import { parseExactly } from "./exact-json.js";

/** @typedef {Record<string, any>} Table */

const TICKED = ["include", "events", "business_hours.days"];

export const newSecret = () => `whsec_${btoa(String.fromCharCode(...crypto.getRandomValues(new Uint8Array(32))))}`;

/** @type {(what: string, pattern: RegExp, example: string) => (text: string) => Table} */
const pairs = (what, pattern, example) => (text) =>
  Object.fromEntries(
    text.split(/\s*\n\s*/).map((line, number) => {
      const pair = line.match(pattern);
      if (!pair) throw new Error(`Line ${number + 1} of ${what} must be like \`${example}\`.`);
      return pair.slice(1, 3);
    }),
  );

/** @type {(what: string) => (text: string) => any} */
const json = (what) => (text) => {
  try {
    return parseExactly(text);
  } catch (error) {
    throw new Error(`${what} must be JSON. ${/** @type {Error} */ (error).message}`, { cause: error });
  }
};

/** @type {Record<string, (text: string) => unknown>} */
const READERS = {
  mailboxes: commaList,
  types: words,
  holidays: words,
  start_over_on: (text) => words(text).map((/** @type {string} */ word) => Number(word) || word),
  once_per_mail: (text) => text === "yes",
  options: pairs("Options", /^([^=]+?)\s*=\s*"?(.*?)"?$/, "region = eu-west-1"),
  headers: pairs("Headers", /^([^:\s]+)\s*:\s*(.+)$/, "Authorization: Bearer TOKEN"),
  body: json("A body"),
  others: json("Other settings"),
};

/** Returns the table that the form describes. An empty field is left out, and a secret to remove is null.
 * @param {FormData} form */
export function settingsIn(form) {
  /** @type {Table} */
  const table = {};
  for (const [path, entry] of form) {
    const written = String(entry).trim();
    if (!written) continue;
    const [name, inner] = path.split(".");
    const holder = inner ? (table[name] ??= {}) : table;
    const key = inner ?? name;
    if (path === "remove") table[written] ??= null;
    else if (TICKED.includes(path)) (holder[key] ??= []).push(written);
    else holder[key] = READERS[key]?.(written) ?? written;
  }
  const { others = {}, ...own } = table;
  if (others?.constructor !== Object) throw new Error('Other settings must be like `{"timeout": "30s"}`.');
  for (const [name, value] of Object.entries(others)) {
    if (!(name in own)) own[name] = value;
    else if (name === "followup") own.followup = { ...value, ...own.followup };
    else throw new Error(`${name} is both in its own field and in Other settings.`);
  }
  return own;
}
