import { readFile } from 'node:fs/promises';
import { extname, join } from 'node:path';
import { Hono } from 'hono';
import { codeOf, TenderError } from '../../host/errors.ts';

const TYPES: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml',
};

/** One segment that begins with no dot, so it cannot leave the folder. */
const ASSET = /^\w[\w.-]{0,127}$/;

/** The built pages. An asset has its hash in its name, and every other path is a page that the script draws. */
export function pageRoutes(folder: string): Hono {
  async function send(path: string, caching: string): Promise<Response> {
    const content = await readFile(join(folder, path)).catch((error: unknown) => {
      if (!['ENOENT', 'EISDIR'].includes(codeOf(error) ?? '')) throw error;
      throw new TenderError('NotFound', `the console has no ${path}`, { next: 'Load the page again.' });
    });
    const type = TYPES[extname(path)] ?? 'application/octet-stream';
    return new Response(content, { headers: { 'content-type': type, 'cache-control': caching } });
  }

  return new Hono()
    .get('/assets/*', (c) => {
      const name = c.req.path.slice('/assets/'.length);
      return ASSET.test(name) ? send(`assets/${name}`, 'public, max-age=31536000, immutable') : c.notFound();
    })
    .get('*', (c) => (c.req.path.startsWith('/.') ? c.notFound() : send('index.html', 'no-cache')));
}
