import { describe } from 'vitest';
import { findProgram } from '../../src/host/programs.ts';
import { canTest } from '../support/guests.ts';
import { canMakeInternet } from '../support/internet.ts';
import { networkSuite } from '../support/network-suite.ts';

const module = new URL('../../src/machines/namespace/driver.ts', import.meta.url).href;
const runnable = canMakeInternet() && canTest(['slirp4netns', 'nft'].filter((name) => !findProgram(name)));

describe.runIf(runnable).each([
  ['root', undefined],
  ['an ordinary user', 65_534],
])('the network of namespace guests, as %s', (_, uid) => {
  networkSuite({ module, name: 'namespaceDriver', vital: findProgram('nft', '/usr/sbin'), uid });
});
