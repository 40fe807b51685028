import { type KeyPairKeyObjectResult, sign } from 'node:crypto';

// Just enough DER for one request. A library would be parsed at the start of every guest.
const [INTEGER, BITS, OID, TEXT, SEQUENCE, SET, ATTRIBUTES] = [0x02, 0x03, 0x06, 0x0c, 0x30, 0x31, 0xa0];
const [ORGANIZATION, COMMON_NAME, ECDSA_WITH_SHA256] = ['55040a', '550403', '2a8648ce3d040302'];

/** A PKCS #10 request, in PEM, for the client certificate of the node `name`. The keys are elliptic. */
export function signingRequest(name: string, { publicKey, privateKey }: KeyPairKeyObjectResult): string {
  const zero = Buffer.of(0);
  const info = der(
    SEQUENCE,
    der(INTEGER, zero),
    der(SEQUENCE, namePart(ORGANIZATION, 'system:nodes'), namePart(COMMON_NAME, `system:node:${name}`)),
    publicKey.export({ type: 'spki', format: 'der' }),
    der(ATTRIBUTES),
  );
  const signature = der(BITS, zero, sign('sha256', info, privateKey));
  const request = der(SEQUENCE, info, der(SEQUENCE, oid(ECDSA_WITH_SHA256)), signature);
  const lines = request.toString('base64').replace(/.{1,64}/g, '$&\n');
  return `-----BEGIN CERTIFICATE REQUEST-----\n${lines}-----END CERTIFICATE REQUEST-----\n`;
}

function namePart(type: string, value: string): Buffer {
  return der(SET, der(SEQUENCE, oid(type), der(TEXT, Buffer.from(value))));
}

function oid(hex: string): Buffer {
  return der(OID, Buffer.from(hex, 'hex'));
}

function der(tag: number, ...parts: Buffer[]): Buffer {
  const body = Buffer.concat(parts);
  const size = body.length;
  const length = size < 0x80 ? [size] : size < 0x100 ? [0x81, size] : [0x82, size >> 8, size & 0xff];
  return Buffer.concat([Buffer.of(tag, ...length), body]);
}
