// HTML mail, in a frame whose sandbox runs no script and whose policy (see pages.py) loads nothing.

import { el } from "./dom.js";

// These can open a connection before the policy refuses it, or would only mislead.
const REMOVED = "script, meta, link, base, iframe, frame, object, embed, audio, video";
const MAX_INLINE_IMAGES = 30;
const MAX_HEIGHT = 30_000;

export function mailFrame(message, loadImage) {
  function onload({ target: frame }) {
    const page = frame.contentDocument;
    // The frame's own parser: this page's policy would strip the mail's styles.
    const mail = new frame.contentWindow.DOMParser().parseFromString(message.html, "text/html");
    const all = (selector) => [...Document.prototype.querySelectorAll.call(mail, selector)]; // mail can shadow names
    for (const node of all(REMOVED)) node.remove();
    for (const link of all("a, area")) openOutside(link);
    for (const image of all('img[src^="cid:"]').slice(0, MAX_INLINE_IMAGES)) showInline(image, message, loadImage);
    const [root, head, body] = [page.documentElement, page.head, page.body];
    head.append(...all("head > style"));
    body.replaceWith(...all("html > body"));
    new ResizeObserver(() => (frame.height = Math.min(root.offsetHeight + 2, MAX_HEIGHT))).observe(root);
  }
  const sandbox = "allow-same-origin allow-popups allow-popups-to-escape-sandbox";
  return el("iframe", { title: "Message body", sandbox, src: "dashboard/mail-frame.html", onload });
}

function openOutside(link) {
  if (!/^(https?|mailto):/i.test(link.getAttribute("href") ?? "")) link.removeAttribute("href");
  link.removeAttribute("xlink:href");
  link.setAttribute("target", "_blank");
  link.setAttribute("rel", "noopener noreferrer");
}

async function showInline(image, message, loadImage) {
  const id = image.getAttribute("src").slice("cid:".length);
  const attachment = message.attachments.find((item) => item.content_id?.replace(/^<|>$/g, "") === id);
  image.removeAttribute("src");
  if (!attachment?.content_type.startsWith("image/")) return;
  const reader = new FileReader();
  reader.onload = () => (image.src = reader.result);
  reader.readAsDataURL(new Blob([await loadImage(attachment)], { type: attachment.content_type }));
}
