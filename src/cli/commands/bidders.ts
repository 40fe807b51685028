import type { Api } from '../../client/api.ts';
import type { Survey, SurveyedBidder } from '../../kinds/survey.ts';
import { action, command } from '../command.ts';
import { columns, type Format, formatOption, note, print, printData } from '../output.ts';
import { during } from '../progress.ts';

const HEADINGS = [
  'DID',
  'NAME',
  'ONLINE',
  'CPUS',
  'MEM',
  'DISK',
  'ISOLATION',
  'FLAVORS',
  'YOU TRUST',
  'TRUSTS YOU',
  'FOUND BY',
];
/** A peer chooses most of its row, and one long cell would widen every row. */
const LONGEST_CELL = 24;

export const bidders = command(
  'bidders',
  'Show who sells on the market, what they offer, and whether trust holds in each direction',
  {
    'Look the market over': 'tender bidders',
    'List those who would rent to you': `tender bidders -o json | jq -r '.items[] | select(.online and .trusting.holds) | .did'`,
  },
)
  .addOption(formatOption())
  .action(action(show));

async function show(api: Api, { output }: { output?: Format }) {
  const survey = await during('looking for bidders', () => api.json<Survey>(api.local('bidders')));
  if (output) return printData(survey, output);
  const { items, warnings } = survey;
  note(...warnings.map((warning) => `warning: ${warning}`));
  if (items.length === 0)
    return note('No bidder was found. In the local market, start one with: tender up --bidders 1');
  print(...columns([HEADINGS, ...items.map(rowOf)]), ...items.flatMap(remarksOn));
}

function rowOf({ did, name, online, offering = {}, trusted, trusting, sources }: SurveyedBidder): string[] {
  const { maxCpus, maxMem, maxDisk, isolation, flavors } = offering;
  const offered = [maxCpus?.toString(), maxMem, maxDisk, isolation?.join(','), flavors?.join(',')];
  return [
    did,
    name ?? '-',
    answer(online),
    ...offered.map(cell),
    answer(trusted.holds),
    answer(trusting.holds),
    sources.join(','),
  ];
}

function answer(value: boolean | undefined): string {
  return value === undefined ? 'unknown' : value ? 'yes' : 'no';
}

function cell(text = ''): string {
  return text.length > LONGEST_CELL ? `${text.slice(0, LONGEST_CELL - 3)}...` : text || '-';
}

function remarksOn({ did, message, trusted, trusting }: SurveyedBidder): string[] {
  const lines = [message, trusted.message, trusted.next, trusting.message, trusting.next];
  const remarks = [...new Set(lines)].filter((line) => line !== undefined);
  return remarks.length > 0 ? ['', did, ...remarks.map((line) => `  ${line}`)] : [];
}
