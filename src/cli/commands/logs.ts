import { on } from 'node:events';
import { createReadStream, existsSync, statSync, watch } from 'node:fs';
import type { Api } from '../../client/api.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { aboutContract, type Entry } from '../log-filter.ts';
import { type Format, formatOption, note, print, printData } from '../output.ts';
import * as parse from '../parse.ts';

export const logs = command('logs', "Print the daemon's log", {
  'Follow it': 'tender logs -f',
  'Follow one contract, on both sides': 'tender logs -f --contract web',
  'The last lines, as JSON': 'tender logs --tail 20 -o json',
})
  .option('-f, --follow', 'go on to print new lines')
  .option('--contract <name>', 'only the lines about this contract, from its requester and its bidders')
  .offer(offers.contracts)
  .option('--tail <count>', 'how many earlier lines', parse.whole(0, 10 ** 9), 200)
  .addOption(formatOption())
  .action(action(show));

interface Options {
  follow?: boolean;
  contract?: string;
  tail: number;
  output?: Format;
}

async function show(api: Api, { follow, contract, tail, output }: Options) {
  const file = api.home.path('daemon.log');
  if (!existsSync(file)) return note(`No daemon has run in ${api.home.dir} yet.`);
  const isWanted =
    contract === undefined ? () => true : aboutContract(contract.replace(/^contract\//, ''), api.workspace);
  let start = 0;
  let matched = 0;
  async function printNew(most: number): Promise<void> {
    // A log that has been cut holds only lines that were printed already.
    start = Math.min(start, statSync(file).size);
    const bytes = Buffer.concat((await createReadStream(file, { start }).toArray()) as Buffer[]);
    const whole = bytes.subarray(0, bytes.lastIndexOf('\n') + 1);
    start += whole.length;
    const entries = whole.toString().split('\n').slice(0, -1).map(entryOf).filter(isWanted);
    matched += entries.length;
    for (const entry of entries.slice(Math.max(0, entries.length - most))) {
      if (output === 'yaml') await printData([entry], output);
      else print(output ? JSON.stringify(entry) : describe(entry));
    }
  }
  const changes = follow ? on(watch(file), 'change') : [];
  await printNew(tail);
  if (contract && !follow && matched === 0) note(`The log has no line about the contract "${contract}".`);
  for await (const _ of changes) await printNew(Infinity);
}

/** A line that is not JSON is what Node itself printed, as when it crashed. */
function entryOf(line: string): Entry {
  try {
    return { ...(JSON.parse(line) as Entry) };
  } catch {
    return { msg: line };
  }
}

function describe({ time, level, msg, ...fields }: Entry): string {
  const details = Object.entries(fields).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  return [time, level, msg, ...details].filter(Boolean).join(' ');
}
