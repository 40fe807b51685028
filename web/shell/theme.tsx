import { useState } from 'preact/hooks';
import { Button } from '../ui/button.tsx';

const KEY = 'tender.theme';
const THEMES = ['system', 'light', 'dark'];

const chosen = () => localStorage.getItem(KEY) ?? 'system';

export function applyTheme(): void {
  document.documentElement.dataset.theme = chosen();
}

export function ThemeButton() {
  const [theme, setTheme] = useState(chosen);
  const next = THEMES[THEMES.indexOf(theme) + 1] ?? 'system';
  function change() {
    localStorage.setItem(KEY, next);
    applyTheme();
    setTheme(next);
  }
  return (
    <Button variant="quiet" icon="theme" label={`Theme: ${theme}. Switch to ${next}`} onClick={change} />
  );
}
