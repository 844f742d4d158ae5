// Follows links within the page, and keeps each entry in the browser's history as it was left.

// Browsers refuse this in a sandboxed page, or if it happens very often. Back then restores less.
function saveState(method = "replaceState", url = undefined) {
  const checked = checkboxes.filter((it) => it.checked).map((it) => it.id);
  try {
    history[method]({ search: search.value, checked }, "", url);
  } catch {}
}

function restoreState() {
  const { state } = history;
  search.value = state?.search ?? "";
  for (const checkbox of state?.checked ? checkboxes : []) checkbox.checked = state.checked.includes(checkbox.id);
  scrollBeforeSearch = undefined;
  const target = document.getElementById(location.hash.slice(1));
  setTarget(target);
  filter();
  // An entry with a state was visited before, and the browser knows how far it was scrolled.
  if (target && !state) goTo(target);
  else if (target?.matches("article") && !target.hidden) resultsToOpen(target).forEach(unfold);
}

function setTarget(element) {
  one(".target")?.classList.remove("target");
  if (element?.matches("article")) element.classList.add("target");
}

// Returns the result that has the host, or else those that are not behind "more results".
function resultsToOpen(task, host) {
  const results = all(".result", task);
  return results.filter((it) => (host ? hostsIn(it).includes(host) : it.parentNode === task));
}

// Follows a link. If the search hides what it leads to, the search ends, and Back returns to it.
function follow(id, host) {
  const element = document.getElementById(id);
  const isTask = element.matches("article");
  const isHidden = isTask && (element.hidden || resultsToOpen(element, host).every((it) => it.hidden));
  saveState();
  const isNewEntry = location.hash !== `#${id}` || (isHidden && words.length > 0);
  if (isHidden) search.value = "";
  // The entry comes first, because the browser notes the scroll position of the one it leaves.
  saveState(isNewEntry ? "pushState" : "replaceState", `#${id}`);
  setTarget(element);
  if (isHidden) filter();
  goTo(element, host);
}

function goTo(element, host) {
  const results = element.matches("article") ? resultsToOpen(element, host) : [];
  for (const result of results) {
    reveal(result);
    unfold(result);
  }
  scrollToTask(element, host && results[0] && (one("summary", results[0]) ?? results[0]));
  element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  follow(link.getAttribute("href").slice(1), link.dataset.host?.toLowerCase());
});
addEventListener("popstate", restoreState);
