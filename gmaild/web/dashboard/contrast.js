// @ts-check
// Makes text readable whose background has gone, as when that was a remote picture.

const LEAST_DIFFERENCE = 40; // of brightness, from 0 to 255
const WHITE = 255;

/** Returns null for a colour that is mostly transparent.
 * @param {string} colour */
function brightness(colour) {
  const [red, green, blue, alpha = 1] = (colour.match(/[\d.]+/g) ?? []).map(Number);
  return alpha < 0.5 || !colour.startsWith("rgb") ? null : 0.3 * red + 0.59 * green + 0.11 * blue;
}

/** @param {HTMLElement[]} nodes In the order of the document, from its root.
 * @param {Window} inside */
export function mendContrast(nodes, inside) {
  /** @type {Map<Element | null, number>} */
  const backgrounds = new Map();
  const mends = nodes.map((node) => {
    const style = inside.getComputedStyle(node);
    const isOnPicture = /blob:|data:|gradient/.test(style.backgroundImage);
    const behind = isOnPicture ? NaN : (brightness(style.backgroundColor) ?? backgrounds.get(node.parentElement) ?? WHITE);
    backgrounds.set(node, behind);
    const isFaint = Math.abs((brightness(style.color) ?? NaN) - behind) < LEAST_DIFFERENCE;
    return { node, colour: isFaint ? (behind > WHITE / 2 ? "#1a1f27" : "#fff") : style.color, isFaint };
  });
  if (!mends.some(({ isFaint }) => isFaint)) return;
  for (const { node, colour } of mends) node.style?.setProperty("color", colour, "important"); // each, so that none inherits a mend
}
