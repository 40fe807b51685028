import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { findProgram } from '../../src/host/programs.ts';
import { shellWords } from '../../src/host/shell.ts';
import { canTest } from '../support/guests.ts';
import { checkout, newUser } from '../support/tender.ts';

const INFRA = JSON.stringify({
  apiVersion: 'socialweb.computer/v1alpha1',
  kind: 'Infra',
  metadata: { name: 'web' },
  spec: { contracts: [{ name: 'front', state: 'Requested' }] },
});
const CLUSTER = JSON.stringify({
  apiVersion: 'socialweb.computer/v1alpha1',
  kind: 'Cluster',
  metadata: { name: 'demo' },
  spec: { running: false },
});

/** Has the machines `devbox` and `web/front`, the finished contract `done`, a cluster and a secret. */
async function busyUser() {
  const user = newUser();
  await user.ok('run --hold --name devbox');
  await user.ok('run --name done -- true');
  await user.ok('apply -f - --wait', { input: INFRA });
  await user.ok('apply -f -', { input: CLUSTER });
  await user.ok('secret set shop /token=-', { input: 'hush' });
  return user;
}

/** Each sets Ctrl-T to add the line, as it then stands, to the file `lines`, and to clear it. */
const SHELLS = {
  bash: {
    start: 'bash --noprofile --rcfile ../rc -i',
    rc: `eval "$(tender completion bash)"
      bind -x '"\\C-t": printf "%s\\n" "$READLINE_LINE" >> ../lines; READLINE_LINE='`,
  },
  zsh: {
    start: 'ZDOTDIR=.. zsh -d -i',
    file: '.zshrc',
    rc: `autoload compinit; compinit -u -D; eval "$(tender completion zsh)"
      keep() { print -r -- "$BUFFER" >> ../lines; BUFFER= }; zle -N keep; bindkey -e '^T' keep`,
  },
  fish: {
    // With no folder of completions made from man pages, fish would make them in the background.
    start: "mkdir -p ../.local/share/fish/generated_completions; fish -i -C 'source ../rc'",
    rc: `tender completion fish | source
      bind \\ct 'commandline >> ../lines; commandline ""'`,
  },
};

/** What is typed before Tab, and what the line then is. */
const COMPLETIONS = {
  'tender clu': 'tender cluster ',
  'tender cluster delete d': 'tender cluster delete demo ',
  'tender run --hol': 'tender run --hold ',
  'tender get bids -o j': 'tender get bids -o json ',
  'tender get bids --output=y': 'tender get bids --output=yaml ',
  'tender get infr': 'tender get infras ',
  'tender get contract do': 'tender get contract done ',
  'tender why infra/': 'tender why infra/web ',
  'tender ssh d': 'tender ssh devbox ',
  'tender release web/': 'tender release web/front ',
  'tender -n oth': 'tender -n other ',
  'tender -n other ssh e': 'tender -n other ssh elsewhere ',
  'tender secret delete s': 'tender secret delete shop ',
  'tender cp notes.txt dev': 'tender cp notes.txt devbox:',
  'tender cp devbox:/a not': 'tender cp devbox:/a notes.txt ',
  'tender apply -f not': 'tender apply -f notes.txt ',
  'tender apply --filename=not': 'tender apply --filename=notes.txt ',
  'tender ssh not': 'tender ssh not',
  "tender get '$(touch ran)' zz": "tender get '$(touch ran)' zz",
};

describe.each(Object.entries(SHELLS))('%s', (shell, { start, file = 'rc', rc }) => {
  const missing = [shell, 'script'].filter((program) => !findProgram(program));

  test.runIf(canTest(missing))('completes commands, flags, kinds, names and files', async () => {
    const user = await busyUser();
    await user.ok('-n other run --hold --name elsewhere');
    const near = (name) => join(user.cwd, '..', name);
    mkdirSync(near('bin'));
    writeFileSync(near('bin/tender'), `#!/bin/sh\nexec ${shellWords(...user.argv)} "$@"\n`, { mode: 0o755 });
    writeFileSync(near(file), `${rc}\necho loaded\n`);
    writeFileSync(near('lines'), '');
    writeFileSync(join(user.cwd, 'notes.txt'), '');

    const env = { TERM: 'xterm', PATH: `${near('bin')}:${process.env.PATH}` };
    const session = user.exec(['script', '-qefc', start, '/dev/null'], { input: null, env });
    await session.said('loaded');
    const lines = () => readFileSync(near('lines'), 'utf8').split('\n').slice(0, -1);
    for (const [index, typed] of Object.keys(COMPLETIONS).entries()) {
      session.child.stdin.write(`${typed}\t\u0014`);
      await expect.poll(lines).toHaveLength(index + 1);
    }
    session.child.stdin.write('exit\n');
    await session;
    expect(lines()).toEqual(Object.values(COMPLETIONS));
    expect(existsSync(join(user.cwd, 'ran'))).toBe(false);
  });
});

test('completion gives up on a daemon that does not answer, and starts none in place of one that has stopped', async () => {
  const user = newUser();
  await user.ok('run --hold --name dev');
  const { pid } = await user.json('status');
  process.kill(pid, 'SIGSTOP');
  expect(await user.ok('__complete -- ssh d').finally(() => process.kill(pid, 'SIGCONT'))).toBe('words\n');
  expect(await user.ok('__complete -- ssh d')).toBe('words\ndev\tHeld\n');
  await user.ok('down --keep');
  expect(await user.ok('__complete -- ssh d')).toBe('words\n');
  expect(await user.json('status')).toMatchObject({ running: false });
});

test('a mistyped kind or name is answered with the one that was likely meant, and nothing is done', async () => {
  const user = await busyUser();
  const meant = {
    'get contarcts': 'contracts',
    'get contract devbx': 'devbox',
    'ssh devbx -- true': 'devbox',
    'release devbx': 'devbox',
    'extend devbx --ttl 1h': 'devbox',
    'cp devbx:/etc/hostname .': 'devbox',
    'proxy devbx 22': 'devbox',
    'verify devbx': 'devbox',
    'why devbx': 'devbox',
    'why infra/wbe': 'web',
    'delete infra wbe': 'web',
    'ssh wbe/front -- true': 'web',
    'release web/frnot': 'front',
    'cluster delete dmeo': 'demo',
    'cluster kubeconfig dmeo': 'demo',
    'secret delete shpo': 'shop',
    'drain local1': 'local-1',
    'vouch did:plc:abc --as local1': 'local-1',
    'ssh unlike -- true': undefined,
    '-n other ssh devbx -- true': undefined,
  };
  const told = {};
  for (const line of Object.keys(meant)) {
    const { code, stderr } = await user.tender(line);
    expect(code, line).toBeGreaterThan(0);
    told[line] = /Did you mean "(.*)"\?/.exec(stderr)?.[1];
  }
  expect(told).toEqual(meant);
  expect((await user.phases()).toSorted()).toEqual(['Held', 'Held', 'Released']);
});

test('a slow command says what it waits for, with its time only on a terminal', async () => {
  const user = newUser();
  await user.ok('up');
  const { pid } = await user.json('status');
  async function delayed(argv) {
    process.kill(pid, 'SIGSTOP');
    const running = user.exec(argv);
    await running.said('... looking for bidders').finally(() => process.kill(pid, 'SIGCONT'));
    return running;
  }
  const argv = [...user.argv, 'bidders'];
  expect(await delayed(argv)).toEqual({
    code: 0,
    stdout: await user.ok('bidders'),
    stderr: '... looking for bidders\n',
  });
  const { stdout: screen } = await delayed(['script', '-qec', shellWords(...argv), '/dev/null']);
  expect(screen).toMatch(/\d+ m?s {2}looking for bidders/);
});

test.each([{ NO_COLOR: '1', TERM: 'xterm' }, { TERM: 'dumb' }])(
  'with %o nothing steers the terminal, and a guest on it is told the same',
  async (env) => {
    const user = newUser({ env });
    const guest = ['run', '--', 'sh', '-c', 'echo "guest: $TERM,$NO_COLOR."'];
    const script = [['--help'], ['rnu'], guest, ['get', 'contracts'], ['doctor']]
      .map((args) => shellWords(...user.argv, ...args))
      .join('; ');
    const { stdout: screen } = await user.exec(['script', '-qec', script, '/dev/null'], { input: null });
    expect(screen).toContain(`guest: ${env.TERM},${env.NO_COLOR ?? ''}.`);
    expect(screen).not.toContain('\u001b');
  },
);

test('the command starts from its saved bytecode, and without what is slow to load', async () => {
  const user = newUser();
  const inspect = `const { script } = require(${JSON.stringify(user.argv[1])});
    process.on('exit', () => console.error(script.cachedDataRejected, process.moduleLoadList.join()));`;
  const { stderr } = await user.exec([process.execPath, '-e', inspect, '--', '--help']);
  expect(stderr).toMatch(/^false /);
  expect(stderr).not.toMatch(/NativeModule (crypto|http|child_process)\b/);
  expect(readFileSync(join(checkout, 'dist/tender/main.cjs'), 'utf8')).not.toContain('$ZodType');
});

test('it starts all the same where V8 refuses the bytecode', async () => {
  const user = newUser();
  const { code, stdout } = await user.exec([process.execPath, '--no-opt', user.argv[1], '--help']);
  expect([code, stdout]).toEqual([0, await user.ok('--help')]);
});
