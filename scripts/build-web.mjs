// Bundles the console into dist/web. Each asset is named for its content, so that browsers may keep it for good.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { build } from 'rolldown';

const read = (path) => readFileSync(path, 'utf8');

function writeAsset(name, content) {
  const hash = createHash('sha256').update(content).digest('hex').slice(0, 8);
  const path = `assets/${name.replace('.', `-${hash}.`)}`;
  writeFileSync(`dist/web/${path}`, content);
  return path;
}

/** Every style sheet under web/. The shared ones come first, so that a page's rules win. */
function styles() {
  const rank = (path) => ['ui', 'styles'].indexOf(path.split('/')[0]);
  const own = readdirSync('web', { recursive: true })
    .filter((path) => path.endsWith('.css'))
    .toSorted()
    .toSorted((a, b) => rank(b) - rank(a));
  return ['node_modules/@xterm/xterm/css/xterm.css', ...own.map((path) => `web/${path}`)]
    .map(read)
    .join('\n');
}

export async function buildWeb() {
  const result = await build({
    input: 'web/main.tsx',
    platform: 'browser',
    tsconfig: 'web/tsconfig.json',
    output: {
      dir: 'dist/web',
      minify: true,
      entryFileNames: 'assets/[name]-[hash].js',
      chunkFileNames: 'assets/[name]-[hash].js',
    },
  });
  const page = read('web/index.html')
    .replace('assets/main.js', result.output.find(({ isEntry }) => isEntry).fileName)
    .replace('assets/console.css', writeAsset('console.css', styles()))
    .replace('assets/icon.svg', writeAsset('icon.svg', read('web/icon.svg')));
  writeFileSync('dist/web/index.html', page);
  return result;
}
