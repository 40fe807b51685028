// What strangers send to a gateway. Node takes no head over 16 kB.
import assert from 'node:assert/strict';
import type { IncomingMessage } from 'node:http';
import fc from 'fast-check';
import { parse as parseCookies } from 'hono/utils/cookie';
import { serverOf, targetOf } from '../../src/gateway/clusters/address.ts';
import { pairsOf, replyHeaders, requestHeaders } from '../../src/gateway/expose/headers.ts';
import { labelIn } from '../../src/gateway/expose/names.ts';
import { parseUserName } from '../../src/gateway/ssh/user-name.ts';
import { formatSeconds } from '../../src/kinds/quantity.ts';
import { must, orRefused, target } from './harness.ts';
import { damagedText } from './inputs.ts';

const HEAD = 16_000;
const BASE = new URL('https://apps.example:8443');

/** As Node hands it over: Latin-1, with no control character but tabs. */
const headerValue = (samples: string[]) =>
  damagedText(samples, HEAD).map((text) =>
    Buffer.from(text)
      .toString('latin1')
      .replace(/[^\t -~\x80-\xff]/g, ''),
  );

function messageWith(name: string, value: string): IncomingMessage {
  return { rawHeaders: [name, value], headers: {}, socket: {} } as IncomingMessage;
}

const valuesOf = (raw: string[], wanted: string) =>
  pairsOf(raw).flatMap(([name, value]) => (name === wanted ? [value] : []));

export const gateway = [
  target(
    'ssh user names',
    damagedText(['@Alice.example.com', 'a.example+dev+30m', 'did:plc:abc+x']),
    (text) => {
      const wish = orRefused(['Invalid'], () => parseUserName(text, 7200));
      if (!wish) return;
      const { who, name, keepSeconds } = wish;
      const again = [who, name, keepSeconds && formatSeconds(keepSeconds)].filter(Boolean).join('+');
      assert.match(again, /^[!-~]+$/);
      assert.deepEqual(parseUserName(again, 7200), wish);
      must((keepSeconds ?? 0) <= 7200);
    },
  ),

  target(
    'host names',
    headerValue(['dev-80-5c.apps.example:8443', 'A.Apps.Example.', 'apps.example']),
    (host) => {
      const label = labelIn(BASE, host);
      const isPlain =
        /^[a-z][a-z\d-]*(\.[a-z]+)+\.?(:\d{1,4})?$/i.test(host) && URL.canParse(`https://${host}`);
      if (!isPlain)
        return must(label === undefined || host.toLowerCase().startsWith(`${label}.apps.example`));
      const name = new URL(`https://${host}`).hostname;
      assert.equal(label, /^(.+)\.apps\.example\.?$/.exec(name)?.[1]);
    },
  ),

  target(
    'cookies to an app',
    headerValue(['a=1; __Host-tender=SECRET; b="2"', 'tender-8443=SECRET;c=3']),
    (value) => {
      const [passed = ''] = valuesOf(requestHeaders(messageWith('Cookie', value), BASE), 'Cookie');
      // Read as the console reads them.
      const names = Object.keys(parseCookies(passed));
      must(!names.includes('__Host-tender') && !names.includes('tender-8443'));
      if (!value.includes('tender')) assert.equal(passed, value.trim());
    },
  ),

  target(
    'cookies from an app',
    headerValue(['a=1; Domain=apps.example; Path=/', 'b=2;domain = .example;DOMAIN=x']),
    (value) => {
      const [passed = ''] = valuesOf(replyHeaders(messageWith('Set-Cookie', value)), 'Set-Cookie');
      // As in RFC 6265, section 5.2.
      const [pair, ...attributes] = passed.split(';');
      assert.equal(pair, value.split(';')[0]);
      for (const [name = '', domain] of attributes.map((each) => each.split('=')))
        must(name.trim().toLowerCase() !== 'domain' || !domain);
    },
  ),

  target(
    'paths to tenant API servers',
    fc.tuple(headerValue(['/k8s/ws/c1/api/v1/pods?watch=1', '/k8s/ws/c.1:to-ken/version']), fc.boolean()),
    ([url, isPlain]) => {
      const origin = isPlain ? 'http://localhost' : 'https://gateway.example';
      const found = targetOf(origin, url);
      if (!found) return;
      must(found.path.startsWith('/') && (isPlain || found.token === undefined));
      must((origin + url).startsWith(serverOf(origin, found.cluster)));
      assert.deepEqual(targetOf(origin, serverOf('', found.cluster) + found.path), {
        ...found,
        token: undefined,
      });
    },
  ),
];
