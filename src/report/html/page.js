// Search, theme and keys. It builds no markup, so a host's text can never become any.
"use strict";
const one = (selector) => document.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const search = one("#search");
const table = one("#grid table");
const columns = JSON.parse(table?.dataset.tasks ?? "[]");
const taskOf = (cell) => columns[cell.cellIndex - 1];

const texts = new WeakMap();
function textOf(element) {
  if (!texts.has(element)) texts.set(element, element.textContent.toLowerCase());
  return texts.get(element);
}

// Each word must be in a result, or in the title of its task.
function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (...parts) => words.every((word) => parts.some((it) => textOf(it).includes(word)));
  document.body.classList.toggle("searching", words.length > 0);
  for (const task of all("article")) {
    const results = all(".result", task);
    for (const result of results) result.hidden = !matches(task.firstChild, result);
    task.hidden = results.every((result) => result.hidden);
    const further = task.querySelector(".further");
    if (further) {
      const left = all(".result:not([hidden])", further).length;
      further.hidden = left === 0;
      further.open = words.length > 0 && left <= 20;
    }
  }
  for (const play of all("#tasks .play")) play.hidden = !play.querySelector("article:not([hidden])");
  const rows = all("#grid tbody tr");
  const hasName = (row) => words.some((word) => textOf(row).includes(word));
  const namesAHost = rows.some(hasName);
  for (const row of rows) row.hidden = namesAHost && !hasName(row);
  const count = all("article:not([hidden])").length;
  one("#found").value = words.length ? `${count} of ${all("article").length} tasks` : "";
}

function goTo(index) {
  const task = one(`#t${index}`);
  if (task.hidden) {
    search.value = "";
    filter();
  }
  location.hash = task.id;
  task.focus();
}

function toggleTheme() {
  const root = document.documentElement.dataset;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.theme = (root.theme ?? system) === "dark" ? "light" : "dark";
}

function toggleAll() {
  const open = one("#expand").classList.toggle("on");
  one("#expand").textContent = open ? "Collapse all" : "Expand all";
  for (const details of all("details.result")) details.open = open;
}

function step(by) {
  const heads = all("#tasks summary").filter((head) => head.checkVisibility());
  const side = by > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const beyond = heads.filter((head) => document.activeElement.compareDocumentPosition(head) & side);
  beyond.at(by > 0 ? 0 : -1)?.focus();
}

let current;
function point(cell) {
  if (!cell?.matches("tbody td")) return;
  current?.classList.remove("current");
  const status = cell.classList[0];
  const word = status ? one(`[data-status="${status}"]`).textContent : "not on this host";
  one("#cell").value = `${one(`#t${taskOf(cell)} h4`).textContent}: ${word}`;
  (current = cell).classList.add("current");
}

table?.addEventListener("mouseover", (event) => point(event.target));
table?.addEventListener("keydown", (event) => {
  if (event.target !== table) return;
  if (event.key === "Enter" && current) return goTo(taskOf(current));
  const move = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  if (!move) return;
  event.preventDefault();
  const rows = all("tbody tr", table).filter((row) => row.checkVisibility());
  const row = rows.indexOf(current?.parentNode);
  point(row < 0 ? rows[0]?.cells[1] : rows[row + move[0]]?.cells[current.cellIndex + move[1]]);
  current?.scrollIntoView({ block: "nearest", inline: "nearest" });
});

document.addEventListener("click", (event) => {
  const { target } = event;
  const node = target.closest("[data-task]");
  if (node) goTo(node.dataset.task);
  else if (target.matches("tbody td[class]")) goTo(taskOf(target));
  else if (target.matches(".more")) {
    target.previousElementSibling.hidden = false;
    target.hidden = true;
  } else if (target.id === "all-rows") {
    document.body.classList.add("all-rows");
    target.hidden = true;
  } else if (target.id === "quiet") document.body.classList.toggle("with-quiet", target.checked);
  else if (target.id === "theme") toggleTheme();
  else if (target.id === "expand") toggleAll();
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const keys = event.target === search
    ? { Enter: () => step(1) }
    : { "/": () => search.focus(), j: () => step(1), k: () => step(-1), e: toggleAll, t: toggleTheme };
  if (!keys[event.key]) return;
  event.preventDefault();
  keys[event.key]();
});
search.addEventListener("input", filter);
