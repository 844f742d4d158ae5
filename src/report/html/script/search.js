// Shows the tasks that the search and the checkboxes ask for.

// Further matches are opened and marked when the reader comes to them, which keeps typing quick.
const MAX_OPENED = 150;

const search = one("#search");
const checkboxes = all("#tasks input");
let words = [];
let matches = new Map();
// The search closes these again when it changes. What the reader opened stays open.
const openedBySearch = new Set();

// A routine result has the status ok or skipped, and nothing to tell.
const routineKind = (element) => element.dataset.routine;
const isWanted = (kind) => !kind || one(`#show-${kind}`)?.checked;

function filter() {
  clearMarks();
  for (const details of openedBySearch) details.open = false;
  openedBySearch.clear();
  words = parse(search.value);
  const found = words.length > 0 ? findTasks() : everyTask();
  // A search narrows the list. It adds a routine task only if it quotes several words of the
  // task's title, or if it finds nothing else.
  let shown = found.filter(({ kind, isQuoted }) => isWanted(kind) || isQuoted);
  if (shown.length === 0) shown = found.filter(({ byText }) => byText);
  showTasks(shown);
  for (const checkbox of checkboxes) {
    const kind = checkbox.id.replace("show-", "");
    one("span", checkbox.parentNode).textContent = found.filter((it) => it.kind === kind).length;
  }
  one("#found").value = words.length === 0 ? "" : counted(shown.length, "task");
  one("#no-match").hidden = shown.length > 0 || words.length === 0;
  if (words.length === 0) return filterGrid();

  const results = shown.flatMap((task) => task.results);
  results.slice(0, MAX_OPENED).forEach(reveal);
  const hosts = new Set();
  const byName = [...matches.values()].filter((match) => match.byHost && !match.byText);
  for (const match of [...results.map((it) => matches.get(it)), ...byName]) {
    match.hosts.forEach((host) => hosts.add(host));
  }
  filterGrid(hosts, words);
}

function everyTask() {
  matches = new Map();
  return all("#tasks article").map((element) => ({ element, kind: routineKind(element) }));
}

function findTasks() {
  const match = matcher(words);
  const phrase = words.map((word) => word.text).join(" ");
  matches = new Map();
  return index.tasks.flatMap((task) => {
    for (const result of task.results) {
      const found = match(task, result);
      if (found) matches.set(result.element, found);
    }
    const results = task.results.map((it) => it.element).filter((it) => matches.has(it));
    if (results.length === 0) return [];
    // Routine results come last, so the first tells whether any match is worth showing.
    const byText = results.some((it) => matches.get(it).byText);
    const isQuoted = phrase.includes(" ") && task.title.includes(phrase);
    return [{ element: task.element, results, kind: routineKind(results[0]), byText, isQuoted }];
  });
}

// The task that a link led to stays, although it may be a routine one.
function showTasks(shown) {
  const elements = new Set(shown.map((task) => task.element));
  const isFiltered = (result) => words.length > 0 && !matches.has(result);
  for (const result of all("#tasks .result")) setHidden(result, isFiltered(result));
  for (const task of all("#tasks article")) {
    const isTarget = task.matches(".target") && words.length === 0;
    setHidden(task, !elements.has(task) && !isTarget);
  }
  for (const further of all(".further")) {
    const count = all(".result:not([hidden])", further).length;
    setHidden(further, count === 0);
    one("summary", further).textContent = counted(count, "more result");
  }
  for (const play of all("#tasks .play")) setHidden(play, !one("article:not([hidden])", play));
}

function reveal(result) {
  if (!matches.has(result) || marked.has(result)) return;
  const { hosts, byHost } = matches.get(result);
  mark(one(".bar", result.closest("article")), words);
  mark(result, words, byHost ? hosts : []);
  for (const details of unfold(result)) openedBySearch.add(details);
}

// Brings the first match on screen. A word in a diff counts for more than one in a heading.
function showFirstMatch() {
  const task = one("#tasks article:not([hidden])");
  if (!task) return one("#no-match").scrollIntoView({ block: "center" });
  const result = one(".result:not([hidden])", task);
  const first = one("pre mark", result) ?? one("mark", result) ?? one("mark", task) ?? result;
  if (!isOnScreen(first)) scrollToTask(task, first);
}

let scrollBeforeSearch;
function searchChanged() {
  if (words.length === 0) scrollBeforeSearch = scrollY;
  filter();
  if (words.length > 0) showFirstMatch();
  else if (scrollBeforeSearch !== undefined) scrollTo(0, scrollBeforeSearch);
  saveState();
}

search.addEventListener("input", searchChanged);
for (const checkbox of checkboxes) {
  checkbox.addEventListener("change", () => {
    filter();
    saveState();
  });
}
// The `toggle` event does not bubble, so it is caught on its way down.
one("#tasks").addEventListener("toggle", ({ target }) => target.open && reveal(target), true);
