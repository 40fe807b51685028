// `npm run test:fuzz`. docs/fuzzing.md has the variables.
import { randomInt } from 'node:crypto';
import { TARGETS } from './targets.ts';

const BATCH = 100;

function numberIn(name: string): number | undefined {
  const text = process.env[name];
  if (!text) return undefined;
  return /^\d{1,10}$/.test(text) ? Number(text) : stop(`${name} must be a whole number.`);
}

function stop(message: string): never {
  console.error(message);
  process.exit(2);
}

const seed = numberIn('FUZZ_SEED') ?? randomInt(2 ** 30);
const runs = numberIn('FUZZ_RUNS');
const seconds = numberIn('FUZZ_SECONDS') ?? 180;
const targets = TARGETS.filter(({ name }) => name.includes(process.env.FUZZ_ONLY ?? ''));
if (targets.length === 0) stop(`FUZZ_ONLY matches none of: ${TARGETS.map(({ name }) => name).join(', ')}`);

console.log(`Fuzzing ${targets.length} targets from seed ${seed}`);
const end = performance.now() + seconds * 1000;
let [total, failures] = [0, 0];
for (const [index, { name, run }] of targets.entries()) {
  const until = performance.now() + (end - performance.now()) / (targets.length - index);
  let [tried, batch] = [0, 0];
  let failure: string | undefined;
  // Each batch has a seed of its own, so that a failure replays in a moment.
  do {
    const size = Math.min(BATCH, (runs ?? Infinity) - tried);
    const outcome = await run({ seed: seed + batch++, runs: size, isTimed: true });
    tried += outcome.tried;
    failure = outcome.failure;
  } while (!failure && (runs === undefined ? performance.now() < until : tried < runs));
  total += tried;
  console.log(`${failure ? 'FAIL' : 'ok  '} ${String(tried).padStart(8)}  ${name}`);
  if (!failure) continue;
  failures++;
  const replay = `FUZZ_SEED=${seed + batch - 1} FUZZ_RUNS=${BATCH} FUZZ_ONLY='${name}' npm run test:fuzz`;
  console.log(`${failure}\nReplay: ${replay}\n`);
}
console.log(`${total} inputs, ${targets.length} targets, ${failures} failed, seed ${seed}`);
process.exit(failures > 0 ? 1 : 0);
