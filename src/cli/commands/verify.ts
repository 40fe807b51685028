import { writeFileSync } from 'node:fs';
import type { Api } from '../../client/api.ts';
import { contractNamed } from '../../client/entries.ts';
import { messageOf } from '../../host/errors.ts';
import type { AuditReport } from '../../market/audit.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { badInput, FAILED } from '../failure.ts';
import { readText } from '../input.ts';
import { columns, type Format, formatOption, print, printData } from '../output.ts';
import { during } from '../progress.ts';

const MAX_FILE_BYTES = 3 * 2 ** 20;

interface Options {
  file?: string;
  export?: string;
  signaturesOnly?: boolean;
  output?: Format;
}

export const verify = command('verify', 'Check the chain of signed records behind a contract', {
  'Check a rental, and keep its records': 'tender verify dev --export dev.json',
  "Check someone else's records, with no network": 'tender verify --file dev.json --signatures-only',
})
  .argument('[name]', 'a contract, or INFRA/ENTRY')
  .offer(offers.contracts, offers.entries)
  .option('-f, --file <file>', 'check a JSON array of {uri, cid, value} instead; "-" is stdin')
  .option('--export <file>', 'also write the records to a file')
  .option('--signatures-only', 'do not look up whose keys they are, or ask for a whole chain')
  .addOption(formatOption())
  .action(action(audit));

async function audit(api: Api, name: string | undefined, options: Options) {
  const records = await during('reading the records', () => recordsOf(api, name, options.file));
  if (options.export) writeFileSync(options.export, `${JSON.stringify(records, undefined, 2)}\n`);
  const report = options.signaturesOnly
    ? await (await import('../../market/audit.ts')).auditChain(records)
    : await during('checking the records', () =>
        api.json<AuditReport>(api.local('audit'), { method: 'POST', body: records }),
      );

  if (options.output) await printData(report, options.output);
  else print(...describe(report, options));
  return report.ok ? 0 : FAILED;
}

async function recordsOf(api: Api, name: string | undefined, file: string | undefined): Promise<unknown> {
  if (name !== undefined && file === undefined)
    return api.json(api.local('contracts', (await contractNamed(api, name)).metadata.name, 'records'));
  if (name !== undefined || file === undefined)
    throw badInput("give either a contract's name or --file", 'For example: tender verify dev');
  const text = readText(file, MAX_FILE_BYTES);
  try {
    return JSON.parse(text);
  } catch (error) {
    throw badInput(
      `${file} is not JSON: ${messageOf(error)}`,
      'It should hold an array of {uri, cid, value}, as --export writes.',
    );
  }
}

function describe({ ok, records, problems }: AuditReport, { signaturesOnly }: Options): string[] {
  const rows = records.map(({ uri, ok: sound, checked, problem }) => {
    const [, , author = '', collection = uri] = uri.split('/');
    const type = collection.replace(/^com\.publicdomainrelay\.temp\.(compute\.events\.)?/, '');
    return [sound ? 'ok' : 'FAILED', type, author, problem ?? checked.join(', ')];
  });
  const caveat = signaturesOnly ? ' Whose keys signed them was not looked up.' : '';
  return [
    ...columns(rows),
    ...problems.map((problem) => `FAILED   ${problem}`),
    ok ? `All ${records.length} records verify.${caveat}` : 'The chain does not verify.',
  ];
}
