// The page works without this. It saves a row in place, and keeps the lists up to date.
const EVERY_MS = 2000;
const CONTROLS = "a, button, input:not([type=hidden]), select";
const badge = document.getElementById("status");
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const make = (tag, className, textContent) =>
  Object.assign(document.createElement(tag), { className, textContent });

// One thing at a time, so that a slow answer never overwrites a later one.
let queue = Promise.resolve();
const inTurn = (job) => (queue = queue.then(job).catch(showStopped));

async function fetched(address, options) {
  const response = await fetch(address, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return Object.assign(page, { address: response.url });
}

function showStatus(status) {
  // Left alone if it is the same, or a screen reader would say it again.
  if (!status.isEqualNode(badge.firstElementChild)) badge.replaceChildren(status);
}

function showStopped() {
  showStatus(make("span", "offline", "Not running"));
  badge.dataset.club = "";
}

// Runs `change`, and then puts the focus on the control that has taken the focused one's place.
function keepingFocus(change) {
  const active = document.activeElement;
  const holder = active.closest("[data-row], [data-live]");
  const twin = (other) => other.dataset.row === holder.dataset.row && other.id === holder.id;
  const steady = (within) => all(CONTROLS, within).filter((one) => !one.closest(".receipt"));
  const place = holder && steady(holder).indexOf(active);
  change();
  if (!holder || active === document.activeElement) return;
  const next = all("[data-row], [data-live]").find(twin);
  const control = active.isConnected ? active : next && steady(next)[place];
  (control && !control.disabled ? control : next)?.focus({ preventScroll: true });
}

// A row that was clicked stays where it is, with its Undo. So does the place of one under the hand.
function renew(old, fresh) {
  const [before, after] = [old, fresh].map((part) => all("[data-row]", part));
  const list = fresh.querySelector("ol.cards");
  const staying = before.map((row) => {
    const twin = after.find((other) => other.dataset.row === row.dataset.row);
    const kept = row.matches(".clicked") ? row : row.matches(":hover, :focus-within") && twin;
    if (kept) twin?.remove();
    return kept;
  });
  if (!list && staying.some(Boolean)) return;
  staying.forEach((row, place) => row && list.insertBefore(row, list.children[place] ?? null));
  if (staying.some(Boolean) || !old.isEqualNode(fresh)) old.replaceWith(fresh);
}

async function refresh(parts) {
  const address = location.href;
  const page = await fetched(address);
  const status = page.getElementById("status");
  if (!status || address !== location.href) return;
  if (new URL(page.address).pathname !== location.pathname) return location.assign(page.address);
  badge.dataset.own = status.dataset.own;
  if (parts === "[data-live]") {
    badge.dataset.club = status.dataset.club;
    showStatus(status.firstElementChild);
  }
  keepingFocus(() => {
    for (const old of all(parts)) renew(old, page.getElementById(old.id) ?? old.cloneNode(true));
  });
}

async function poll() {
  const { club, own } = (await fetched("/status")).getElementById("status").dataset;
  if (club !== badge.dataset.club || own !== badge.dataset.own) await refresh("[data-live]");
}

async function save(row, address, body) {
  let form;
  try {
    const page = await fetched(address, { method: "POST", body });
    form = page.querySelector("[data-row] form");
    if (!form) complain(row, (page.querySelector(".mistake") ?? page.body).textContent);
  } catch {
    complain(row, "Not saved: gossipknn is not running. Start it, and try again.");
  }
  if (form) keepingFocus(() => row.querySelector("form").replaceWith(form));
  document.getElementById("said").textContent = row.querySelector(".receipt span").textContent;
  // Recommendations hold still while one is working through them.
  await refresh("[data-live]:not([data-steady])");
}

function complain(row, text) {
  const receipt = make("p", "receipt mistake");
  receipt.append(make("span", "", text));
  row.querySelector(".receipt")?.remove();
  row.querySelector("form").prepend(receipt);
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  const row = form.closest("[data-row]");
  if (!row) return form.classList.add("busy");
  event.preventDefault();
  row.classList.add("clicked");
  const body = new URLSearchParams(new FormData(form, event.submitter));
  inTurn(() => save(row, form.action, body));
});

// The second half of a double click would undo the first.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
});

document.addEventListener("change", ({ target }) => {
  if (!target.matches("[data-submit]")) return;
  if (target.type === "file") {
    const isTooLarge = target.files[0]?.size > target.dataset.mostBytes;
    target.setCustomValidity(isTooLarge ? "That file is too large to be an export." : "");
    return target.form.requestSubmit();
  }
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(target.form))}`);
  inTurn(() => refresh("[data-live]"));
});

// Left and right move along a row's buttons, and up and down from row to row.
document.addEventListener("keydown", (event) => {
  const row = event.target.closest("[data-row]");
  if (!row || event.altKey || event.metaKey) return;
  const buttons = (within) => (within ? all(".controls button:enabled", within) : []);
  const place = buttons(row).indexOf(event.target);
  const next = {
    ArrowLeft: buttons(row)[place - 1],
    ArrowRight: buttons(row)[place + 1],
    ArrowUp: buttons(row.previousElementSibling)[0],
    ArrowDown: buttons(row.nextElementSibling)[0],
  }[event.key];
  if (next) event.preventDefault();
  next?.focus();
});

// A form that failed is answered by the page that it was on.
if (document.body.dataset.address) history.replaceState(null, "", document.body.dataset.address);

addEventListener("pageshow", () => all(".busy").forEach((form) => form.classList.remove("busy")));

(async () => {
  for (;;) {
    await new Promise((wake) => setTimeout(wake, EVERY_MS));
    if (!document.hidden && !document.querySelector(".busy")) await inTurn(poll);
  }
})();
