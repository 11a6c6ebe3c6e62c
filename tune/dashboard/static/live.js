// Polls this page and patches the DOM differences, which preserves zoom, sorting, focus and scroll position.
"use strict";
{
  const POLL_INTERVAL_MS = 2000;
  const indicator = document.getElementById("connection");
  let lastEtag = `"${document.documentElement.dataset.etag}"`;
  let shownUrl = location.href;
  let isDragging = false;

  function morphNode(current, fetched) {
    if (current.nodeType !== Node.ELEMENT_NODE) {
      if (current.nodeValue !== fetched.nodeValue) current.nodeValue = fetched.nodeValue;
    } else if (!current.hasAttribute("data-preserve")) {
      morphAttributes(current, fetched);
      morphChildren(current, fetched);
    }
  }

  function morphAttributes(current, fetched) {
    for (const name of new Set([...current.getAttributeNames(), ...fetched.getAttributeNames()])) {
      const value = fetched.getAttribute(name);
      if (name === "open" || value === current.getAttribute(name)) continue; // The user toggles `open`.
      if (value === null) current.removeAttribute(name);
      else current.setAttribute(name, value);
    }
  }

  // Children match by id, or else by their order. None is moved, as a moved element loses focus and scroll.
  function morphChildren(current, fetched) {
    const remaining = [...current.childNodes];
    for (const child of [...fetched.childNodes]) {
      const isSame = (node) => node?.nodeName === child.nodeName && node.id === child.id;
      const index = child.id ? remaining.findIndex(isSame) : isSame(remaining[0]) ? 0 : -1;
      if (index < 0) {
        current.insertBefore(child, remaining[0] ?? null);
      } else {
        for (const skipped of remaining.splice(0, index)) skipped.remove();
        morphNode(remaining.shift(), child);
      }
    }
    for (const node of remaining) node.remove();
  }

  // Shows the values in the URL. A browser would restore those that the form had when the user left.
  function resetForms() {
    for (const form of document.forms) form.reset();
  }

  async function updatePage() {
    const url = location.href;
    const response = await fetch(url);
    const etag = response.headers.get("ETag");
    if (etag && etag === lastEtag && url === shownUrl) return response.body.cancel();
    const fetched = new DOMParser().parseFromString(await response.text(), "text/html");
    if (isDragging) return; // A figure that is redrawn in the middle of a drag loses it.
    if (url !== location.href) return;
    lastEtag = etag;
    document.title = fetched.title;
    const restoreFocus = saveFocus();
    morphNode(document.querySelector("main"), fetched.querySelector("main"));
    restoreFocus();
    if (url !== shownUrl) resetForms();
    shownUrl = url;
    document.dispatchEvent(new Event("tune:updated"));
  }

  function setStatus(status, text) {
    indicator.dataset.status = status;
    indicator.textContent = text;
  }

  function refreshPage() {
    return updatePage().then(
      () => setStatus("running", "Live"),
      () => setStatus("failed", "Disconnected"),
    );
  }

  async function pollPage() {
    if (!document.hidden) await refreshPage();
    setTimeout(pollPage, POLL_INTERVAL_MS);
  }

  for (const type of ["pointerdown", "pointerup", "pointermove", "pointercancel"]) {
    addEventListener(type, (event) => (isDragging = event.buttons === 1), true);
  }
  document.addEventListener("tune:navigated", refreshPage);
  addEventListener("popstate", refreshPage);
  setStatus("running", "Live");
  setTimeout(pollPage, POLL_INTERVAL_MS);
}
