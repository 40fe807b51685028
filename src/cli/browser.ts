import { spawn } from 'node:child_process';

/** Tries to show an address or a file. False if this session has no browser to try. */
export function openBrowser(target: string): boolean {
  const { BROWSER, DISPLAY, WAYLAND_DISPLAY } = process.env;
  const usual = process.platform === 'darwin' ? 'open' : (DISPLAY || WAYLAND_DISPLAY) && 'xdg-open';
  const program = BROWSER || usual;
  if (!program) return false;
  spawn(program, [target], { stdio: 'ignore', detached: true })
    .on('error', () => {})
    .unref();
  return true;
}
