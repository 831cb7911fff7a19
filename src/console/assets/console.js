// @ts-check
/// <reference lib="dom" />
/// <reference lib="dom.iterable" />

// The server renders every page. This sends its forms, reads it again when it has changed, and adds keys.

const RETRY_MS = 2000;
const LEAST_MS_BETWEEN_READS = 700;
/** Ages and spend move without an event. */
const MOST_MS_BETWEEN_READS = 30_000;

/**
 * @param {string} selector
 * @param {ParentNode} within
 * @returns {HTMLElement[]}
 */
const all = (selector, within = document) => Array.from(within.querySelectorAll(selector));

/**
 * @param {Event} event
 * @param {string} selector
 * @returns {HTMLElement | null}
 */
const around = (event, selector) => event.target instanceof Element ? event.target.closest(selector) : null;

const [main, connection, notice] = all("main, #connection, #notice");

// Notices

/** @type {ReturnType<typeof setTimeout> | undefined} */
let noticeTimer;

/** @param {string} text */
function announce(text) {
  notice.textContent = text;
  notice.hidden = !text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => notice.hidden = true, 3000 + 60 * text.length);
}

/**
 * @param {string} target `_blank` keeps what was typed here.
 * @returns {HTMLAnchorElement}
 */
function signInLink(target) {
  const href = `/sign-in?${new URLSearchParams({ next: location.pathname + location.search })}`;
  return Object.assign(document.createElement("a"), { href, target, textContent: "Sign in again" });
}

/** @param {(string | Node)[]} trouble None when all is well. */
function showConnection(...trouble) {
  connection.replaceChildren(...trouble);
  connection.hidden = trouble.length === 0;
}

/** @param {ParentNode} page */
function useLocalTime(page) {
  const clock = new Intl.DateTimeFormat([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
  const whole = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "long" });
  for (const time of page.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    time.title = whole.format(at);
    if (time.matches(".clock")) time.textContent = clock.format(at);
  }
}

// Reading the page again

/**
 * A form is known by its action, so that what was typed for one thing never ends up in another's.
 * @param {Node} node
 * @returns {string | null}
 */
const keyOf = (node) => node instanceof Element ? node.getAttribute("id") ?? node.getAttribute("action") : null;

/**
 * Makes `old` look like `fresh`. It keeps what is typed, what is folded, the focus, and the script's own elements.
 * @param {Node} old
 * @param {Node} fresh
 */
function morph(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh) || old.matches("textarea, [data-sending]")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const isServers = (/** @type {Node} */ node) => !(node instanceof Element && node.hasAttribute("data-own"));
  const wanted = [...fresh.childNodes].filter(isServers);
  const keys = new Set(wanted.map(keyOf));
  const left = [...old.childNodes].filter(isServers).filter((child) => {
    if (keyOf(child) !== null && !keys.has(keyOf(child))) child.remove();
    return child.parentNode;
  });
  let next = 0;
  for (const child of wanted) {
    const key = keyOf(child);
    const at = key === null ? next : left.findIndex((other, index) => index >= next && keyOf(other) === key);
    const twin = left[at];
    if (twin?.nodeName === child.nodeName && keyOf(twin) === key) {
      left.slice(next, at).forEach((skipped) => skipped.remove());
      next = at + 1;
      morph(twin, child);
    } else {
      old.insertBefore(child, left[next] ?? null);
    }
  }
  left.slice(next).forEach((rest) => rest.remove());
}

let latestRead = 0;

/** @returns {Promise<boolean>} Whether the page is up to date. */
async function readAgain() {
  const read = ++latestRead;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(20_000) });
    if (response.redirected) {
      showConnection("You are signed out. ", signInLink("_self"));
      return false;
    }
    if (response.status >= 500) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (read !== latestRead) return true;
    if (all("[data-retry]").length > 0) location.reload();
    useLocalTime(page);
    const end = transcriptEnd();
    const isFollowing = scrollY > 0 && innerHeight + scrollY > document.documentElement.scrollHeight - 40;
    const start = (/** @type {ParentNode} */ within) => all("[data-end]", within)[0]?.dataset.start;
    if (!isFollowing && Number(start(page)) > Number(start(document))) {
      // The latest page has moved on, and would take away what is being read.
      history.replaceState(null, "", `?before=${end}`);
      return readAgain();
    }
    morph(main, all("main", page)[0]);
    if (end !== transcriptEnd()) {
      showDelta();
      if (isFollowing) scrollTo(0, document.documentElement.scrollHeight);
    }
    if (stream?.readyState === EventSource.OPEN) showConnection();
    return true;
  } catch {
    showConnection("Reconnecting…");
    return false;
  }
}

let isStale = false;
let isCatchingUp = false;

async function catchUp() {
  isStale = true;
  if (isCatchingUp) return;
  isCatchingUp = true;
  while (isStale && !document.hidden) {
    isStale = false;
    const started = performance.now();
    const hasRead = await readAgain();
    isStale ||= !hasRead;
    // A page that is slow to read is read less often.
    const pause = Math.max(hasRead ? LEAST_MS_BETWEEN_READS : RETRY_MS, 2 * (performance.now() - started));
    await new Promise((resume) => setTimeout(resume, Math.min(pause, 5000)));
  }
  isCatchingUp = false;
}

/** The reply that is being written, and the position that it follows. */
let delta = { after: 0, text: "" };

/** @returns {number} */
const transcriptEnd = () => Number(all("[data-end]")[0]?.dataset.end ?? 0);

function showDelta() {
  for (const shown of all("#delta")) shown.textContent = delta.after >= transcriptEnd() ? delta.text : "";
}

/** @type {EventSource | undefined} */
let stream;

/** A browser has few connections for one host, so a hidden tab gives its own up. */
function listen() {
  stream?.close();
  const url = document.body.dataset.stream;
  if (!url || document.hidden) return;
  const own = stream = new EventSource(url);
  own.addEventListener("changed", catchUp);
  own.addEventListener("inbox", ({ data }) => {
    for (const count of all("#inbox-count")) Object.assign(count, { textContent: data, hidden: data === "0" });
  });
  own.addEventListener("delta", ({ data }) => {
    const { after, text } = JSON.parse(data);
    delta = { after, text: (after === delta.after ? delta.text : "") + text };
    showDelta();
  });
  own.addEventListener("error", () => {
    own.close();
    if (connection.hidden) showConnection("Reconnecting…");
    catchUp();
    setTimeout(() => stream === own && listen(), RETRY_MS);
  });
}

// Forms

/** @param {HTMLTextAreaElement} box */
const draftKey = (box) => `${box.form?.getAttribute("action")} ${box.name}`;

/**
 * The boxes whose text outlasts a visit to another page. One that starts with a text could be changed unnoticed.
 * @param {ParentNode} within
 * @returns {HTMLTextAreaElement[]}
 */
const draftBoxes = (within) =>
  [...within.querySelectorAll("textarea")].filter((box) => !box.defaultValue && !box.closest("[data-own]"));

/** A comment on a line that is typed, and not yet added. */
const openComment = () => [...document.querySelectorAll("textarea")].find((box) => box.closest("[data-own]") && box.value.trim());

/**
 * A request that may have arrived is sent again under the same key, so it counts once.
 * @type {WeakMap<HTMLFormElement, string>}
 */
const unanswered = new WeakMap();

/**
 * @param {HTMLFormElement} form
 * @param {(string | Node)[]} message
 */
function showFault(form, ...message) {
  const fault = Object.assign(document.createElement("p"), { className: "fault", role: "alert" });
  fault.dataset.own = "";
  fault.append(...message);
  form.append(fault);
}

/**
 * @param {FormData} data
 * @returns {URLSearchParams}
 */
const encode = (data) => new URLSearchParams([...data].map(([name, value]) => [name, String(value)]));

/** @param {string} url */
function go(url) {
  const target = new URL(url, location.origin);
  location.replace(target.origin === location.origin ? target.href : "/");
}

/**
 * @param {HTMLFormElement} form
 * @param {URLSearchParams} body
 */
async function send(form, body) {
  if (form.hasAttribute("data-sending")) return;
  all(".fault", form).forEach((fault) => fault.remove());
  if (body.has("verdict") && openComment()) {
    announce("Add or discard this comment first.");
    return openComment()?.focus();
  }
  form.toggleAttribute("data-sending", true);
  unanswered.set(form, unanswered.get(form) ?? crypto.getRandomValues(new Uint32Array(4)).join("-"));
  const headers = { "Longhaul-Key": localStorage.getItem("key") ?? "none", "Idempotency-Key": `${unanswered.get(form)}` };
  /** @type {{key?: string, go?: string, notice: string}} */
  let done;
  try {
    const response = await fetch(form.action, { method: "POST", headers, body, signal: AbortSignal.timeout(30_000) });
    if (response.status < 500) unanswered.delete(form);
    if (response.status === 401) return showFault(form, `${await response.text()} `, signInLink("_blank"));
    if (!response.ok) return showFault(form, await response.text());
    done = await response.json();
  } catch {
    return showFault(form, "The daemon did not answer. It is safe to send this again.");
  } finally {
    form.removeAttribute("data-sending");
  }
  form.reset();
  for (const box of draftBoxes(form)) sessionStorage.removeItem(draftKey(box));
  if (done.key) {
    localStorage.setItem("key", done.key);
    return go(new URLSearchParams(location.search).get("next") ?? "/");
  }
  if (done.go) {
    sessionStorage.setItem("notice", done.notice);
    return location.assign(done.go);
  }
  const row = all("[data-row]").findIndex((row) => row.contains(form));
  close(form);
  announce(done.notice);
  await readAgain();
  if (row >= 0 && !form.isConnected) all("[data-row]")[row]?.focus({ preventScroll: true });
}

/** @param {Element} inside Anything in a dialog, or in the form for a comment on a line. */
function close(inside) {
  inside.closest("dialog")?.close();
  const composer = inside.closest("form[data-own]");
  composer?.previousElementSibling?.querySelector("button")?.focus();
  composer?.remove();
}

/** @param {HTMLElement} button A line's numbers. */
function compose(button) {
  const line = button.parentElement;
  const template = document.querySelector("template");
  if (!line || !template) return;
  if (!line.nextElementSibling?.matches("form")) {
    const form = all("form", document.importNode(template.content, true))[0];
    /** @type {DOMStringMap} */
    const place = { ...button.dataset, file: line.closest("details")?.dataset.file };
    for (const input of form.querySelectorAll("input")) input.value = place[input.name] ?? "";
    line.after(form);
  }
  line.nextElementSibling?.querySelector("textarea")?.focus();
}

/** @type {ReturnType<typeof setTimeout> | undefined} */
let searchTimer;

/** @param {HTMLFormElement} form */
function search(form) {
  clearTimeout(searchTimer);
  main.ariaBusy = "true";
  searchTimer = setTimeout(async () => {
    history.replaceState(null, "", `?${encode(new FormData(form))}`);
    await readAgain();
    main.ariaBusy = null;
  }, 200);
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement)) return;
  event.preventDefault();
  if (form.method === "post") send(form, encode(new FormData(form, event.submitter)));
  else search(form);
});

document.addEventListener("input", (event) => {
  const form = around(event, "form");
  if (!(form instanceof HTMLFormElement)) return;
  if (form.matches("#filter")) search(form);
  for (const box of draftBoxes(form)) sessionStorage.setItem(draftKey(box), box.value);
});

addEventListener("beforeunload", (event) => openComment() && event.preventDefault());

document.addEventListener("click", (event) => {
  const button = around(event, "button");
  if (!button) return;
  // The second click of a double click could land on the next card's button.
  if (event.detail > 1) return event.preventDefault();
  const dialog = document.getElementById(button.dataset.opens ?? "");
  if (dialog instanceof HTMLDialogElement) dialog.showModal();
  if ("closes" in button.dataset) close(button);
  if (button.dataset.line) compose(button);
});

// Keys

/**
 * @param {HTMLElement[]} stops
 * @param {number} by
 */
function step(stops, by) {
  const here = document.activeElement ?? main;
  const passed = stops.findLastIndex((stop) =>
    stop === here || stop.compareDocumentPosition(here) & Node.DOCUMENT_POSITION_FOLLOWING
  );
  stops[Math.max(passed + by, 0)]?.focus();
}

let lastKey = "";

document.addEventListener("keydown", (event) => {
  const field = around(event, "input, textarea, select");
  const form = field?.closest("form");
  if (form && event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    // Where there is a choice, no key makes it.
    if (all("button:not([type=button])", form).length === 1) form.requestSubmit();
  }
  if (field || event.ctrlKey || event.metaKey || event.altKey || all("dialog[open]").length > 0) return;
  const typed = [event.key, `${lastKey} ${event.key}`];
  lastKey = event.key;
  const bound = all("[data-key]").find((element) => typed.includes(element.dataset.key ?? ""));
  if (bound instanceof HTMLInputElement) bound.select();
  else if (bound) bound.click();
  else if (event.key === "j" || event.key === "k") step(all("[data-row]"), event.key === "j" ? 1 : -1);
  else if (around(event, "[data-line]") && /^Arrow(Up|Down)$/.test(event.key)) {
    step(all("[open] [data-line]"), event.key === "ArrowDown" ? 1 : -1);
  } else return;
  event.preventDefault();
});

// Start

function useLink() {
  const form = document.getElementById("sign-in");
  const code = location.hash.slice(1);
  if (!(form instanceof HTMLFormElement) || !code.startsWith("lh_")) return;
  history.replaceState(null, "", location.pathname + location.search);
  send(form, new URLSearchParams({ code }));
}

addEventListener("hashchange", useLink);
document.addEventListener("visibilitychange", listen);
if (document.body.dataset.stream) setInterval(catchUp, MOST_MS_BETWEEN_READS);
if (all("[data-retry]").length > 0) catchUp();
announce(sessionStorage.getItem("notice") ?? "");
sessionStorage.removeItem("notice");
for (const box of draftBoxes(document)) box.value ||= sessionStorage.getItem(draftKey(box)) ?? "";
useLocalTime(document);
useLink();
listen();
