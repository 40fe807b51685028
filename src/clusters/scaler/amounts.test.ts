import { expect, test } from 'vitest';
import { parseQuantity, requestsOf } from './amounts.ts';

test.each([
  ['250m', 3, 250],
  ['2.007', 3, 2007],
  ['100u', 3, 1],
  ['1.5Gi', 0, 1.5 * 2 ** 30],
  ['129M', 0, 129e6],
  ['5k', 0, 5000],
  ['12e3', 0, 12_000],
  ['1E', 0, 1e18],
  ['lots', 0, undefined],
])('the quantity %s', (text, shift, value) => expect(parseQuantity(text, shift)).toBe(value));

const using = (cpu, rest) => ({ resources: { requests: { cpu } }, ...rest });
const sidecar = (cpu) => using(cpu, { restartPolicy: 'Always' });

test.each([
  ['containers add up', { containers: [using('1'), using('500m')] }, 1500],
  [
    'init containers take turns',
    { containers: [using('1')], initContainers: [using('2'), using('3')] },
    3000,
  ],
  ['a sidecar stays', { containers: [using('1')], initContainers: [sidecar('1')] }, 2000],
  ['a sidecar runs beside later steps', { containers: [], initContainers: [sidecar('1'), using('3')] }, 4000],
  ['but not beside earlier ones', { containers: [], initContainers: [using('3'), sidecar('1')] }, 3000],
  ['a limit stands in', { containers: [{ resources: { limits: { cpu: '2' } } }] }, 2000],
  [
    "the pod's own wins, plus overhead",
    using('3', { containers: [using('1')], overhead: { cpu: '5m' } }),
    3005,
  ],
])('requests: %s', (_, spec, cpu) => expect(requestsOf(spec).cpu).toBe(cpu));
