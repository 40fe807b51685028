import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { scratch } from './scratch.ts';
import { checkout } from './tender.ts';

const escaped = (text) => text.replaceAll(/[$()*+.?[\\\]^{|}]/g, '\\$&');

/**
 * Does what a guide says, block by block, as a reader would.
 *
 * - `sh` runs, as `users[HOST]` if it begins "# On HOST". Every command must succeed, but for one marked "# fails".
 *   `CODE` stands for the last invitation that was printed.
 * - Each line of `text` must be in the stdout of the block before. " ... " stands for any part of a line.
 * - Any other block is a file, which its first line names.
 */
export async function expectGuideToWork(text, users, programs = {}) {
  const bin = scratch();
  for (const [name, path] of Object.entries({ tender: join(checkout, 'dist/tender.cjs'), ...programs }))
    symlinkSync(path, join(bin, name));
  for (const { cwd } of Object.values(users)) {
    mkdirSync(join(cwd, 'node_modules'));
    symlinkSync(checkout, join(cwd, 'node_modules/tender-compute'));
    symlinkSync(join(checkout, 'examples'), join(cwd, 'examples'));
  }

  let [stdout, invitation] = ['', 'CODE'];
  const blocks = [...text.matchAll(/^```(\w*)\n([^]*?)^```$/gm)];
  expect(blocks.map(([, language]) => language)).toContain('sh');
  for (const [, language, body] of blocks) {
    const user = users[/^# On (.*)/.exec(body)?.[1] ?? 'reader'];
    if (language === 'sh') {
      stdout = await runBlock(user, bin, body.replace('CODE', invitation));
      invitation = /tender1\w+/.exec(stdout)?.[0] ?? invitation;
    } else if (language === 'text') {
      for (const line of body.trim().split('\n'))
        expect(stdout).toMatch(new RegExp(line.split(' ... ').map(escaped).join('.*')));
    } else writeFileSync(join(user.cwd, /^\S+ (\S+)\n/.exec(body)[1]), body);
  }
}

export const guide = (name) => readFileSync(join(checkout, `docs/guides/${name}.md`), 'utf8');

/** What a block exports, and the folder that it changes to, last to the next one. */
async function runBlock(user, bin, body) {
  const script = `set -eo pipefail
    state=$TENDER_HOME.shell PATH=${bin}:$PATH
    if [ -e "$state" ]; then . "$state"; cd "$PWD"; fi
    ${body.replaceAll(/^(.*)# fails$/gm, 'if $1; then exit 1; fi')}
    export -p > "$state"`;
  const { code, stdout, stderr } = await user.exec(['bash', '-c', script]);
  expect(code, `${body}\n${stdout}${stderr}`).toBe(0);
  return stdout;
}
