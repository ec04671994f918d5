// The pages work without this file. It keeps the chosen file at hand, so that it can be read again
// with other options, and it spares reloads. The server writes all the HTML.

const outcome = document.querySelector("#outcome");
const upload = document.querySelector("#upload");
let newest = 0;

/** Shows the outcome part of another page. Resolves to that page's response, if there is one. */
async function show(url, options) {
  const mine = ++newest;
  try {
    const response = await fetch(url, { ...options, headers: { Accept: "text/html" } });
    if (response.status === 401 || new URL(response.url).pathname === "/sign-in") location.reload();
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (mine === newest) outcome.replaceChildren(...page.querySelector("#outcome").childNodes);
    return response;
  } catch {
    return undefined;
  }
}

function say(message, kind) {
  const paragraph = Object.assign(document.createElement("p"), { textContent: message, className: kind });
  outcome.replaceChildren(paragraph);
}

async function read(event) {
  event.preventDefault();
  say("Reading the file…", "card");
  outcome.firstChild.append(document.createElement("progress"));
  const response = await show(upload.action, { method: "POST", body: new FormData(upload) });
  if (!response) say("The file could not be sent. Choose it again if it has changed, or reload the page.", "error");
  else if (!response.ok) document.querySelector("#reading").open = true;
  outcome.scrollIntoView({ behavior: "smooth", block: "nearest" });
}

async function watch(pause = 200) {
  while (outcome?.querySelector("[data-unfinished]")) {
    await new Promise((resume) => setTimeout(resume, pause));
    await show(location.href);
    pause = Math.min(pause * 1.3, 2000);
  }
}

async function act({ method, url, confirm: question }) {
  if (question && !confirm(question)) return;
  const response = await fetch(url, { method });
  if (!response.ok) alert((await response.json()).detail);
  location.reload();
}

if (upload) {
  const chooser = upload.elements.file;
  upload.addEventListener("submit", read);
  // Otherwise "Calibrate" would go ahead with the file as it was read before.
  document.querySelector("#reading").addEventListener("input", () => {
    if (!outcome.querySelector("form, progress")) return;
    newest++;
    say("The options have changed. Read the file again.", "note");
  });
  chooser.addEventListener("change", () => chooser.files.length && upload.requestSubmit());
  for (const name of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", name === "dragover");
      if (name !== "drop") return;
      if (event.dataTransfer.files.length !== 1) return say("Drop one file at a time.", "error");
      chooser.files = event.dataTransfer.files;
      upload.requestSubmit();
    });
  }
}

document.addEventListener("click", ({ target }) => target.dataset.method && act(target.dataset));
// An option that takes several values always ends in an empty box.
document.addEventListener("input", ({ target }) => {
  if (target.matches("[data-list]:last-of-type")) target.after(Object.assign(target.cloneNode(), { value: "" }));
});
for (const time of document.querySelectorAll("time")) {
  time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}
watch();
