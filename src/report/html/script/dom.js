// The page's scripts are joined into one, which starts here. None of them parses text as markup,
// so nothing that a host printed can become an element.
"use strict";
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

// Returns every name in an element's list of hosts, in lower case, shown or not.
const hostsIn = (element) => one(".hosts", element)?.textContent.toLowerCase().split(", ") ?? [];

// Writing an attribute makes the browser restyle the element, even if the value is the same.
function setHidden(element, hidden) {
  if (element.hidden !== hidden) element.hidden = hidden;
}

function isOnScreen(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return top >= one("header").offsetHeight && bottom <= innerHeight;
}

// Scrolls to the top of a task, and then further if that leaves the given part of it off screen.
function scrollToTask(task, part) {
  task.scrollIntoView();
  if (part && !isOnScreen(part)) part.scrollIntoView({ block: "center" });
}

// Opens a result, and the list of further results that it may be in. Returns those that were shut.
function unfold(result) {
  const shut = [result, result.closest(".further")].filter((it) => it?.matches("details:not([open])"));
  for (const details of shut) details.open = true;
  return shut;
}
