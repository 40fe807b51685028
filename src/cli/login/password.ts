import { createInterface } from 'node:readline/promises';
import { Writable } from 'node:stream';
import type { Identity } from '../../atproto/identify.ts';
import { type Credential, passwordCredential } from '../../atproto/session/credential.ts';
import { renewByPassword } from '../../atproto/session/password.ts';
import { hasReason, TenderError } from '../../host/errors.ts';
import type { Http } from '../../net/http.ts';
import { badInput } from '../failure.ts';
import { readText } from '../input.ts';
import { note } from '../output.ts';
import { during } from '../progress.ts';

const APP_PASSWORD = /^[a-z0-9]{4}(-[a-z0-9]{4}){3}$/;
const MAX_BYTES = 1024;
const TO_MAKE_ONE = 'In the Bluesky app they are made under Settings, Privacy and security, App passwords.';

export async function signInByPassword(http: Http, { did, handle, pdsUrl }: Identity): Promise<Credential> {
  const password = process.stdin.isTTY
    ? await askHidden(`App password for ${handle ?? did} at ${new URL(pdsUrl).host}: `)
    : readText('-', MAX_BYTES).replace(/\r?\n$/, '');
  if (!password) throw badInput('no app password was given', `Type one, or pipe it in. ${TO_MAKE_ONE}`);
  const credential = await during('signing in', () =>
    renewByPassword(http, pdsUrl, did, passwordCredential(password)),
  ).catch((error: unknown) => {
    if (!hasReason(error, 'CredentialRefused')) throw error;
    const next = `Check the app password. ${TO_MAKE_ONE}`;
    throw new TenderError(error.reason, `${new URL(pdsUrl).host} refused the sign-in: ${error.message}`, {
      next,
    });
  });
  if (!APP_PASSWORD.test(password))
    note(
      "That looks like the account's own password. An app password is safer to keep here, as it cannot take over the account.",
    );
  return credential;
}

async function askHidden(question: string): Promise<string> {
  const output = new Writable({ write: (_chunk, _encoding, done) => done() });
  const lines = createInterface({ input: process.stdin, output, terminal: true });
  process.stderr.write(question);
  const answer = await new Promise<string>((resolve) =>
    lines.once('line', resolve).once('close', () => resolve('')),
  );
  lines.close();
  process.stderr.write('\n');
  return answer;
}
