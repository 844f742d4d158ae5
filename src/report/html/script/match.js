// Decides which results a search matches. A result matches on a host if each word is in the title
// of its task, in its own text, or in the name of that host.

// Results that differ only in the host's name are shown once, with this in place of the name.
const OWN_NAME = "‹host›";

// The text of the page is read at the first search, so that a large page opens quickly.
let index;
function readIndex() {
  const lower = (...parts) => parts.map((it) => it?.textContent ?? "").join("\n").toLowerCase();
  const readResult = (element) => {
    const body = lower(one("pre", element));
    const ownLines = body.split("\n").filter((line) => line.includes(OWN_NAME)).join("\n");
    const labels = lower(...all(".tag, .unlike", element));
    return { element, labels, body, ownLines, hosts: hostsIn(element) };
  };
  const tasks = all("#tasks article").map((element) => ({
    element,
    title: lower(one("h4", element), one(".module", element)),
    results: all(".result", element).map(readResult),
  }));
  const hosts = new Set();
  for (const result of tasks.flatMap((task) => task.results)) result.hosts.forEach((it) => hosts.add(it));
  return { tasks, hosts: [...hosts] };
}

// Splits a search into words. Text in double quotes counts as one word.
function parse(query) {
  const words = query.toLowerCase().match(/"[^"]*"?|\S+/g) ?? [];
  return words.map((word) => word.replace(/^"([^"]*)"?$/, "$1")).filter((it) => it.trim()).map((text) => {
    // A host's whole name, with or without its domain, means that host: `node1` is not `node10`.
    const isNameOf = (host) => host === text || host.startsWith(`${text}.`);
    const isHost = (index ??= readIndex()).hosts.some(isNameOf);
    const source = text.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&") + (isHost ? "(?!\\d)" : "");
    const pattern = new RegExp(source);
    const isIn = (other) => pattern.test(other);
    return { text, isHost, source, isIn, isInName: isHost ? isNameOf : isIn };
  });
}

// Returns a function that gives the hosts on which a result matches, or null if it does not match.
// `byText` is false for a match by the names of hosts alone.
function matcher(words) {
  // Many results ask the same question about the same hosts.
  const answers = new Map();
  return (task, result) => {
    const isInText = (word) => [task.title, result.labels, result.body].some(word.isIn);
    const rest = words.filter((word) => !isInText(word));
    const byText = words.some((word) => !word.isHost && !rest.includes(word));
    if (rest.length === 0) return { hosts: result.hosts, byText, byHost: false };
    const key = [result.ownLines, ...rest.map((word) => word.source)].join("\0");
    const known = answers.get(key) ?? answers.set(key, new Map()).get(key);
    const hosts = result.hosts.filter((host) => {
      if (!known.has(host)) {
        const own = result.ownLines.replaceAll(OWN_NAME, () => host);
        known.set(host, rest.every((word) => word.isInName(host) || (!word.isHost && word.isIn(own))));
      }
      return known.get(host);
    });
    return hosts.length > 0 ? { hosts, byText, byHost: true } : null;
  };
}
