import { expect, test } from 'vitest';
import { nodeWorld } from '../../test/support/nodes.ts';

test('clusters with long names get nodes whose names fit a label, and differ', async () => {
  const names = [];
  for (const end of ['a', 'b']) {
    const world = await nodeWorld({ name: `${'long.'.repeat(40)}${end}` });
    names.push(await world.run());
  }
  expect(names[0]).not.toBe(names[1]);
  expect(names[0]).toMatch(/^long\.[\w.]{45}-node1$/);
});
