// Sorts, searches and pages the tables. Without it, each shows its first rows.
const MOST_PRINTED = 500;
const byText = new Intl.Collator(undefined, { numeric: true }).compare;

for (const block of document.querySelectorAll(".table")) {
  const body = block.querySelector("tbody");
  const pager = block.querySelector(".pager");
  let rows = [...body.rows, ...(body.querySelector("template")?.content.children ?? [])];
  let page = 0;
  let isPrinting = false;

  // The id itself comes first, then ids that hold the text, then rows whose other words do.
  const find = (wanted) => {
    const worded = [...block.querySelectorAll("th:not([data-number])")].map((th) => th.cellIndex);
    const ranks = [[], [], []];
    for (const row of rows) {
      const text = (at) => row.cells[at].textContent.trim().toLowerCase();
      if (text(0).includes(wanted)) ranks[text(0) === wanted ? 0 : 1].push(row);
      else if (worded.some((at) => text(at).includes(wanted))) ranks[2].push(row);
    }
    return ranks.flat();
  };

  const show = () => {
    if (!pager) return body.replaceChildren(...rows);
    const wanted = pager.querySelector("[type=search]").value.trim().toLowerCase();
    const found = wanted ? find(wanted) : rows;
    const showsAll = pager.querySelector(":checked") || (isPrinting && found.length <= MOST_PRINTED);
    const size = showsAll ? rows.length : +block.dataset.rowsPerPage;
    page = Math.max(0, Math.min(page, Math.ceil(found.length / size) - 1));
    body.replaceChildren(...found.slice(page * size, (page + 1) * size));
    const range = `${page * size + 1}–${page * size + body.rows.length}`;
    pager.querySelector("output").value = found.length
      ? `Rows ${range} of ${found.length.toLocaleString("en")}`
      : "No row matches";
  };

  const sort = (heading) => {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const isNumber = "number" in heading.dataset;
    const keyed = rows.map((row) => {
      const text = row.cells[heading.cellIndex].textContent.trim();
      const number = text.startsWith("<") ? 0 : parseFloat(text.replace(/,(?=\d)/g, ""));
      return { row, text, number };
    });
    // Empty cells go last, whichever the direction.
    keyed.sort((a, b) => !a.text - !b.text || sign * (isNumber ? a.number - b.number : byText(a.text, b.text)));
    rows = keyed.map(({ row }) => row);
    page = 0;
    show();
  };

  for (const heading of block.querySelectorAll("th")) heading.addEventListener("click", () => sort(heading));
  for (const name of pager ? ["beforeprint", "afterprint"] : []) {
    addEventListener(name, () => { isPrinting = name === "beforeprint"; show(); });
  }
  pager?.addEventListener("input", () => { page = 0; show(); });
  pager?.addEventListener("click", ({ target }) => {
    if (target.matches("button")) { page += +target.value; show(); }
  });
}
