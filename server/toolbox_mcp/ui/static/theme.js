// Light or dark: the system's choice, until the viewer makes one.

const KEY = "toolbox-theme";
const root = document.documentElement;
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const announce = () => dispatchEvent(new Event("themechange"));

export const currentTheme = () => root.dataset.theme || (systemIsDark.matches ? "dark" : "light");

export function toggleTheme() {
  root.dataset.theme = currentTheme() === "dark" ? "light" : "dark";
  localStorage.setItem(KEY, root.dataset.theme);
  announce();
}

root.dataset.theme = localStorage.getItem(KEY) ?? "";
systemIsDark.onchange = announce;
