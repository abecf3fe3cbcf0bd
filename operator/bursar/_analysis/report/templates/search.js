const search = document.getElementById("search");
if (search) {
  const rows = [...document.querySelectorAll("#all-nodes tbody tr")];
  const texts = rows.map((row) => `${row.cells[0].textContent} ${row.cells[1].textContent}`.toLowerCase());
  search.hidden = false;
  search.addEventListener("input", () => {
    const wanted = search.value.trim().toLowerCase();
    rows.forEach((row, n) => (row.hidden = !texts[n].includes(wanted)));
  });
}
