import { TenderError } from '../../host/errors.ts';
import * as z from '../../host/zod.ts';
import { parseJson } from '../json.ts';

const common = {
  version: z.literal(1),
  /** When the server last refused to renew it, and in what words. */
  lapse: z.object({ at: z.number(), message: z.string() }).optional(),
};

const PasswordCredential = z.object({
  ...common,
  method: z.literal('password'),
  password: z.string(),
  tokens: z.object({ access: z.string(), refresh: z.string() }).optional(),
});
export type PasswordCredential = z.infer<typeof PasswordCredential>;

const OAuthCredential = z.object({
  ...common,
  method: z.literal('oauth'),
  /** A token is renewed only for the client that it was given to. A loopback client's id is made of the first two. */
  client: z.object({
    redirectUri: z.string(),
    scope: z.string(),
    confidential: z.object({ id: z.string(), key: z.looseObject({ kid: z.string() }) }).optional(),
  }),
  issuer: z.string(),
  /** What was granted. */
  scope: z.string(),
  dpopKey: z.looseObject({ kty: z.string(), alg: z.string() }),
  tokens: z.object({ access: z.string(), refresh: z.string().optional() }),
});
export type OAuthCredential = z.infer<typeof OAuthCredential>;
export type OAuthClient = OAuthCredential['client'];

/** All that is needed to act as an account, as the vault holds it. */
export const Credential = z.discriminatedUnion('method', [PasswordCredential, OAuthCredential]);
export type Credential = z.infer<typeof Credential>;

export function passwordCredential(password: string): PasswordCredential {
  return { version: 1, method: 'password', password };
}

/** Undefined if it is damaged, or from a newer Tender. */
export function parseCredential(text: string): Credential | undefined {
  return Credential.safeParse(parseJson(text)).data;
}

/** The server will not renew a credential, as opposed to being out of reach. */
export function refused(message: string): TenderError {
  return new TenderError('CredentialRefused', message);
}
