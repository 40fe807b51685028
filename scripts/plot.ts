// Draws docs/performance.svg from the tables of docs/performance.md, so that each figure is written once.
import { readFileSync, writeFileSync } from 'node:fs';
import { packageFile } from '../src/host/package.ts';

/** Each unit as a cost: a rate is the inverse of one. */
const COSTS: Record<string, (amount: number) => number> = {
  ms: (amount) => amount,
  s: (amount) => amount * 1000,
  'a second': (amount) => 1 / amount,
  'MiB/s': (amount) => 1 / amount,
};
const TICKS = [0.25, 0.5, 1, 2, 4, 8, 16];
const [ROW, TOP, LABELS, BARS] = [20, 52, 440, 400];

function costOf(cell = ''): number | undefined {
  const [, amount = '', unit = ''] = /^([\d.,]+) (ms|s|a second|MiB\/s)(:|$)/.exec(cell) ?? [];
  return COSTS[unit]?.(Number(amount.replaceAll(',', '')));
}

const page = readFileSync(packageFile('docs/performance.md'), 'utf8');
const rows = page
  .split('\n\n')
  .filter((block) => block.startsWith('| What | Median | Floor | Target | Met |'))
  .flatMap((table) => table.split('\n'))
  .flatMap((line) => {
    const [, what = '', median, floor, , met = ''] = line.split('|').map((cell) => cell.trim());
    const [cost, least] = [costOf(median), costOf(floor)];
    return cost && least && met ? [{ what, ratio: cost / least, isMet: !met.startsWith('No') }] : [];
  });

const xOf = (ratio: number) => Math.round(LABELS + (BARS * Math.log2(ratio * 4)) / (TICKS.length - 1));
const bottom = TOP + ROW * rows.length;
const text = (x: number, y: number, anchor: string, words: string) =>
  `<text x="${x}" y="${y}" text-anchor="${anchor}">${words.replaceAll('`', '').replaceAll('&', '&amp;').replaceAll('<', '&lt;')}</text>`;

const grid = TICKS.flatMap((tick) => [
  `<path d="M${xOf(tick)} ${TOP}V${bottom}" stroke="${tick === 1 ? '#333' : '#ddd'}"/>`,
  text(xOf(tick), TOP - 6, 'middle', tick === 1 ? 'floor' : `${tick}×`),
]);
const bars = rows.flatMap(({ what, ratio, isMet }, index) => {
  const [y, end] = [TOP + ROW * (index + 0.5), xOf(ratio)];
  return [
    text(LABELS - 8, y + 4, 'end', what),
    `<path d="M${xOf(1)} ${y}H${end}" stroke="${isMet ? '#2b6cb0' : '#dd6b20'}" stroke-width="12"/>`,
    text(Math.max(end, xOf(1)) + 5, y + 4, 'start', `${ratio.toFixed(1)}×${isMet ? '' : ', missed'}`),
  ];
});
const svg = [
  `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${LABELS + BARS + 60} ${bottom + 10}" font-family="sans-serif" font-size="12">`,
  '<rect width="100%" height="100%" fill="#fff"/>',
  text(10, 20, 'start', 'The time of each figure that has a target, as a multiple of its floor'),
  ...grid,
  ...bars,
  '</svg>\n',
];
writeFileSync(packageFile('docs/performance.svg'), svg.join('\n'));
