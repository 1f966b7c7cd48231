// A paired browser sees the page under a path of its own. That is kept in this origin's storage,
// which no other port can read, so that the plain address leads there too.
(async () => {
  const paired = document.getElementById("paired");
  if (paired) {
    localStorage.setItem("swarm-base", paired.pathname);
    location.replace(paired.pathname);
    return;
  }
  const base = localStorage.getItem("swarm-base");
  const isRefused = document.title.startsWith("Not paired");
  if (base && isRefused && (await fetch(base + "api/swarms")).ok) {
    location.replace(base + location.pathname.replace(/^(\/b\/\w+)?\/*/, "") + location.search);
  }
})();
