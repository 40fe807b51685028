import { parseJson } from './json.ts';

export interface Jwt {
  header: unknown;
  claims: unknown;
  /** The bytes that `signature` covers. */
  signed: Buffer;
  signature: Buffer;
}

export async function writeJwt(
  header: object,
  claims: object,
  sign: (data: Uint8Array) => Uint8Array | Promise<Uint8Array>,
): Promise<string> {
  const signed = [header, claims]
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.');
  return `${signed}.${Buffer.from(await sign(Buffer.from(signed))).toString('base64url')}`;
}

/** Takes apart the token in an Authorization header, and verifies nothing. Undefined if there is none. */
export function readBearerJwt(authorization: string | undefined): Jwt | undefined {
  const [, header, claims, signature] =
    /^Bearer ([\w-]+)\.([\w-]+)\.([\w-]+)$/i.exec(authorization ?? '') ?? [];
  if (!header || !claims || !signature) return undefined;
  return {
    header: parseJson(Buffer.from(header, 'base64url').toString()),
    claims: parseJson(Buffer.from(claims, 'base64url').toString()),
    signed: Buffer.from(`${header}.${claims}`),
    signature: Buffer.from(signature, 'base64url'),
  };
}
