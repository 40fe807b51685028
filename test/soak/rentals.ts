// The kinds of rental. Each may fail while there are faults, but may not lie, and tidies up only as a user would.
import { guestsOn } from './guests.ts';
import { libraryOn } from './library.ts';
import { until } from './market.ts';

const SIZE = { mem: '256M', disk: '64M' };
const FLAGS = `--mem ${SIZE.mem} --disk ${SIZE.disk}`;

/** Every secret begins with this, so that the audit can search the disks for it. */
export const SECRET = 'soak-secret-of-';

/** How many in a hundred are of each kind. The command costs a process for each step, so it gets few. */
export const MIX = { run: 52, secret: 18, held: 18, commandRun: 5, commandHeld: 3, infra: 4 };

export function rentalsIn({ seller, renter }, tally) {
  const library = libraryOn(renter, tally.violation);

  /** A rental counts only once its guest has said what no other could. */
  function heard(kind, name, stdout, expected) {
    if (stdout.trim() === expected) tally.machine(kind, name);
    // A guest that is killed under a command may have said nothing.
    else if (stdout) tally.violation(`${name} said ${JSON.stringify(stdout)}, not "${expected}"`);
  }

  function released(...names) {
    for (const { contract } of guestsOn(seller))
      if (names.includes(contract))
        tally.violation(`${contract} was reported released while its guest was there`);
  }

  async function byLibrary(kind, job, expected = job.options.name) {
    const { name } = job.options;
    const { failure, message, bug } = await library.run({ command: 'hostname', ...job }, (news) => {
      if (news.stdout !== undefined) heard(kind, name, news.stdout, expected);
      if (news.released) released(name);
    });
    if (bug) tally.violation(`${name}: the library threw ${bug}`);
    if (failure) tally.failure(failure, `${name}: ${message}`);
    return !failure && !bug;
  }

  async function command(words, input?) {
    const result = await renter.tender(words, input);
    if (/^\s+at .*:\d+:\d+\)?$/m.test(result.stderr))
      tally.violation(`tender ${words} crashed: ${result.stderr}`);
    else if (result.code !== 0) tally.failure(`tender ${words.split(' ')[0]}`, `${words}: ${result.stderr}`);
    return result;
  }

  /** Repeats a release or deletion until it has worked, or there proves to be nothing of that name. */
  function insist(words) {
    const isDone = ({ code, stderr }) => code === 0 || /not found|there is no|no contract/i.test(stderr);
    return until(`"tender ${words}" works`, async () => isDone(await command(words)), { interval: 500 });
  }

  const kinds = {
    run: (name) => byLibrary('run', { options: { ...SIZE, name } }),

    secret(name) {
      const options = { ...SIZE, name, secrets: { '/run/token': SECRET + name } };
      return byLibrary('secret', { options, command: 'cat /run/token' }, SECRET + name);
    },

    async held(name) {
      const worked =
        (await byLibrary('held', { options: { ...SIZE, name, hold: true } })) &&
        (await byLibrary('held', { options: { name }, adopt: true }));
      if (!worked) await insist(`release ${name}`);
      released(name);
      return worked;
    },

    async commandRun(name) {
      const { code, stdout } = await command(`run --name ${name} ${FLAGS} -- hostname`);
      heard('commandRun', name, stdout, name);
      if (code === 0) released(name);
      return code === 0;
    },

    async commandHeld(name) {
      const { code } = await command(
        `run --hold --name ${name} ${FLAGS} --secret /run/token=-`,
        SECRET + name,
      );
      const { stdout = '' } = code === 0 ? await command(`ssh ${name} -- cat /run/token`) : {};
      heard('commandHeld', name, stdout, SECRET + name);
      await insist(`release ${name}`);
      released(name);
      return stdout !== '';
    },

    async infra(name) {
      const entries = ['a', 'b'];
      const contracts = entries.map((entry) => `infra-${name}-${entry}`);
      const manifest = {
        apiVersion: 'socialweb.computer/v1alpha1',
        kind: 'Infra',
        metadata: { name },
        spec: { contracts: entries.map((entry) => ({ ...SIZE, name: entry, state: 'Requested' })) },
      };
      const { code } = await command('apply -f - --wait', JSON.stringify(manifest));
      // A hold leaves the machine to its Infra.
      const reach = (contract) =>
        byLibrary('infra', { options: { name: contract, hold: true }, adopt: true });
      const worked = code === 0 && (await Promise.all(contracts.map(reach))).every(Boolean);
      await insist(`delete infra ${name}`);
      released(...contracts);
      return worked;
    },
  };
  return { kinds, stop: library.stop };
}
