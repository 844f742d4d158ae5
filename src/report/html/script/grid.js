// Filters the grid's rows, and makes its cells lead to their results.

const table = one("#grid table");
const gridRows = all("#grid tbody tr");
const columns = JSON.parse(table?.dataset.tasks ?? "[]");
const allRowsButton = one("#all-rows");
let maxRows = Number(table?.dataset.rows);
let searchedHosts;

const taskOf = (cell) => `t${columns[cell.cellIndex - 1]}`;
const searchedIn = (row) => hostsIn(row).filter((host) => searchedHosts?.has(host) ?? true);

// Keeps the rows of the hosts that a search has found results for, or all rows without a search.
function filterGrid(hosts, words = []) {
  searchedHosts = hosts;
  let count = 0;
  for (const row of gridRows) {
    const found = searchedIn(row);
    setHidden(row, found.length === 0 || ++count > maxRows);
    if (!row.hidden) mark(row.cells[0], words, found.length < hostsIn(row).length ? found : []);
  }
  if (!table) return;
  allRowsButton.hidden = count <= maxRows;
  allRowsButton.textContent = `Show ${counted(count - maxRows, "more row")}`;
}

let currentCell;
function pointAt(cell) {
  if (!cell?.matches("tbody td")) return;
  currentCell?.classList.remove("current");
  const status = cell.classList[0];
  const word = status ? one(`[data-status="${status}"]`).textContent : "not on this host";
  one("#cell").value = `${one(`#${taskOf(cell)} h4`).textContent}: ${word}`;
  currentCell = cell;
  cell.classList.add("current");
}

const followCell = (cell) => follow(taskOf(cell), searchedIn(cell.parentNode)[0]);

table?.addEventListener("mouseover", ({ target }) => pointAt(target));
table?.addEventListener("click", ({ target }) => {
  if (target.matches("tbody td")) followCell(target);
});
table?.addEventListener("keydown", (event) => {
  if (event.target !== table || event.altKey || event.metaKey) return;
  if (event.key === "Enter" && currentCell) return followCell(currentCell);
  const move = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  if (!move) return;
  event.preventDefault();
  const rows = gridRows.filter((row) => !row.hidden);
  const row = rows.indexOf(currentCell?.parentNode);
  pointAt(row < 0 ? rows[0]?.cells[1] : rows[row + move[0]]?.cells[currentCell.cellIndex + move[1]]);
  currentCell?.scrollIntoView({ block: "nearest", inline: "nearest" });
});
allRowsButton?.addEventListener("click", () => {
  maxRows = Infinity;
  filterGrid(searchedHosts, words);
});
