import type { IncomingMessage } from 'node:http';

/** Names and values in turn, as Node's `rawHeaders` has them, so that repeats and spelling are kept. */
type Raw = string[];

const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|http2-settings)$/;

/** What an app would take for the gateway's word. CGI and its heirs read `_` as `-`. */
const FORWARDED = /^(forwarded|x[-_]forwarded[-_].*|x[-_]real[-_]ip)$/;

/** These act on more than the origin that sends them, or on the gateway's port. */
const BEYOND_ORIGIN = /^(alt-svc|clear-site-data|origin-agent-cluster)$/;

/** The console's cookies. A browser keeps them to its host, but a script with one jar may not. */
const OWN_COOKIE = /^\s*(__Host-)?tender(-ui)?(-\d+)?(-approval)?\s*=/;

/** What the app at `origin` is sent. */
export function requestHeaders(request: IncomingMessage, origin: URL): Raw {
  const passed = endToEnd(request).flatMap(([name, value]) => {
    const lower = name.toLowerCase();
    if (FORWARDED.test(lower) || ['host', 'expect', 'content-length'].includes(lower)) return [];
    if (lower !== 'cookie') return [name, value];
    const others = value.split(';').filter((pair) => !OWN_COOKIE.test(pair));
    return others.length > 0 ? [name, others.join(';').trim()] : [];
  });
  const client = request.socket.remoteAddress?.replace(/^::ffff:/, '') ?? 'unknown';
  const proto = origin.protocol.slice(0, -1);
  const own = {
    Host: origin.host,
    ...framingOf(request),
    Forwarded: `for=${client.includes(':') ? `"[${client}]"` : client};host="${origin.host}";proto=${proto}`,
    'X-Forwarded-For': client,
    'X-Forwarded-Host': origin.host,
    'X-Forwarded-Proto': proto,
  };
  return [...Object.entries(own).flat(), ...passed];
}

/** What the visitor is sent. A cookie loses its Domain, and so stays with the one address. */
export function replyHeaders(reply: IncomingMessage): Raw {
  const passed = endToEnd(reply).flatMap(([name, value]) => {
    const lower = name.toLowerCase();
    if (BEYOND_ORIGIN.test(lower)) return [];
    return [name, lower === 'set-cookie' ? value.replace(/;\s*domain\s*=[^;]*/gi, '') : value];
  });
  // It turns off `document.domain`, by which two apps could become one origin.
  return [...passed, 'Origin-Agent-Cluster', '?1'];
}

export function headOf(firstLine: string, headers: Raw): Buffer {
  const fields = headers.map((text, index) => (index % 2 ? `${text}\r\n` : `${text}: `));
  return Buffer.from(`${firstLine}\r\n${fields.join('')}\r\n`, 'latin1');
}

export function pairsOf(raw: Raw): [string, string][] {
  return raw.flatMap((name, index) => (index % 2 ? [] : [[name, raw[index + 1] ?? '']]));
}

function endToEnd({ rawHeaders, headers }: IncomingMessage): [string, string][] {
  const named = headers.connection?.toLowerCase().split(/\s*,\s*/) ?? [];
  return pairsOf(rawHeaders).filter(
    ([name]) => !HOP_BY_HOP.test(name.toLowerCase()) && !named.includes(name.toLowerCase()),
  );
}

/** Stated afresh, or a body whose length was named in `Connection` would pass for a second request. */
function framingOf({ headers }: IncomingMessage): Record<string, string> {
  if (headers['transfer-encoding']) return { 'Transfer-Encoding': 'chunked' };
  return headers['content-length'] ? { 'Content-Length': headers['content-length'] } : {};
}
