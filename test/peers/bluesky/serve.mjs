// Runs Bluesky's PDS and PLC on loopback, behind a TLS front at one address of a test's own network.
// Usage: node serve.mjs FOLDER ADDRESS. The folder holds cert.pem and key.pem, and gets pds.sock for the test itself.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { envToCfg, envToSecrets, PDS } from '@atproto/pds';
import plc from '@did-plc/server';

const [dir, address] = process.argv.slice(2);
const secret = () => randomBytes(32).toString('hex');
const tls = { cert: readFileSync(join(dir, 'cert.pem')), key: readFileSync(join(dir, 'key.pem')) };

/** Their own `start` would bind every address. */
async function serve(app, publicPort) {
  const server = app.listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  const front = createServer(tls, (outer) => {
    const inner = connect(port, '127.0.0.1');
    outer
      .on('error', () => inner.destroy())
      .pipe(inner.on('error', () => outer.destroy()))
      .pipe(outer);
  });
  await once(front.listen(publicPort, address), 'listening');
  return port;
}

const plcPort = await serve(plc.PlcServer.create({ db: plc.Database.mock() }).app, 2582);
const env = {
  hostname: address,
  dataDirectory: dir,
  blobstoreDiskLocation: join(dir, 'blobs'),
  didPlcUrl: `http://127.0.0.1:${plcPort}`,
  serviceHandleDomains: ['.test'],
  inviteRequired: false,
  rateLimitsEnabled: true,
  disableSsrfProtection: true,
  jwtSecret: secret(),
  adminPassword: secret(),
  plcRotationKeyK256PrivateKeyHex: secret(),
};
const pds = await PDS.create(envToCfg(env), envToSecrets(env));
await pds.ctx.sequencer.start();
await serve(pds.app, 443);
await once(pds.app.listen(join(dir, 'pds.sock')), 'listening');
console.log('ready');
