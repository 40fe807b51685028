import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { scratch } from '../../../test/support/scratch.ts';
import { readManifests } from './read.ts';

const OPTIONS = { workspace: 'default', pinned: false };
const KEY = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB me@here';
const SHOP = `apiVersion: socialweb.computer/v1alpha1
kind: Infra
metadata:
  name: shop
spec:
  contracts:
    - name: web
      state: Requested
      mem: 4Gi
`;
const shop = parse(SHOP);
const withField = (line) => `${SHOP}      ${line}\n`;

function read(content, options) {
  const file = join(scratch(), 'f.yaml');
  writeFileSync(file, content);
  return readManifests([file], { ...OPTIONS, ...options });
}

function refusal(content, options) {
  try {
    read(content, options);
  } catch (error) {
    return (error.lines ?? [error.message]).join('\n').replaceAll(/\S*f\.yaml/g, 'f.yaml');
  }
  return 'accepted';
}

test.each([
  ['comments and empty documents', `# ours\n---\n---\n${SHOP}--- # end\n# nothing\n...\n`],
  ['CRLF and a BOM', `\uFEFF${SHOP.replaceAll('\n', '\r\n')}`],
  ['a BOM where files were joined', `# first\n---\n\uFEFF${SHOP}`],
  ['UTF-16', Buffer.from(`\uFEFF${SHOP}`, 'utf16le')],
  ['big-endian UTF-16', Buffer.from(`\uFEFF${SHOP}`, 'utf16le').swap16()],
  ['JSON indented with tabs', JSON.stringify(shop, undefined, '\t')],
  ['a JSON array', JSON.stringify([shop])],
  ['a List', JSON.stringify({ apiVersion: 'v1', kind: 'List', items: [shop] })],
  ['a field with no value', withField('userData:')],
  [
    'merge keys, of which the first wins',
    SHOP.replace('mem: 4Gi', '<<: [{ mem: 4Gi, name: x }, { mem: 1G }]'),
  ],
  [
    'what get prints',
    JSON.stringify({
      kind: 'InfraList',
      items: [
        {
          ...shop,
          metadata: { name: 'shop', uid: 'u', resourceVersion: '7', finalizers: ['a'] },
          status: { phase: 'Deployed' },
        },
      ],
    }),
  ],
])('reads %s', (_title, content) => {
  expect(read(content).map(({ body }) => body)).toEqual([
    { ...shop, metadata: { name: 'shop', namespace: 'default' } },
  ]);
});

test.each(['4096', '4g', '4Gi', '"4096"', '4 GB'])('takes mem: %s', (size) => {
  expect(refusal(SHOP.replace('4Gi', size))).toBe('accepted');
});

test('an anchor serves as a template', () => {
  const text = `${SHOP.replace('- name', '- &web\n      name')}    - { <<: *web, name: db }\n`;
  expect(read(text)[0].body.spec.contracts[1]).toEqual({ name: 'db', state: 'Requested', mem: '4Gi' });
});

test("a folder gives its own manifests in order, and each file's once", () => {
  const dir = scratch();
  mkdirSync(join(dir, 'old.yaml'));
  for (const name of ['b.yml', 'a.JSON', '._a.yaml', 'notes.md'])
    writeFileSync(join(dir, name), SHOP.replace('shop', name[0]));
  expect(readManifests([dir, join(dir, 'b.yml')], OPTIONS).map(({ key }) => key.name)).toEqual(['a', 'b']);
});

test('fields that Tender does not serve are dropped, each with a warning', () => {
  const [{ body, warnings }] = read(
    withField('agent: { a: b }\n      tunnels: [{ tag: ssh, port: 22, transport: webrtc }]'),
  );
  expect(body.spec.contracts).toEqual([{ ...shop.spec.contracts[0], tunnels: [{ tag: 'ssh', port: 22 }] }]);
  expect(warnings.map(({ field }) => field)).toEqual([
    'spec.contracts[0].agent',
    'spec.contracts[0].tunnels[0].transport',
  ]);
});

test.each([
  ['{ sync: Publish }', { sync: 'Publish' }, []],
  ['{ sync: Publish, repoRef: { name: a }, toString: 1 }', { sync: 'Publish' }, ['.repoRef', '.toString']],
  ['{ sync: publish, uri: a }', undefined, ['']],
  ['true', undefined, ['']],
  ['[]', undefined, ['']],
])('spec.record is never refused: %s', (record, kept, ignored) => {
  const [{ body, warnings }] = read(`${SHOP}  record: ${record}\n`);
  expect(body.spec.record).toEqual(kept);
  expect(warnings.map(({ field }) => field)).toEqual(ignored.map((field) => `spec.record${field}`));
});

test.each([
  [SHOP.replace('mem', 'memory'), 'f.yaml:9: spec.contracts[0].memory: unknown field\n  Did you mean "mem"?'],
  [
    SHOP.replace('      mem', '  mem'),
    'f.yaml:9: spec.mem: unknown field\n  It belongs under spec.contracts[].',
  ],
  [
    SHOP.replace('Requested', 'requsted'),
    'f.yaml:8: spec.contracts[0].state: "requsted" is not allowed\n  Did you mean "Requested"?',
  ],
  [SHOP.replace('Infra', 'Infar'), 'f.yaml:2: kind: there is no kind "Infar"\n  Did you mean "Infra"?'],
  [SHOP.replace('kind', 'Kind'), 'f.yaml:2: Kind: unknown field\n  Did you mean "kind"?'],
  [SHOP.replace('v1alpha1', 'v1'), 'Did you mean "socialweb.computer/v1alpha1"?'],
  [SHOP.replace('  name: shop\n', ''), 'f.yaml:1: metadata.name: is missing'],
  [SHOP.replace('4Gi', 'lots'), 'f.yaml:9: spec.contracts[0].mem: expected a size'],
  [withField('cpus: 0'), 'f.yaml:10: spec.contracts[0].cpus: must be at least 1'],
  [withField('net: true'), 'f.yaml:10: spec.contracts[0].net: is only for "computeKind: deno"'],
  [withField('computeKind: deno\n      isolation: vm'), 'isolation: is only for "computeKind: vm"'],
  [withField('ttlSeconds: 2h'), 'Give it in seconds'],
  [withField('mem: 1G'), 'f.yaml:10: "mem" is given at f.yaml:9 already'],
  [withField('userData: apt-get install x'), 'f.yaml:10: spec.contracts[0].userData: '],
  [withField('vmName: *other'), 'f.yaml:10: there is no anchor &other'],
  [withField('vmName: &self [*self]'), 'there is no anchor &self'],
  [withField('vmName: {{ name }}'), 'render it first'],
  [`${SHOP}\tcpus: 1\n`, 'f.yaml:10: not valid YAML'],
  [`${SHOP}    - name: web\n`, 'f.yaml:10: spec.contracts[1].name: "web" is in this list already'],
  [`${SHOP}---\n${SHOP}`, 'f.yaml:11: metadata.name: Infra "shop" is at f.yaml:1 already'],
  ['apiVersion: apps/v1\nkind: Deployment\n', 'tender cluster kubeconfig'],
  ['apiVersion: v1\nkind: Node\n', 'tender cluster kubeconfig'],
  [`\`\`\`yaml\n${SHOP}\`\`\`\n`, 'f.yaml:1: this is a Markdown code fence'],
  [
    `// ours\n${JSON.stringify(shop, undefined, 2)}`,
    'f.yaml:1: neither YAML nor JSON has this kind of comment',
  ],
  [SHOP.replace('kind: ', 'kind:\u00A0'), 'f.yaml:2: this line has a no-break space'],
  [Buffer.from(SHOP, 'utf16le'), 'not text in UTF-8'],
  ['hello\n', 'f.yaml:1: this is not an object'],
  ['# nothing\n', 'there is no object in f.yaml'],
])('refuses wrong manifest %#', (content, expected) => {
  expect(refusal(content)).toContain(expected);
});

test('a placeholder for an ssh key is dropped with a warning', () => {
  const [{ body, warnings }] = read(
    withField(`sshAuthorizedKeys: [${KEY}, ssh-ed25519 AAAAREPLACE-ME you@here]`),
  );
  expect(body.spec.contracts[0].sshAuthorizedKeys).toEqual([KEY]);
  expect(warnings).toMatchObject([{ field: 'spec.contracts[0].sshAuthorizedKeys[1]' }]);
});

test.each([
  [KEY, 'accepted'],
  [`from="10.0.0.1" ${KEY}\n`, 'accepted'],
  [KEY.replace('AQEB me', ' me'), 'damaged'],
  [KEY.replace('ed25519', 'rsa'), 'damaged'],
  ['~/.ssh/id_ed25519.pub', 'not an ssh public key'],
  [`${KEY}\n${KEY}`, 'several lines'],
  ['-----BEGIN OPENSSH PRIVATE KEY-----\nabc', 'a private key'],
])('judges ssh key %#', (key, expected) => {
  expect(refusal(withField(`sshAuthorizedKeys: [${JSON.stringify(key)}]`))).toContain(expected);
});

const cluster = (name, spec) => JSON.stringify({ ...shop, kind: 'Cluster', metadata: { name }, spec });

test('a cluster that does not say whether it runs gets a warning', () => {
  expect(read(cluster('demo'))[0].warnings).toMatchObject([{ field: 'spec.running' }]);
  expect(read(cluster('demo', { running: false }))[0].warnings).toEqual([]);
});

test("a cluster's name must leave room for its nodes' names", () => {
  expect(refusal(cluster('a'.repeat(52)))).toBe('accepted');
  expect(refusal(cluster('a'.repeat(53)))).toMatch(
    /f.yaml:1: metadata.name: must have at most 52 characters/,
  );
});

test('a workspace in the file must agree with -n', () => {
  const text = SHOP.replace('name: shop', 'name: shop\n  namespace: other');
  expect(read(text)[0].key.namespace).toBe('other');
  expect(refusal(text, { pinned: true })).toContain('f.yaml:5: metadata.namespace: differs from -n default');
});

test('deleting needs only kinds and names to be right', () => {
  expect(refusal(withField('nonsense: 1'), { namesOnly: true })).toBe('accepted');
  expect(refusal(SHOP.replace('shop', 'Shop!'), { namesOnly: true })).toContain('metadata.name');
});

const chain = (levels, link) =>
  ['a0: &a0 x', ...Array.from({ length: levels }, (_, n) => `a${n + 1}: &a${n + 1} [${link(n)}]`)].join('\n');

test.each([
  ['a byte over 4 MiB', SHOP.padEnd(4 * 2 ** 20 + 1, '#'), 'over the limit of 4M'],
  ['exactly 4 MiB', SHOP.padEnd(4 * 2 ** 20, '#'), 'accepted'],
  ['an alias bomb', chain(30, (n) => `*a${n},`.repeat(9)), 'aliases expand'],
  ['depth made of aliases', chain(100, (n) => `*a${n}`), 'nests over'],
  ['nested brackets', '['.repeat(2 ** 21), 'nests over'],
  ['nested lists', '- '.repeat(2 ** 20), 'nests over'],
])('knows its limits: %s', (_title, content, expected) => {
  expect(refusal(content)).toContain(expected);
});
