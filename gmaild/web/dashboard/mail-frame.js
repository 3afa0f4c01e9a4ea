// HTML mail, in a frame whose sandbox runs no script and whose policy (see pages.py) loads nothing.

import { el } from "./dom.js";

// These can open a connection before the policy refuses it, or would only mislead.
const REMOVED = "script, meta, link, base, iframe, frame, object, embed, audio, video";
const QUOTES = ':is(div, blockquote):is(.gmail_quote, .yahoo_quoted, .protonmail_quote, [type="cite"], #divRplyFwdMsg)';
const CID = /cid:([^\s"'<>()]{1,500})/gi;
const WINDOW_HEIGHTS = /(?<![\w.])[\d.]{1,10}[sld]?v(?:h|max|min)\b/gi; // the frame's height follows the mail's, so these would never settle
const MAX_HEIGHT = 100_000;
const SMALLEST_ZOOM = 0.5;

export function mailFrame({ html, reply_text: reply }, attachments, loadImage) {
  async function onload({ target: frame }) {
    const { contentDocument: page, contentWindow: inside } = frame;
    // The frame's own parser: this page's policy would strip the mail's styles.
    const mail = new inside.DOMParser().parseFromString(html, "text/html");
    const all = (selector) => [...Document.prototype.querySelectorAll.call(mail, selector)]; // mail can shadow names
    for (const node of all(REMOVED)) node.remove();
    for (const link of all("a, area")) openOutside(link);
    const urls = await inlineImages(html, attachments, (one) => frame.isConnected && loadImage(one).catch(() => null), inside.URL);
    const resolved = (text) => text.replace(CID, (_, id) => urls.get(keyOf(id)) ?? "");
    for (const name of ["src", "background", "style"]) {
      for (const node of all(`[${name}]:not(form)`))
        node.setAttribute(name, resolved(name === "style" ? unbound(node.getAttribute(name)) : node.getAttribute(name)));
    }
    for (const style of all("style")) style.textContent = resolved(unbound(style.textContent));
    all("img").forEach(keepShape);
    if (reply) fold(all(QUOTES)[0], all("#divRplyFwdMsg ~ *"));
    const [root, head, blank, [body]] = [page.documentElement, page.head, page.body, all("html > body")];
    if (!body) return;
    head.append(...all("head > style"));
    blank.replaceWith(body);
    for (const { style } of [root, body]) {
      for (const [name, value] of [
        ["height", "auto"],
        ["min-height", "0"],
        ["max-height", "none"],
      ])
        style.setProperty(name, value, "important");
    }
    fit(frame, root, body);
  }
  const sandbox = "allow-same-origin allow-popups allow-popups-to-escape-sandbox";
  return el("iframe", { title: "Message body", sandbox, src: "dashboard/mail-frame.html", onload });
}

const unbound = (css) => css.replace(WINDOW_HEIGHTS, "auto");
const keyOf = (id) => unescape(id).toLowerCase(); // unlike decodeURIComponent, it cannot throw

function openOutside(link) {
  if (!/^(https?|mailto):/i.test(link.getAttribute("href") ?? "")) link.removeAttribute("href");
  link.removeAttribute("xlink:href");
  link.setAttribute("target", "_blank");
  link.setAttribute("rel", "noopener noreferrer");
}

/** Each is loaded once, however often it is shown. Its URL ends with the frame, and has no type that could run. */
async function inlineImages(html, attachments, loadImage, urls) {
  const [wanted, found] = [new Set(Array.from(html.matchAll(CID), ([, id]) => keyOf(id))), new Map()];
  for (const attachment of attachments) {
    const key = attachment.content_id?.toLowerCase();
    const content = wanted.delete(key) && (await loadImage(attachment));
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

/** Outlook marks where a quote begins, and not where it ends. */
function fold(quote, afterOutlooksMark) {
  if (!quote) return;
  const details = el("details", {}, el("summary", {}, "Quoted text"));
  quote.before(details);
  for (const node of [quote, ...(quote.id === "divRplyFwdMsg" ? afterOutlooksMark : [])]) details.append(node);
}

function fit(frame, root, body) {
  let fittedTo;
  new ResizeObserver(() =>
    requestAnimationFrame(() => {
      if (fittedTo !== frame.clientWidth) {
        fittedTo = frame.clientWidth;
        body.style.zoom = 1;
        body.style.zoom = Math.max(SMALLEST_ZOOM, root.clientWidth / root.scrollWidth);
      }
      const scrollbar = frame.clientHeight - root.clientHeight;
      frame.height = Math.min(root.offsetHeight + scrollbar + 2, MAX_HEIGHT);
    }),
  ).observe(root);
}
