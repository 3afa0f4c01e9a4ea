// HTML mail, in a frame whose sandbox runs no script and whose policy (see pages.py) loads nothing.

import { mendContrast } from "./contrast.js";
import { el } from "./dom.js";

// These can open a connection before the policy refuses it, or would only mislead.
const REMOVED = "script, meta, link, base, iframe, frame, object, embed, audio, video";
const QUOTES = ':is(div, blockquote):is(.gmail_quote, .yahoo_quoted, .protonmail_quote, [type="cite"], #divRplyFwdMsg)';
const OWN_PICTURES = 'img:is([src^="blob:"], [src^="data:"])';
const CID = /cid:([^\s"'<>()]{1,500})/gi;
const WINDOW_HEIGHTS = /(?<![\w.])[\d.]{1,10}[sld]?v(?:h|max|min)\b/gi; // the frame's height follows the mail's, so these would never settle
const DARK_SCHEME = /prefers-color-scheme\s*:\s*dark/gi; // the frame is always white
const MAX_HEIGHT = 100_000;
const SMALLEST_ZOOM = 0.7;

export function mailFrame({ html, reply_text: reply, images }, loadImage) {
  async function onload({ target: frame }) {
    const { contentDocument: page, contentWindow: inside } = frame;
    // The frame's own parser: this page's policy would strip the mail's styles.
    const mail = new inside.DOMParser().parseFromString(html, "text/html");
    const all = (selector) => [...Document.prototype.querySelectorAll.call(mail, selector)]; // mail can shadow names
    for (const node of all(REMOVED)) node.remove();
    for (const link of all("a, area")) mendLink(link, page);
    const urls = await inlineImages(html, images, (index) => frame.isConnected && loadImage(index).catch(() => null), inside.URL);
    const resolved = (text) => text.replace(CID, (_, id) => urls.get(keyOf(id)) ?? "");
    for (const name of ["src", "background", "style"]) {
      for (const node of all(`[${name}]:not(form)`))
        node.setAttribute(name, resolved(name === "style" ? unbound(node.getAttribute(name)) : node.getAttribute(name)));
    }
    for (const style of all("style")) style.textContent = resolved(unbound(style.textContent));
    all("img").forEach(keepShape);
    const [root, head, blank, [body]] = [page.documentElement, page.head, page.body, all("html > body")];
    if (!body) return;
    if (reply) fold(body, all(QUOTES)[0], all("#divRplyFwdMsg ~ *"), reply);
    root.dir = all("html")[0].dir || "auto";
    root.style.cssText = all("html")[0].style.cssText;
    const nodes = all("body *:not(form)");
    head.append(...all("head > style"));
    blank.replaceWith(body);
    for (const { style } of [root, body]) {
      for (const [name, value] of [
        ["height", "auto"],
        ["min-height", "0"],
        ["max-height", "none"],
        ["overflow", "visible"],
      ])
        style.setProperty(name, value, "important");
    }
    const floating = nodes.filter((node) => ["absolute", "fixed"].includes(inside.getComputedStyle(node).position));
    for (const node of floating) node.style?.setProperty("position", "static", "important"); // or it would add no height
    mendContrast([root, body, ...nodes], inside);
    fit(frame, root, body, nodes);
  }
  const sandbox = "allow-same-origin allow-popups allow-popups-to-escape-sandbox";
  return el("iframe", { title: "Message body", sandbox, src: "dashboard/mail-frame.html", onload });
}

const unbound = (css) => css.replace(WINDOW_HEIGHTS, "auto").replace(DARK_SCHEME, "width: 0");
const keyOf = (id) => unescape(id).toLowerCase(); // unlike decodeURIComponent, it cannot throw

function mendLink(link, page) {
  const href = (link.getAttribute("href") ?? "").trim();
  if (!/^(#|(https?|mailto|tel):)/i.test(href)) link.removeAttribute("href");
  link.removeAttribute("xlink:href");
  if (href.startsWith("#")) {
    const name = CSS.escape(unescape(href.slice(1))) || "top";
    const place = () => Document.prototype.querySelector.call(page, `#${name}, a[name=${name}]`) ?? page.documentElement;
    link.removeAttribute("target");
    return link.addEventListener("click", (event) => (event.preventDefault(), Element.prototype.scrollIntoView.call(place())));
  }
  link.setAttribute("target", "_blank");
  link.setAttribute("rel", "noopener noreferrer");
}

/** Each is loaded once, however often it is shown. Its URL ends with the frame, and has no type that could run. */
async function inlineImages(html, images, loadImage, urls) {
  const [wanted, found] = [new Set(Array.from(html.matchAll(CID), ([, id]) => keyOf(id))), new Map()];
  for (const [key, index] of Object.entries(images)) {
    const content = wanted.has(key) && (await loadImage(index));
    if (content) found.set(key, urls.createObjectURL(new Blob([content], { type: "image/png" })));
  }
  return found;
}

/** So that an image with a fixed size shrinks both ways. */
function keepShape(image) {
  const [width, height] = ["width", "height"]
    .map((side) => image.style[side] || `${image.getAttribute(side)}px`)
    .map((size) => size.match(/^([\d.]+)([a-z]+)$/));
  if (width && height && width[2] === height[2]) image.style.aspectRatio = `${width[1]} / ${height[1]}`;
  if (width) image.style.height = "auto";
}

/** Hides the quote only if all that `reply_text` keeps stays in view. Outlook does not mark where its quote ends. */
function fold(body, quote, afterOutlooksMark, reply) {
  if (!quote) return;
  const folded = [quote, ...(quote.id === "divRplyFwdMsg" ? afterOutlooksMark : [])];
  if (folded.some((node) => node.matches(OWN_PICTURES) || node.querySelector(OWN_PICTURES))) return; // it may have been pasted there
  const [whole, hidden] = [countWords(textOf(body)), countWords(folded.map(textOf).join(" "))];
  for (const [word, count] of countWords(reply.replace(/<\w+:\S*>/g, ""))) {
    if (hidden.has(word) && whole.get(word) - hidden.get(word) < count) return;
  }
  const details = el("details", {}, el("summary", {}, "Quoted text"));
  quote.before(details);
  for (const node of folded) details.append(node);
}

function textOf(node) {
  const [walker, pieces] = [document.createTreeWalker(node, NodeFilter.SHOW_TEXT), []];
  while (walker.nextNode()) pieces.push(walker.currentNode.data);
  return pieces.join(" ");
}

function countWords(text) {
  const counts = new Map();
  for (const [word] of text.matchAll(/[\p{L}\p{N}]+/gu)) counts.set(word, (counts.get(word) ?? 0) + 1);
  return counts;
}

/** What is too wide is first made to wrap. Only what still does not fit is made smaller. */
function fit(frame, root, body, nodes) {
  let fittedTo;
  new ResizeObserver(() =>
    requestAnimationFrame(() => {
      if (fittedTo !== frame.clientWidth) {
        fittedTo = frame.clientWidth;
        body.style.zoom = 1;
        const wide = nodes.filter((node) => fittedTo && node.offsetWidth > root.clientWidth);
        for (const node of wide) node.style.setProperty("width", ["table", "img"].includes(node.localName) ? "100%" : "auto", "important");
        body.style.zoom = Math.max(SMALLEST_ZOOM, root.clientWidth / root.scrollWidth);
      }
      const scrollbar = frame.clientHeight - root.clientHeight;
      frame.height = Math.min(root.offsetHeight + scrollbar + 2, MAX_HEIGHT);
    }),
  ).observe(root);
}
