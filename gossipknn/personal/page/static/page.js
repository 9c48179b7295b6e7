// The page works without this. It keeps the status fresh, and fills in a page that was empty.
const EVERY_MS = 2000;
const badge = document.getElementById("status");

async function fetched(address) {
  const response = await fetch(address);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

function show(status) {
  // Left alone if it is the same, or a screen reader would say it again.
  if (!status.isEqualNode(badge.firstElementChild)) badge.replaceChildren(status);
}

async function refresh() {
  try {
    show((await fetched("/status")).querySelector("span"));
    const isWaiting = document.querySelector("[data-waiting]");
    if (isWaiting && !document.activeElement.closest("form")) {
      if ((await fetched(location.href)).querySelector(".cards")) location.reload();
    }
  } catch {
    const stopped = { className: "offline", textContent: "The node has stopped" };
    show(Object.assign(document.createElement("span"), stopped));
  }
}

setInterval(() => document.hidden || refresh(), EVERY_MS);
