// The theme follows the system until the user picks one.

import { effect, signal } from "@preact/signals";

const KEY = "unvirt-theme";
const system = matchMedia("(prefers-color-scheme: dark)");

function chosen() {
  try {
    return localStorage.getItem(KEY);
  } catch {
    return null;
  }
}

const current = () => (chosen() ?? (system.matches ? "dark" : "light")) === "dark";

export const isDark = signal(current());

system.onchange = () => {
  isDark.value = current();
};

effect(() => {
  document.documentElement.dataset.theme = isDark.value ? "dark" : "light";
});

export function toggleTheme() {
  isDark.value = !isDark.value;
  try {
    localStorage.setItem(KEY, isDark.value ? "dark" : "light");
  } catch {
    // Without storage the choice lasts until the page is closed.
  }
}
