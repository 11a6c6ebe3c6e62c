// Applies the user's theme, or else the system's. It runs before the first paint.
"use strict";
{
  const system = matchMedia("(prefers-color-scheme: dark)");

  function applyTheme() {
    document.documentElement.dataset.theme = localStorage.theme ?? (system.matches ? "dark" : "light");
    document.dispatchEvent(new Event("tune:theme"));
  }

  system.addEventListener("change", applyTheme);
  document.addEventListener("click", (event) => {
    if (!event.target.closest("#theme")) return;
    localStorage.theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
    applyTheme();
  });
  applyTheme();
}
