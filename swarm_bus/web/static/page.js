// Keeps the page current, and sends its forms. The server renders everything: after each event
// this fetches the same page again, and changes only what differs.
"use strict";

// A tap that was meant for one request must not land on the next, which has taken its place.
const HOLD = 1000; // ms for which an alert's buttons do nothing, once they have appeared or moved
const RETRY = 2000;
const PATIENCE = 20000;
const LOST = "The server cannot be reached, so this may be out of date. Trying again…";
const UNPAIRED = "This browser is no longer paired. Run swarm web for a new link.";

const { base } = document.body.dataset;
const one = (selector) => document.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Changing the page in place

const hasDraft = (node) => node instanceof Element && all("textarea", node).some((box) => box.value);
const isAlike = (old, fresh) => old.nodeName === fresh.nodeName && old.id === fresh.id;
// The person or this script sets these, and the server knows nothing of them.
const OURS = new Set(["open", "style", "aria-disabled"]);

function merge(old, fresh, frozen) {
  if (!(old instanceof Element)) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old === frozen || old.matches("textarea, .refusal") || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (OURS.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const chosen = old.selectedOptions?.[0];
  mergeChildren(old, fresh, frozen);
  if (chosen) chosen.selected = true;
}

// A node that stays is never moved, since that would take the focus from it.
function mergeChildren(old, fresh, frozen) {
  const unused = [...old.childNodes];
  const pairs = [...fresh.childNodes].map((child) => {
    const index = unused.findIndex((each) => isAlike(each, child));
    return [index < 0 ? null : unused.splice(index, 1)[0], child];
  });
  // Without its option, a list would choose another recipient unseen.
  for (const node of unused) if (!hasDraft(node) && !node.selected) node.remove();
  let next = null;
  for (const [kept, child] of pairs.reverse()) {
    const follows = kept && next && next.compareDocumentPosition(kept) & Node.DOCUMENT_POSITION_FOLLOWING;
    if (kept) merge(kept, child, frozen);
    if (!kept || follows) old.insertBefore(kept ?? child, next);
    next = kept ?? child;
  }
}

// Keeping the person's place

const topOf = (element) => element.getBoundingClientRect().top;
const isAtEnd = () => scrollY + innerHeight > document.documentElement.scrollHeight - 40;
const goToEnd = () => scrollTo(0, document.documentElement.scrollHeight);

/** What is in view, the innermost first, with how far down the window each is. */
function landmarks() {
  const seen = all("main [id]:not(#heading, #heading *, #compose, option)").filter((element) => {
    const box = element.getBoundingClientRect();
    return box.height && box.bottom > 0 && box.top < innerHeight;
  });
  const innermost = seen.filter((element) => !seen.some((other) => other !== element && element.contains(other)));
  return [...innermost, ...seen].map((element) => [element, topOf(element)]);
}

function show(fresh) {
  const log = one("[data-log]");
  const follows = log && isAtEnd();
  const marks = scrollY ? landmarks() : [];
  const focused = document.activeElement;
  const around = focused.closest("[tabindex]");
  const forms = new Map(all(".alert form").map((form) => [form, topOf(form)]));
  // An alert that ends keeps its room, so that the next one does not move up.
  for (const card of all(".alert")) {
    if (fresh.getElementById(card.id)?.matches(".ended")) card.style.minHeight = `${card.getBoundingClientRect().height}px`;
  }
  // A log shows only its newest page. It waits while that would drop what is being read.
  const isDropped = ([element]) => log.contains(element) && !fresh.getElementById(element.id);
  const frozen = log && !follows && landmarks().some(isDropped) ? log : null;

  document.title = fresh.title;
  merge(one("nav"), fresh.querySelector("nav"));
  merge(one("main"), fresh.querySelector("main"), frozen);

  if (focused !== document.activeElement) (focused.isConnected ? focused : around)?.focus({ preventScroll: true });
  const mark = marks.find(([element]) => element.isConnected);
  if (follows) goToEnd();
  else if (mark) scrollBy(0, topOf(mark[0]) - mark[1]);
  for (const form of all(".alert form")) {
    if (!(Math.abs(topOf(form) - forms.get(form)) < 2)) disableUntil(form, sleep(HOLD));
  }
}

const holds = new WeakMap();

async function disableUntil(form, promise) {
  holds.set(form, (holds.get(form) ?? 0) + 1);
  form.ariaDisabled = "true";
  await promise;
  holds.set(form, holds.get(form) - 1);
  if (!holds.get(form)) form.ariaDisabled = null;
}

// Mail for the person is read once it has been in view.

const reader = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting || document.hidden || !target.dataset.unread) continue;
    reader.unobserve(target);
    fetch(target.dataset.unread, { method: "POST" }).catch(() => {}); // the next look tries again
  }
});

function watchMail() {
  reader.disconnect();
  for (const message of all("[data-unread]")) reader.observe(message);
}

// Staying current

let stream, nextLook, isLooking, isStale, isPaired = true;

function sayConnection(text) {
  if (one("#connection").textContent !== text) one("#connection").textContent = text;
}

async function look() {
  const address = new URL(location);
  const { swarm } = one("main").dataset;
  if (swarm) address.searchParams.set("swarm", swarm);
  for (const card of all(".alert")) address.searchParams.append("shown", card.dataset.alert);
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE) });
  isPaired = response.status !== 401;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!fresh.querySelector("main[data-every]")) throw new Error(`status ${response.status}`);
  show(fresh);
  watchMail();
}

/** One look at a time. The slower the server is, the longer it is left alone in between. */
async function refresh() {
  isStale = true;
  if (isLooking || document.hidden) return;
  clearTimeout(nextLook);
  isLooking = true;
  isStale = false;
  const began = performance.now();
  let pause = one("main").dataset.every * 1000;
  try {
    await look();
    if (stream.readyState === EventSource.CLOSED) listen();
    if (stream.readyState === EventSource.OPEN) sayConnection("");
  } catch {
    sayConnection(isPaired ? LOST : UNPAIRED);
    pause = RETRY;
  }
  await sleep(Math.min(RETRY, 200 + 2 * (performance.now() - began)));
  isLooking = false;
  if (isPaired) nextLook = setTimeout(refresh, isStale ? 0 : pause);
}

function listen() {
  stream?.close();
  stream = new EventSource(`${base}/api/events?changes=true`);
  stream.addEventListener("change", refresh); // one also comes as it connects
  stream.onerror = () => {
    stream.close();
    sayConnection(isPaired ? LOST : UNPAIRED);
    setTimeout(refresh, RETRY);
  };
}

// A browser allows only six connections to a server, so a hidden tab gives its stream up.
document.addEventListener("visibilitychange", () => (document.hidden ? stream.close() : listen()));

// Sending forms

let receiptTimer;

function sayReceipt(text) {
  one("#receipt").textContent = text;
  clearTimeout(receiptTimer);
  receiptTimer = setTimeout(() => (one("#receipt").textContent = ""), 5000);
}

async function post(form, { swarm, ...fields }) {
  const address = swarm ? `${form.action}?${new URLSearchParams({ swarm })}` : form.action;
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(fields) };
  const response = await fetch(address, request).catch(() => {
    throw new Error("The server did not answer, so this may not have arrived.");
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.error ?? `The server has refused this, with status ${response.status}.`);
  return answer;
}

async function send(form, button) {
  const fields = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
  if (button?.name) fields[button.name] = button.value;
  const refusal = form.querySelector(".refusal");
  refusal.textContent = "";
  try {
    const answer = await post(form, fields);
    for (const box of all("textarea", form)) if (box.value === fields[box.name]) box.value = "";
    if ("opensRun" in form.dataset) location.assign(`${base}/runs/${answer.id}`);
    if (form.id === "compose") goToEnd();
    sayReceipt(form.dataset.receipt ?? answer.text ?? "");
  } catch (error) {
    refusal.textContent = error.message;
    if (!hasDraft(form)) sayReceipt(error.message); // the next look may take the form away
  }
  refresh();
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!event.target.ariaDisabled) disableUntil(event.target, send(event.target, event.submitter));
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.closest("textarea")?.form.requestSubmit();
  if (event.key === "Escape") one(".menu")?.removeAttribute("open");
});

one("#receipt").addEventListener("click", () => sayReceipt(""));
if (one("[data-log]")) goToEnd();
listen();
