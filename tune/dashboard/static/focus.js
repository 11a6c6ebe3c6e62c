// Keeps the keyboard focus on an element that an update replaces.
"use strict";

// Returns a function that focuses the equivalent of the focused element, if that has been removed since.
function saveFocus() {
  const focused = document.activeElement;
  const cardId = focused?.closest("main > [id], .card[id]")?.id;
  const describe = (element) =>
    [element.nodeName, element.getAttribute("href") ?? element.ariaLabel ?? element.textContent].join();
  return () => {
    if (!cardId || focused.isConnected || document.activeElement !== document.body) return;
    const controls = [...(document.getElementById(cardId)?.querySelectorAll("a, button, input, summary") ?? [])];
    const equivalent = controls.find((control) => describe(control) === describe(focused));
    (equivalent ?? controls[0])?.focus({ preventScroll: true });
  };
}
