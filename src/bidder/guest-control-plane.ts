import { createPrivateKey, createPublicKey, generateKeyPairSync } from 'node:crypto';
import { createServer } from 'node:http';
import { getRequestListener, type HttpBindings } from '@hono/node-server';
import { type Context, Hono } from 'hono';
import { calculateJwkThumbprint } from 'jose/jwk/thumbprint';
import { SignJWT } from 'jose/jwt/sign';
import { jwtVerify } from 'jose/jwt/verify';
import type { Repos } from '../atproto/repos.ts';
import { xrpcApp } from '../atproto/xrpc-server.ts';
import { invalidRequest, XrpcError } from '../atproto/xrpc.ts';
import type { Instance } from '../components/service.ts';
import type { Runtime } from '../control/runtime.ts';
import { SECOND } from '../host/clock.ts';
import { hasReason, messageOf } from '../host/errors.ts';
import { ComputeVM } from '../kinds/compute-vm.ts';
import { isOwnedBy, ownerKey } from '../kinds/kind.ts';
import type { Machine } from '../kinds/machine.ts';
import type { GuestControlPlane } from '../kinds/parties.ts';
import type { Backend } from '../machines/backend.ts';
import type { CallHandler } from '../machines/machines.ts';
import { SECRETS_RELAY } from '../machines/plan.ts';
import {
  GUEST_EVENTS_ROUTE,
  guestAudience,
  guestSubject,
  IDENTITY_ROUTES,
  issuerUri,
  readGrant,
} from '../market/workload-identity.ts';
import { limitBody } from '../net/limit-body.ts';
import type { Secrets } from '../vault/vault.ts';
import { MAX_EVENT_BYTES, takeGuestEvent } from './guest-events.ts';
import { forbidden, type RelayOptions, relaySecretsCall } from './secrets-relay.ts';

const TOKEN_LIFE_SECONDS = 300;
const MAX_CALL_BYTES = 4096;

export interface GuestControlPlaneOptions extends RelayOptions {
  runtime: Runtime;
  object: GuestControlPlane;
  url: string;
  repos: Repos;
  secrets: Secrets;
  backends: Backend[];
}

/** Issues workload identity. The keys are public; a token goes only down a guest's own channel, which is its login. */
export async function startGuestControlPlane(options: GuestControlPlaneOptions): Promise<Instance> {
  const { runtime, object, repos, secrets, backends } = options;
  const { namespace, name } = object.metadata;
  const issuer = issuerUri(options.url);
  const key = createPrivateKey(
    await secrets.ensure({ path: `guestcontrolplanes/${name}/signing-key` }, newKey),
  );
  const jwk = createPublicKey(key).export({ format: 'jwk' });
  const header = { alg: 'ES256', kid: await calculateJwkThumbprint(jwk) };

  /** Throws 403 once the guest's rental is ending. */
  async function rentalOf(machine: Machine): Promise<ComputeVM> {
    const owner = ownerKey(machine);
    const vm = owner && (await runtime.store.get(ComputeVM, owner));
    if (vm && isOwnedBy(machine, vm) && isRented(vm)) return vm;
    throw forbidden('this guest is no longer rented');
  }

  /** Throws 403 if this guest may not have a token for that audience. */
  async function issue(
    vm: ComputeVM,
    audience = guestAudience(vm.metadata.name),
  ): Promise<{ token: string; tunnel?: string }> {
    const { owner: bidder, requester, contract } = vm.spec;
    const subject = guestSubject({ bidder: bidder.did, requester: requester.did, role: vm.spec.vm.role });
    const own = audience === guestAudience(vm.metadata.name);
    const grant =
      !own && contract ? await readGrant({ repos }, contract.accept, { subject, issuer }) : undefined;
    if (!own && !grant?.audiences.includes(audience))
      throw forbidden('the requester has not granted this guest that audience');
    const iat = Math.floor(runtime.clock.now() / SECOND);
    const claims = { iss: issuer, sub: subject, aud: audience, iat, exp: iat + TOKEN_LIFE_SECONDS };
    const token = await new SignJWT({
      ...claims,
      ...(own ? { computevm: vm.metadata.name } : { wid_sub: subject }),
    })
      .setProtectedHeader(header)
      .sign(key);
    return { token, tunnel: grant?.tunnel };
  }

  /** The rental whose own token this is. */
  async function bearerOf(authorization = ''): Promise<ComputeVM> {
    const token = /^Bearer (\S+)$/i.exec(authorization)?.[1];
    if (!token) throw new XrpcError(401, 'AuthenticationRequired', 'a bearer token is needed');
    const checks = { algorithms: [header.alg], issuer, currentDate: new Date(runtime.clock.now()) };
    const verified = await jwtVerify(token, createPublicKey(key), checks).catch(() => undefined);
    const guest = verified?.payload.computevm;
    if (typeof guest !== 'string') throw new XrpcError(401, 'InvalidToken', "the token is not a guest's own");
    const vm = await runtime.store.get(ComputeVM, { namespace, name: guest });
    if (vm && isRented(vm)) return vm;
    throw new XrpcError(404, 'UnknownGuest', 'this guest is no longer rented');
  }

  async function takeEvent(c: Context, vm: ComputeVM): Promise<Response> {
    await takeGuestEvent(runtime.store, vm, await c.req.text());
    return c.json({ ok: true, name: vm.metadata.name });
  }
  const eventLimit = limitBody(MAX_EVENT_BYTES, () =>
    invalidRequest('an event is at most 24 KiB').response(),
  );

  const callers = new WeakMap<object, Machine>();
  const callerOf = ({ incoming }: HttpBindings) => rentalOf(callers.get(incoming.socket) as Machine);
  const guests = new Hono<{ Bindings: HttpBindings }>()
    .get(IDENTITY_ROUTES.token, async (c) =>
      c.json({ data: { token: (await issue(await callerOf(c.env), c.req.query('audience'))).token } }),
    )
    .post(GUEST_EVENTS_ROUTE, eventLimit, async (c) => takeEvent(c, await callerOf(c.env)))
    .post(
      '*',
      limitBody(MAX_CALL_BYTES, () => forbidden('the body is too long').response()),
    )
    .on(['GET', 'POST'], SECRETS_RELAY, async (c) => {
      const { url = '', audience = '' } = c.req.query();
      const body = c.req.method === 'POST' ? await c.req.text() : undefined;
      const vm = await callerOf(c.env);
      return relaySecretsCall(options, vm, { url, body, ...(await issue(vm, audience)) });
    })
    .onError((error, c) => {
      if (hasReason(error, 'InvalidRequest', 'UnknownAccept') && error instanceof XrpcError)
        return error.response();
      if (hasReason(error, 'Forbidden')) return forbidden(error.message).response();
      runtime.log.warn({ error: messageOf(error) }, 'guest call failed');
      return c.json({ error: 'Unavailable', message: 'the requester cannot be reached for now' }, 503);
    });
  const server = createServer(getRequestListener(guests.fetch));

  const answer: CallHandler = (machine, connection) => {
    callers.set(connection, machine);
    server.emit('connection', connection);
  };
  for (const { machines } of backends) machines.callHandlers.set(namespace, answer);

  return {
    site: xrpcApp(runtime.log)
      .get(IDENTITY_ROUTES.keys, (c) => c.json({ keys: [{ ...jwk, ...header, use: 'sig' }] }))
      .post(GUEST_EVENTS_ROUTE, eventLimit, async (c) =>
        takeEvent(c, await bearerOf(c.req.header('authorization'))),
      ),
    stop: () => backends.forEach(({ machines }) => machines.callHandlers.delete(namespace)),
  };
}

function isRented({ spec, metadata }: ComputeVM): boolean {
  return !spec.release && !metadata.deletionTimestamp;
}

function newKey(): string {
  return generateKeyPairSync('ec', { namedCurve: 'P-256' })
    .privateKey.export({ format: 'pem', type: 'pkcs8' })
    .toString();
}
