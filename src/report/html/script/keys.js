// Connects the keys and the buttons, and starts the page.

function toggleAll() {
  const open = one("#expand").classList.toggle("on");
  one("#expand").textContent = open ? "Collapse all" : "Expand all";
  openedBySearch.clear();
  for (const details of all("#tasks details")) details.open = open;
}

// Moves the focus to the next or the previous result. From outside the list, it takes the first
// one that is not above the screen.
function moveBy(step) {
  const heads = all("#tasks :is(summary, p.result)").filter((head) => head.checkVisibility());
  const active = document.activeElement;
  const side = step > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const next = one("#tasks").contains(active)
    ? heads.filter((head) => active.compareDocumentPosition(head) & side).at(step > 0 ? 0 : -1)
    : heads.find((head) => active === search || head.getBoundingClientRect().top >= 0);
  if (!next) return;
  if (next.matches("p")) next.tabIndex = -1;
  reveal(next.closest(".result"));
  next.focus();
}

// Enters the diagram at the task that has the focus, or else at its start.
function enterGraph() {
  const task = document.activeElement.closest("article");
  const links = all(".graph a");
  (links.findLast((link) => link.getAttribute("href") === `#${task?.id}`) ?? links[0])?.focus();
}

function moveInGraph(step) {
  const links = all(".graph a");
  links[links.indexOf(document.activeElement) + step]?.focus();
}

const pageKeys = {
  "/": () => {
    search.focus();
    search.select();
  },
  j: () => moveBy(1),
  k: () => moveBy(-1),
  e: toggleAll,
  g: enterGraph,
  t: toggleTheme,
};
const searchKeys = { Enter: () => moveBy(1) };
const graphKeys = { ...pageKeys, ArrowDown: () => moveInGraph(1), ArrowUp: () => moveInGraph(-1) };

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const keys = event.target === search ? searchKeys : event.target.closest(".graph") ? graphKeys : pageKeys;
  if (!keys[event.key]) return;
  event.preventDefault();
  keys[event.key]();
});

document.addEventListener("click", ({ target }) => {
  if (target.matches(".more")) target.previousElementSibling.classList.add("shown");
});
one("#theme").addEventListener("click", toggleTheme);
one("#expand").addEventListener("click", toggleAll);

root.classList.add("started");
restoreState();
// On a narrow screen the diagram is wider than its panel, and its first box may lie outside.
const firstBox = one(".graph .box")?.getBoundingClientRect();
const panel = one("#graph .panel");
if (firstBox) {
  const { left, width } = panel.getBoundingClientRect();
  panel.scrollLeft = firstBox.left + firstBox.width / 2 - (left + width / 2);
}
