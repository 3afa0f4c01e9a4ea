// A form whose values go into the page's address.

import { queryString } from "./api.js";
import { el } from "./dom.js";

export const filterBox = (name, label, asked) =>
  el("input", { type: "search", name, value: asked[name], placeholder: label, "aria-label": label, autocapitalize: "off" });

export function filterForm(view, controls) {
  function onsubmit(event) {
    event.preventDefault();
    const values = [...new FormData(event.target)].map(([name, value]) => [name, value.trim()]);
    const before = location.hash;
    location.hash = `#/${view}?${queryString(Object.fromEntries(values))}`;
    if (location.hash === before) {
      history.replaceState(null, ""); // so that it counts as a new visit
      dispatchEvent(new HashChangeEvent("hashchange"));
    }
    event.target.reset(); // Back returns to this very form, over the list that it had
  }
  return el("form", { class: "search filters", role: "search", onsubmit }, controls, el("button", { class: "primary" }, "Filter"));
}
