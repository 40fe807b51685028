/** One DER value of under 256 bytes. */
function der(tag, ...parts) {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  return Buffer.from([tag, ...(body.length < 128 ? [] : [0x81]), body.length, ...body]);
}

const sequence = (...parts) => der(0x30, ...parts);
const oid = (hex) => der(0x06, Buffer.from(hex, 'hex'));
const attribute = (type, text) => der(0x31, sequence(oid(type), der(0x0c, Buffer.from(text))));

const [COMMON_NAME, ORGANIZATION, ED25519] = ['550403', '55040a', '2b6570'];

/**
 * What a kubelet sends to become `node`, as a CSR's `spec.request`. Its key and signature are zeros:
 * those are the API server's to check, and real ones would differ from run to run.
 */
export function certificateRequest(node) {
  const subject = sequence(
    attribute(ORGANIZATION, 'system:nodes'),
    attribute(COMMON_NAME, `system:node:${node}`),
  );
  const algorithm = sequence(oid(ED25519));
  const key = sequence(algorithm, der(0x03, Buffer.alloc(33)));
  const request = sequence(
    sequence(der(0x02, [0]), subject, key, der(0xa0)),
    algorithm,
    der(0x03, Buffer.alloc(65)),
  );
  const pem = `-----BEGIN CERTIFICATE REQUEST-----\n${request.toString('base64')}\n-----END CERTIFICATE REQUEST-----\n`;
  return Buffer.from(pem).toString('base64');
}
