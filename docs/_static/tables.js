// On a phone, manual.css stacks the cells of a wide table. Each then needs its column's name.
document.addEventListener("DOMContentLoaded", () => {
  for (const table of document.querySelectorAll("article table")) {
    const names = [...table.querySelectorAll("thead th")].map((cell) => cell.textContent.trim());
    table.classList.toggle("wide", names.length > 2);
    for (const cell of table.querySelectorAll("td")) cell.dataset.column = names[cell.cellIndex] ?? "";
  }
});
