// Bundles each program. Node starts a bundle several times faster than a tree of modules, and
// users install no dependency's install script.
import { execFileSync } from 'node:child_process';
import { chmodSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'rolldown';
import { buildBytecode } from './build-bytecode.mjs';
import { buildWeb } from './build-web.mjs';
import { common, program } from './bundle-options.mjs';

process.chdir(join(import.meta.dirname, '..'));

/** ssh2 is loaded on the path of every rental. This leaves out the named parts, SFTP, and ChaCha20's WebAssembly. */
const sshWithout = (...parts) => ({
  name: 'lean-ssh',
  load(id) {
    const [, part] = /ssh2.lib.(.*)\.js$/.exec(id) ?? [];
    if (['http-agents', 'keygen', ...parts].includes(part)) return 'module.exports = {};';
    if (part === 'protocol/SFTP') return 'exports.SFTP = class {};';
    if (part === 'protocol/crypto/poly1305') return 'module.exports = () => ({ _malloc() {}, cwrap() {} });';
  },
});

const bundles = [
  program('tender', 'src/cli/launch.ts', { banner: '#!/usr/bin/env node' }),
  {
    // Code that launch.ts runs cannot use import().
    ...program('tender', 'src/cli/main.ts', { entryFileNames: 'tender/main.cjs', dynamicImportInCjs: false }),
    plugins: [sshWithout('server')],
  },
  program('daemon', 'src/daemon/main.ts'),
  // A guest sees this one file and nothing else of the package.
  {
    ...program('guest', 'src/machines/guest/main.ts', { codeSplitting: false }),
    plugins: [sshWithout('client', 'agent')],
  },
  program('fence', 'src/machines/fence/main.ts'),
  {
    input: 'src/client/index.ts',
    plugins: [sshWithout('server')],
    transform: { define: { __dirname: 'import.meta.dirname' } },
    output: { dir: 'dist', format: 'esm', entryFileNames: 'index.js', chunkFileNames: 'library/[name].js' },
  },
];

/** The licence of each package that went into a bundle. */
function notices(results) {
  const modules = results.flatMap(({ output }) => output.flatMap((chunk) => chunk.moduleIds ?? []));
  const folders = new Set(modules.flatMap((id) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(id)?.[0] ?? []));
  return [...folders].toSorted().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
    const file = readdirSync(folder).find((each) => /^licen[cs]e/i.test(each));
    return `${name} ${version}\n\n${file ? readFileSync(join(folder, file), 'utf8') : license}`;
  });
}

rmSync('dist', { recursive: true, force: true });
const results = await Promise.all([...bundles.map((bundle) => build({ ...common, ...bundle })), buildWeb()]);
chmodSync('dist/tender.cjs', 0o755);
await buildBytecode();
execFileSync('node_modules/.bin/tsc', ['-p', 'tsconfig.types.json'], { stdio: 'inherit' });
// Written last, so that it also marks a finished build.
writeFileSync('dist/THIRD-PARTY-NOTICES', notices(results).join(`\n${'-'.repeat(80)}\n`));
