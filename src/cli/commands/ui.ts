import { writeFileSync } from 'node:fs';
import type { Api } from '../../client/api.ts';
import { openBrowser } from '../browser.ts';
import { action, command } from '../command.ts';
import { note, print } from '../output.ts';

export const ui = command('ui', 'Open the web console', {
  'In your browser': 'tender ui',
  'Print the link for another workspace': 'tender ui -n staging --no-open',
})
  .option('--no-open', 'only print the link')
  .action(action(show));

async function show(api: Api, { open }: { open: boolean }) {
  const { url: link } = await api.json<{ url: string }>(api.local('console-links'), { method: 'POST' });
  note(
    open && openInBrowser(api, link)
      ? 'The console is opening in your browser. If it does not, use this link. It works once, within 5 minutes:'
      : 'Open this link in a browser on this host. It works once, within 5 minutes:',
  );
  print(link);
}

/** Other users can read a program's arguments, so the browser gets the link from a file of ours. */
function openInBrowser({ home }: Api, link: string): boolean {
  const file = home.path('console.html');
  writeFileSync(file, `<!doctype html><meta http-equiv="refresh" content="0; url=${link}">\n`, {
    mode: 0o600,
  });
  return openBrowser(file);
}
