// What peers and their servers send.
import assert from 'node:assert/strict';
import { CODEC_DCBOR, createSync, fromString, toCidLink, toString } from '@atcute/cid';
import { ensureValidAtUri } from '@atproto/syntax';
import fc from 'fast-check';
import { signCommit, verifyCommit, writeCar } from '../../src/atproto/commit.ts';
import type { Directory } from '../../src/atproto/directory.ts';
import { errorFrame, messageFrame, readFrame } from '../../src/atproto/firehose/frames.ts';
import { parseJson } from '../../src/atproto/json.ts';
import { readBearerJwt, writeJwt } from '../../src/atproto/jwt.ts';
import { didKeyOfLegacy, importKey, isSupportedKey } from '../../src/atproto/keys.ts';
import { didOf, Operation, signOperation } from '../../src/atproto/plc/operation.ts';
import { admit } from '../../src/atproto/plc/rules.ts';
import { allowanceOf } from '../../src/atproto/rate-limit.ts';
import { atUri, parseAtUri, recordCid } from '../../src/atproto/records.ts';
import { verifyServiceToken } from '../../src/atproto/service-auth.ts';
import { parseCredential, passwordCredential } from '../../src/atproto/session/credential.ts';
import { DIALECTS, type Item } from '../../src/atproto/streams/dialects.ts';
import { jsonOf } from '../../src/atproto/xrpc.ts';
import { type Clock, HOUR } from '../../src/host/clock.ts';
import { TenderError } from '../../src/host/errors.ts';
import { attachedPolicies } from '../../src/market/attached-policies.ts';
import { attest, signersOf } from '../../src/market/attestation.ts';
import { NSID } from '../../src/market/nsid.ts';
import type { Party } from '../../src/market/party.ts';
import { matchesCid } from '../../src/market/record-hash.ts';
import { checkShape, refsIn, type Rfp } from '../../src/market/shapes.ts';
import type { HttpReply } from '../../src/net/http.ts';
import { must, orNothing, orRefused, refusedWith, target } from './harness.ts';
import { damagedBytes, damagedJson, damagedText, damagedValue, json, jsonObject } from './inputs.ts';

const DID = `did:plc:${'a'.repeat(24)}`;
const CID = recordCid({});
const TIME = '2026-01-02T03:04:05.000Z';
const NOW = Date.parse(TIME);
const key = await importKey(`prime256v1:${'1'.repeat(64)}`);
const directory = { signingKey: async () => key.did } as unknown as Directory;

const COMMIT = {
  seq: 7,
  repo: DID,
  time: TIME,
  ops: [{ path: `${NSID.rfp}/a`, cid: toCidLink(fromString(CID)) }],
};
const FRAMES = [messageFrame('#commit', COMMIT), errorFrame('FutureCursor', 'no')];
const CHANGE = { did: DID, collection: NSID.rfp, rkey: 'a', cid: CID };
const V2_COMMIT = 'network.bsky.jetstream.subscribeEvents#commit';

function expectUsable(item: Item | undefined): void {
  if (!item) return;
  for (const { uri } of item.hints) assert.equal(parseAtUri(uri).collection, NSID.rfp);
  must(Number.isFinite((item.position ?? 0) + (item.time ?? 0)));
  assert.match(item.notice ?? 'none', /^\w+$/);
}

const CLAIMS = { iss: DID, aud: DID, lxm: 'a.b.c', iat: NOW / 1000, exp: NOW / 1000 + 60 };
const HEADER = { typ: 'JWT', alg: key.alg };
const TOKEN = `Bearer ${await writeJwt(HEADER, CLAIMS, key.sign)}`;
const tokenOf = (parts: unknown) =>
  `Bearer ${[parts]
    .flat()
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.')}.${TOKEN.split('.')[2]}`;

const GENESIS = await signOperation(
  {
    type: 'plc_operation' as const,
    rotationKeys: [key.did],
    verificationMethods: { atproto: key.did },
    alsoKnownAs: ['at://a.example'],
    services: { atproto_pds: { type: 'AtprotoPersonalDataServer', endpoint: 'https://a.example' } },
    prev: null,
  },
  key,
);

const HEAD = await signCommit({ did: DID, rev: '3kaaaaaaaaaa2', data: CID }, key);
const CAR = await writeCar(HEAD, []);

const ref = (collection: string) => ({ uri: atUri(DID, collection, 'a'), cid: CID });
const BID = {
  $type: NSID.bid,
  rfp: ref(NSID.rfp),
  payload: ref(NSID.freeTerms),
  config: ref(NSID.wifConfig),
};
const SIGNED = await attest(BID, DID, key);
const objects = (sample: object) => damagedValue([sample]).map((value) => ({ ...(value as object) }));

const WORKFLOW = { jobs: { evaluate: { steps: [{ uses: 'tangy/policy-only-me@v1' }] } } };

const header = fc.option(
  damagedText(['30', '3000;w=300', '1767323105', 'Fri, 02 Jan 2026 03:05:05 GMT'], 16_000),
  {
    nil: undefined,
  },
);
const limitHeaders = fc.record({
  date: header,
  'retry-after': header,
  'ratelimit-limit': header,
  'ratelimit-remaining': header,
  'ratelimit-reset': header,
});

export const atproto = [
  target('JSON from peers', damagedJson([{ a: [1, { b: [null, 'c'] }] }]), (text) => {
    const value = parseJson(text);
    if (value !== undefined) assert.deepEqual(structuredClone(value), JSON.parse(text));
    else must(orNothing(() => JSON.parse(text)) === undefined || text.split(/[[{]/).length > 64);
  }),

  target(
    'AT URIs',
    damagedText([atUri(DID, NSID.rfp, '3k:a~b'), 'at://did:web:a.example/a.b.c/self']),
    (uri) => {
      const parts = orRefused(['InvalidRecord'], () => parseAtUri(uri));
      if (!parts) return;
      assert.equal(atUri(parts.did, parts.collection, parts.rkey), uri);
      ensureValidAtUri(uri);
    },
  ),

  target('firehose frames', fc.tuple(fc.nat(), fc.string(), damagedBytes(FRAMES)), ([seq, text, damaged]) => {
    assert.deepEqual(readFrame(messageFrame('#sync', { seq, text })), { type: '#sync', body: { seq, text } });
    expectUsable(orNothing(() => DIALECTS.firehose.read(damaged, [NSID.rfp])));
  }),

  target('Jetstream', damagedJson([{ did: DID, time_us: NOW * 1000, commit: CHANGE }]), (text) =>
    expectUsable(orNothing(() => DIALECTS.jetstream.read(Buffer.from(text), [NSID.rfp]))),
  ),

  target(
    'Jetstream 2',
    damagedJson([{ payload: { ...CHANGE, $type: V2_COMMIT, time: TIME } }, { error: 'OutdatedCursor' }]),
    (text) => expectUsable(orNothing(() => DIALECTS['jetstream-v2'].read(Buffer.from(text), [NSID.rfp]))),
  ),

  target('JWTs', fc.tuple(jsonObject, jsonObject), async ([head, claims]) => {
    const jwt = readBearerJwt(`Bearer ${await writeJwt(head, claims, (signed) => signed)}`);
    assert.deepEqual([jwt?.header, jwt?.claims, jwt?.signature], [head, claims, jwt?.signed]);
  }),

  target(
    'service tokens',
    fc.oneof(damagedText([TOKEN]), damagedValue([[HEADER, CLAIMS]]).map(tokenOf)),
    async (token) => {
      const parts = { directory, clock: { now: () => NOW } as Clock };
      const caller = await verifyServiceToken(parts, token, { audiences: [DID], lxm: 'a.b.c' }).catch(
        refusedWith(['Unauthorized']),
      );
      if (caller || token === TOKEN)
        assert.deepEqual([caller, readBearerJwt(token)], [DID, readBearerJwt(TOKEN)]);
    },
  ),

  target(
    'PLC operations',
    damagedValue([GENESIS]),
    async (value) => {
      const operation = Operation.safeParse(value).data;
      if (!operation) return;
      const admitted = await admit(orNothing(() => didOf(operation)) ?? DID, operation, [], NOW).catch(
        refusedWith(['InvalidRequest']),
      );
      if (admitted) assert.deepEqual(operation, GENESIS);
    },
    2,
  ),

  target(
    'commits in CAR files',
    // The reader checks each block's hash, so damage inside a commit needs a CID of its own.
    fc.tuple(damagedBytes([CAR]), fc.option(damagedBytes([Buffer.from(HEAD.bytes)]), { freq: 2 })),
    async ([whole, bytes]) => {
      const car = bytes
        ? await writeCar({ cid: toString(createSync(CODEC_DCBOR, bytes)), bytes }, [])
        : whole;
      const head = await verifyCommit(directory, DID, car).catch(refusedWith(['InvalidCommit']));
      if (head || car.equals(CAR)) assert.equal(head?.cid, HEAD.cid);
    },
    2,
  ),

  target('public keys', damagedText([key.did]), async (text) => {
    const isSupported = await isSupportedKey(text);
    if (isSupported) assert.match(text, /^did:key:z[1-9A-HJ-NP-Za-km-z]{48}$/);
    assert.equal(
      didKeyOfLegacy('EcdsaSecp256r1VerificationKey2019', text.slice('did:key:'.length)),
      undefined,
    );
  }),

  target('market records', objects(BID), (value) => {
    const record = orRefused(['InvalidRecord'], () => checkShape(NSID.bid, { ...ref(NSID.bid), value }));
    for (const { ref } of record ? refsIn(record) : []) parseAtUri(ref.uri);
  }),

  target(
    'attestations',
    objects(SIGNED),
    async (record) => {
      const signers = await signersOf(record, DID).catch(refusedWith(['InvalidRecord']));
      if (signers?.length) assert.deepEqual({ ...record, signatures: [] }, { ...BID, signatures: [] });
    },
    2,
  ),

  target('record hashes', objects(SIGNED), (value) => {
    const matches = matchesCid({ uri: ref(NSID.bid).uri, cid: recordCid(SIGNED), value });
    assert.equal(matches, JSON.stringify(value) === JSON.stringify(SIGNED));
  }),

  target(
    'attached policies',
    damagedJson([WORKFLOW], 16_000),
    async (workflow) => {
      const repos = { get: async () => ({ cid: CID, value: { $type: NSID.policy, workflow } }) };
      const rfp = { value: { policies: [ref(NSID.policy)] } } as Rfp;
      const [policy] = await attachedPolicies({ repos } as unknown as Party, rfp);
      if (workflow === JSON.stringify(WORKFLOW)) assert.equal(policy?.name, 'only-me');
      assert.match(policy?.name ?? '', /^(custom workflow|[a-z0-9-]{1,64})$/);
    },
    2,
  ),

  target(
    'rate-limit headers',
    fc.tuple(fc.constantFrom(200, 429, 503), limitHeaders),
    ([status, headers]) => {
      const allowance = allowanceOf({ status, headers } as unknown as HttpReply, NOW);
      if (!allowance) return assert.notEqual(status, 429);
      must(allowance.resetAt > NOW && allowance.resetAt <= NOW + 24 * HOUR);
      must(allowance.limit >= 0 && allowance.remaining >= 0);
    },
  ),

  target(
    'XRPC replies',
    fc.tuple(fc.constantFrom(200, 400, 502), damagedJson([{ error: 'NotFound', message: 'no such record' }])),
    ([status, text]) => {
      try {
        jsonOf({ status, body: Buffer.from(text) } as HttpReply);
      } catch (error) {
        if (!(error instanceof TenderError)) throw error;
        return assert.doesNotMatch(error.reason + error.message, /\p{Cc}/u);
      }
      assert.equal(status, 200);
    },
  ),

  target(
    'credentials',
    fc.oneof(
      damagedJson([passwordCredential('p')]),
      json.map((value) => JSON.stringify(value)),
    ),
    (text) => {
      const credential = parseCredential(text);
      if (credential) assert.deepEqual(parseCredential(JSON.stringify(credential)), credential);
    },
  ),
];
