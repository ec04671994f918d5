// The pages work without this file. It keeps the chosen file at hand, so that it can be read again
// with other options, spares reloads, and says when the server fails to answer. The server writes
// all the HTML.

const UNREACHABLE = "The server cannot be reached.";
const PATIENCE_MS = 15_000;
const one = (selector, within = document) => within.querySelector(selector);

/** Resolves to the server's page, if it sent one, and to the `fault` if there was one. */
async function ask(url, options) {
  try {
    const response = await fetch(url, { ...options, headers: { Accept: "text/html" } });
    const text = await response.text();
    const page = new DOMParser().parseFromString(text, "text/html");
    const answer = { page, status: response.status, url: response.url };
    if (response.status === 401 || new URL(response.url).pathname === "/sign-in") {
      const link = Object.assign(document.createElement("a"), { href: "/sign-in", textContent: "Sign in again" });
      return { status: 401, fault: ["You are no longer signed in: the sign-in has expired, or its key was revoked. ", link] };
    }
    if (response.ok || one("#reading", page)) return answer;
    if (one("#problem", page)) return { ...answer, fault: [...one("#problem", page).childNodes] };
    return { ...answer, fault: [JSON.parse(text).detail.replaceAll("`", "")] };
  } catch {
    // A proxy's own error page ends here too.
    return { fault: [UNREACHABLE] };
  }
}

function tell(place, words = []) {
  place.replaceChildren(...words);
  place.hidden = !words.length;
}

function showTimes(within) {
  for (const time of within.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  }
}

// The part of a page that follows the jobs.

let watching = false;

function redrawLive(page) {
  const fresh = one("#live", page);
  showTimes(fresh);
  // Redrawing it for nothing could swallow a click.
  if (!fresh.isEqualNode(one("#live"))) one("#live").replaceChildren(...fresh.childNodes);
  watch();
}

async function watch(pause = 200) {
  if (watching) return;
  watching = true;
  let failed = false;
  while (one("[data-unfinished]")) {
    await new Promise((resume) => setTimeout(resume, pause));
    pause = Math.min(pause * 1.3, 2000);
    const { page, status, fault } = await ask(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!fault) {
      if (failed) tell(one("#trouble"));
      redrawLive(page);
    } else {
      const isFinal = status === 401 || status === 404;
      if (isFinal || !failed) tell(one("#trouble"), isFinal ? fault : [...fault, " This page keeps trying."]);
      for (const job of document.querySelectorAll("[data-unfinished]")) {
        one(".stage", job).textContent = status === 404 ? "deleted" : "status unknown";
        one("progress", job)?.remove();
        job.toggleAttribute("data-unfinished", !isFinal);
      }
    }
    failed = Boolean(fault);
  }
  watching = false;
}

async function act(button) {
  const { method, url, failure, confirm: question } = button.dataset;
  if (question && !confirm(question)) return;
  button.disabled = true;
  const { fault, status } = await ask(url, { method, signal: AbortSignal.timeout(PATIENCE_MS) });
  button.disabled = false;
  const failed = fault && !(method === "DELETE" && status === 404);
  // With no answer, the server may yet have done it.
  tell(one("#trouble"), !failed ? [] : status ? [`${failure} `, ...fault] : [...fault, ` ${failure.replace("was not", "may not have been")}`]);
  if (failed) return;
  const now = await ask(location.href);
  if (!now.fault) redrawLive(now.page);
}

async function calibrate(form) {
  const button = one("button", form);
  button.disabled = true;
  const { url, fault } = await ask(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
  if (!fault) return location.assign(url);
  button.disabled = false;
  tell(one("[role=alert]", form), fault);
}

// Reading a file.

let file;
let newest = 0;

function say(kind, ...words) {
  const paragraph = Object.assign(document.createElement("p"), { className: kind });
  paragraph.append(...words);
  if (kind === "error") paragraph.role = "alert";
  one("#status").replaceChildren(paragraph);
}

/** The options in view. A menu that is left to the reader sends nothing: there may be hundreds. */
function options() {
  const given = one("#reading") ? [...new FormData(one("#reading"))] : [];
  return given.filter(([, value]) => (value instanceof File ? value.name : value));
}

/** Resolves to whether the page now shows this reading. */
async function read(given) {
  const [mine, outcome, body] = [++newest, one("#outcome"), new FormData()];
  const [focused, scrolled] = [document.activeElement.id, one("#preview")?.scrollLeft];
  for (const entry of [...given, ["file", file]]) body.append(...entry);
  one("#choice")?.remove();
  outcome.inert = true;
  say("busy", `Reading ${file.name}…`, document.createElement("progress"));
  const { page, fault } = await ask("/datasets", { method: "POST", body });
  // A browser refuses to read a file that has changed since it was chosen.
  const isStale = fault && (await file.slice(0, 1).arrayBuffer().then(() => false, () => true));
  if (mine !== newest) return false;
  outcome.inert = false;
  if (fault) {
    say("error", ...(isStale ? [`${file.name} has changed or moved. Choose it again.`] : ["The file was not read. ", ...fault]));
    one("#status").scrollIntoView({ block: "nearest" });
    return false;
  }
  one("#status").replaceChildren();
  for (const unneeded of page.querySelectorAll("noscript")) unneeded.remove();
  outcome.replaceChildren(...one("#outcome", page).childNodes);
  redrawLive(page);
  one("#preview")?.scrollTo(scrolled ?? 0, 0);
  document.getElementById(focused)?.focus({ preventScroll: true });
  (one("#refusal") ?? one("#reading h2")).scrollIntoView({ block: "nearest" });
  return true;
}

/** A file never gets another's options unasked, not even under the same name. */
async function choose(chosen) {
  const isReplaces = ([name]) => name === "replaces";
  const earlier = options().filter((entry) => !isReplaces(entry));
  const replaced = chosen.name === file?.name ? options().filter(isReplaces) : [];
  file = chosen;
  one("#outcome").replaceChildren();
  if (!(await read(replaced)) || !earlier.length) return;
  const button = Object.assign(document.createElement("button"), { className: "link", textContent: "Use them again" });
  button.addEventListener("click", () => read([...earlier, ...options().filter(isReplaces)]));
  say("note", "The earlier key and options were not applied to this file. ", button);
}

/** Most roles belong to one column, so giving one takes it from the column that had it. */
function giveRole(menu) {
  const several = menu.form.dataset.several.split(" ");
  const roles = ({ value }) => value.split(":")[0].split(" ").filter((role) => role && !several.includes(role));
  const column = ({ value }) => value.slice(value.indexOf(":"));
  for (const other of menu.form.querySelectorAll("select[name=role]")) {
    const clashes = column(other) === column(menu) || roles(other).some((role) => roles(menu).includes(role));
    if (other !== menu && clashes) other.value = "";
  }
}

if (one("#upload")) {
  const chooser = one("#upload [type=file]");
  one("#upload .button").hidden = false;
  chooser.addEventListener("change", () => {
    if (chooser.files.length) choose(chooser.files[0]);
    // Or choosing the same file again, after an edit, would not count as a change.
    chooser.value = "";
  });
  one("#outcome").addEventListener("input", ({ target }) => {
    if (target.form?.id !== "reading") return;
    // Otherwise "Calibrate" would go ahead with the file as it was read before.
    one("#choice")?.remove();
    one("#reading > button").className = "";
    if (target.name === "role") giveRole(target);
    if (target.matches("select, [type=file], [type=checkbox]")) read(options());
  });
  for (const name of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files") || event.target.name === "item_sheet") return;
      event.preventDefault();
      document.body.classList.toggle("dragging", name === "dragover");
      if (name !== "drop") return;
      if (event.dataTransfer.files.length !== 1) return say("error", "Drop one file at a time.");
      choose(event.dataTransfer.files[0]);
    });
  }
}

document.addEventListener("submit", (event) => {
  const send = { reading: () => read(options()), choice: calibrate }[event.target.id];
  if (!send) return;
  event.preventDefault();
  send(event.target);
});
document.addEventListener("click", ({ target }) => target.dataset.method && act(target));
// An option that takes several values always ends in an empty box.
document.addEventListener("input", ({ target }) => {
  if (target.matches("[data-list]:last-of-type")) target.after(Object.assign(target.cloneNode(), { value: "" }));
});
// After Back, a page from the browser's memory would show jobs and forms as they were.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
showTimes(document);
watch();
