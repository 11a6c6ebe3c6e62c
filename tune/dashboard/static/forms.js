// Forms whose values are the page's query string, and the buttons that copy a command.
"use strict";
{
  const COPIED_LABEL_MS = 1500;

  function submitForm(event) {
    const form = event.target.closest("form[data-query]");
    if (!form) return;
    event.preventDefault();
    const query = `?${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`;
    if (query === location.search) return;
    history.pushState(null, "", query);
    document.dispatchEvent(new Event("tune:navigated"));
  }

  async function copyCommand({ target }) {
    const code = target.closest("button.copy")?.parentElement.querySelector("pre");
    if (!code) return;
    getSelection().selectAllChildren(code);
    // The Clipboard API is missing on a plain-HTTP address other than localhost.
    if (!document.execCommand("copy")) return;
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy"), COPIED_LABEL_MS);
  }

  document.addEventListener("change", submitForm);
  document.addEventListener("submit", submitForm);
  document.addEventListener("click", copyCommand);
}
