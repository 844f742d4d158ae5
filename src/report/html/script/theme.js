// Chooses the theme. This runs before the page is drawn, so that the other theme never flashes.
"use strict";
const root = document.documentElement;
root.classList.add("scripted");

// A sandboxed page may not use the storage. Its theme then lasts until the next reload.
try {
  root.dataset.theme = localStorage.getItem("enlist-theme") ?? "";
} catch {}

function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  // Going back to the system's theme forgets the choice, so the page follows the system again.
  root.dataset.theme = theme === system ? "" : theme;
  try {
    localStorage.setItem("enlist-theme", root.dataset.theme);
  } catch {}
}
