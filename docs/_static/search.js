// Sphinx splits a query into words with this function, if the site defines one.
// People type names as they would in code, where the pages spell them otherwise.
function splitQuery(query) {
  return query
    .replace(/\b(bt|bayestwin)\.(?=\w)/gi, "")
    .replace(/\br[-_ ]?hat\b/gi, "hat")
    .split(/[^\p{Letter}\p{Number}_]+/u)
    .filter((word) => word);
}
