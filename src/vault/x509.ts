// Loaded on demand: a daemon with no cluster should not pay for this library.
// oxlint-disable-next-line import/no-unassigned-import
import 'reflect-metadata';
import { createPrivateKey, createPublicKey, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';
import { HOUR } from '../host/clock.ts';
import type { Credential, Subject } from './certificates.ts';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const AUTHORITY_LIFE = 20 * 365 * 24 * HOUR;
/** A peer's clock may be behind ours. */
const SKEW = HOUR;

export async function selfSign(name: string, key: string, now: number): Promise<string> {
  const [privateKey, publicKey] = await Promise.all([signingKeyOf(key), publicKeyOf(key)]);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: [{ CN: [name] }],
    notBefore: new Date(now - SKEW),
    notAfter: new Date(now + AUTHORITY_LIFE),
    keys: { privateKey, publicKey },
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(publicKey),
    ],
  });
  return `${certificate.toString('pem')}\n`;
}

export async function sign(ca: Credential, subject: Subject, key: string, now: number): Promise<string> {
  const { name, group, hosts, uses, expires } = subject;
  const issuer = new x509.X509Certificate(ca.cert);
  const names = hosts?.map((value) => ({ type: isIP(value) ? ('ip' as const) : ('dns' as const), value }));
  const certificate = await x509.X509CertificateGenerator.create({
    subject: [...(group ? [{ O: [group] }] : []), { CN: [name] }] as x509.JsonName,
    issuer: issuer.subjectName,
    notBefore: new Date(now - SKEW),
    notAfter: expires ? new Date(expires) : issuer.notAfter,
    publicKey: await publicKeyOf(key),
    signingKey: await signingKeyOf(ca.key),
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension(uses.map((use) => x509.ExtendedKeyUsage[use])),
      await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
      ...(names ? [new x509.SubjectAlternativeNameExtension(names)] : []),
    ],
  });
  return `${certificate.toString('pem')}\n`;
}

/** Undefined if it is not a certificate request. */
export function namesInRequest(pem: string) {
  try {
    const { subjectName, extensions } = new x509.Pkcs10CertificateRequest(pem);
    const alternatives = extensions.filter((each) => each instanceof x509.SubjectAlternativeNameExtension);
    return {
      commonNames: subjectName.getField('CN'),
      organizations: subjectName.getField('O'),
      altNames: alternatives.flatMap(({ names }) => names.toJSON()),
    };
  } catch {
    return undefined;
  }
}

function signingKeyOf(key: string) {
  const der = createPrivateKey(key).export({ type: 'pkcs8', format: 'der' });
  return webcrypto.subtle.importKey('pkcs8', der, ALGORITHM, false, ['sign']);
}

function publicKeyOf(key: string) {
  const der = createPublicKey(key).export({ type: 'spki', format: 'der' });
  return webcrypto.subtle.importKey('spki', der, ALGORITHM, true, ['verify']);
}
