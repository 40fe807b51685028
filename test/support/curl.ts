import { start } from './tender.ts';

/** Real curl, which takes every name under `localhost` for loopback. The status is 0 if there was no answer. */
export async function curl(url, ...flags) {
  const { stdout } = await start(['curl', '-qs', '--noproxy', '*', '-w', '%{http_code}', ...flags, url]);
  return { status: Number(stdout.slice(-3)), body: stdout.slice(0, -3) };
}
