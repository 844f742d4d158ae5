// Highlights the words of a search.

const marked = new Set();

function clearMarks() {
  for (const element of marked) {
    for (const note of all(".including", element)) note.remove();
    for (const mark of all("mark", element)) mark.replaceWith(...mark.childNodes);
    element.normalize();
  }
  marked.clear();
}

// Marks the words in an element. `hosts` are the hosts that it matched by, if any.
function mark(element, words, hosts = []) {
  if (marked.has(element) || words.length === 0) return;
  marked.add(element);
  const pattern = new RegExp(words.map((word) => word.source).join("|"), "gi");
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  for (const node of nodes.filter((it) => !it.parentNode.matches(".rest"))) {
    // Splitting from the end keeps the positions of the earlier matches valid.
    for (const { index: start, 0: text } of [...node.data.matchAll(pattern)].reverse()) {
      const match = node.splitText(start);
      match.splitText(text.length);
      const mark = document.createElement("mark");
      match.replaceWith(mark);
      mark.append(match);
    }
  }
  nameUnmarkedHosts(element, words, hosts);
}

// A host that matches may be behind "and 990 more", or stand in the text only as ‹host›.
function nameUnmarkedHosts(element, words, hosts) {
  if (hosts.length === 0) return;
  const list = one(".hosts", element);
  const names = list.textContent.split(", ");
  const folded = one(".rest:not(.shown)", list)?.textContent.split(", ").slice(1) ?? [];
  const isMarked = (name, at) =>
    at < names.length - folded.length && words.some((word) => word.isIn(name.toLowerCase()));
  const wanted = new Set(hosts);
  const unmarked = names.filter((name, at) => wanted.has(name.toLowerCase()) && !isMarked(name, at));
  if (unmarked.length === 0) return;
  const note = document.createElement("mark");
  note.className = "including";
  note.textContent = `including ${unmarked.slice(0, 3).join(", ")}${unmarked.length > 3 ? ", …" : ""}`;
  list.after(note);
}
