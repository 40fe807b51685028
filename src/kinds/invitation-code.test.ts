import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readCode, writeCode } from './invitation-code.ts';

const code = { url: 'https://192.168.1.20:40123', pin: 'ab'.repeat(16), secret: '0f'.repeat(16) };
const word = writeCode(code);

test('a code is one short word that holds any address', () => {
  expect(word).toMatch(/^tender1[a-z2-7]{69}$/);
  const hex = fc
    .uint8Array({ minLength: 16, maxLength: 16 })
    .map((bytes) => Buffer.from(bytes).toString('hex'));
  const host = fc.oneof(fc.ipV4(), fc.constantFrom('[fd00::1]', 'box', 'market.example.test'));
  const port = fc.oneof(fc.constant(443), fc.integer({ min: 1, max: 65_535 }));
  const url = fc.tuple(host, port).map(([name, number]) => new URL(`https://${name}:${number}`).origin);
  const codes = fc.record({ url, pin: hex, secret: hex });
  fc.assert(
    fc.property(codes, (each) => void expect(readCode(writeCode(each))).toEqual(each)),
    { seed: 1 },
  );
});

test.each([
  `  ${word}\r\n`,
  `$ tender join ${word}`,
  `"tender join '${word}'"`,
  `“${word}”.`,
  `\`${word}\``,
  `\uFEFF${word.toUpperCase()}`,
  `> ${word.slice(0, 30)}\n> ${word.slice(30)}`,
  `${word.slice(0, 30)} \\\n${word.slice(30, 50)}\u200B${word.slice(50)}`,
  `tender join ${word} --profile bidder`,
])('it can be pasted as %j', (text) => {
  expect(readCode(text)).toEqual(code);
});

test('any one wrong, missing or extra character is noticed', () => {
  for (let at = 'tender1'.length; at < word.length; at++) {
    const [before, after] = [word.slice(0, at), word.slice(at + 1)];
    const other = word[at] === 'q' ? 'i' : 'q';
    for (const text of [before + other + after, `${before}0${after}`, before + after, before, word + other])
      expect(() => readCode(text)).toThrow('mistyped or incomplete');
  }
});

test('other text, and a later version, are told apart from a typing mistake', () => {
  expect(() => readCode('tender join')).toThrow('not an invitation code');
  expect(() => readCode(word.replace('1', '2'))).toThrow('newer Tender');
});
