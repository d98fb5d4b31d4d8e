const choice = document.querySelector("select");

function show() {
  sortBoards();
  if (choice) {
    choice.value = state().get("judge");
    choice.selectedIndex = Math.max(choice.selectedIndex, 0);
    const cards = document.querySelectorAll("template")[choice.selectedIndex].content;
    document.getElementById("chosen").replaceChildren(cards.cloneNode(true));
  }
  drawCharts(document);
}

choice?.addEventListener("change", () => {
  remember(stateWith("judge", choice.value));
  show();
});
addEventListener("popstate", show);
show();
