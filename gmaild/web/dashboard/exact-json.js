// @ts-check
// JSON whose numbers stay as they were written. JavaScript would round 9007199254740993, and drop the end of 1.0.

const rawJson = /** @type {{rawJSON?: (text: string) => object}} */ (JSON).rawJSON;

/** @param {string} text */
export function parseExactly(text) {
  return JSON.parse(text, (_, value, /** @type {{source: string} | undefined} */ context = undefined) => {
    if (typeof value !== "number") return value;
    if (rawJson && context) return String(value) === context.source ? value : rawJson(context.source);
    if (Math.abs(value) > Number.MAX_SAFE_INTEGER) throw new Error("This browser would round a number here. Use a newer one.");
    return value;
  });
}
