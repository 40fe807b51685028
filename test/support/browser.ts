import { findProgram } from '../../src/host/programs.ts';

export { launchChromium } from '../../scripts/chromium.ts';

export const WIDE = { width: 1280, height: 800 };
export const PHONE = { width: 390, height: 844 };

/** For `describe.skipIf`. In CI a missing Chromium fails instead. */
export const lacksChromium = !findProgram('chromium') && !process.env.CI;

/**
 * Opens `url` with cookies and storage of its own. `faults` gathers what a console page must never cause: an uncaught
 * error, an error in the browser's log, a breach of its CSP, a dialog, or a request to another origin, which is not sent.
 */
export async function visit(browser, url, { origins = [], ...options } = {}) {
  const context = await browser.newContext({ viewport: WIDE, locale: 'en-US', ...options });
  const hosts = [url, ...origins].map((each) => new URL(each).host);
  const isForeign = (address) => !hosts.includes(new URL(address).host);
  const faults = [];
  await context.route(isForeign, (route) => {
    faults.push(`request to ${route.request().url()}`);
    return route.abort();
  });
  await context.addInitScript(
    `addEventListener('securitypolicyviolation', (event) => console.error('CSP: ' + event.violatedDirective))`,
  );
  const page = await context.newPage();
  page.setDefaultTimeout(30_000);
  page.on('websocket', (socket) => isForeign(socket.url()) && faults.push(`WebSocket to ${socket.url()}`));
  page.on('pageerror', (error) => faults.push(`uncaught: ${error.stack}`));
  page.on('console', (message) => message.type() === 'error' && faults.push(message.text()));
  page.on('dialog', (dialog) => {
    faults.push(`dialog: ${dialog.message()}`);
    return dialog.dismiss();
  });
  await page.goto(url);
  return { page, faults };
}

/** How far the page is wider than its window, in pixels. */
export function overflowOf(page) {
  return page.evaluate('document.documentElement.scrollWidth - document.documentElement.clientWidth');
}
