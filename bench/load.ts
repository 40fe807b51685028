import { type Agent, request } from 'node:https';

export interface Endpoint {
  url: string;
  agent: Agent;
  headers: Record<string, string>;
}

/** A GET, or with a body a POST. Resolves to the reply, and throws unless that is a success. */
export function call({ url, agent, headers }: Endpoint, path: string, body?: object): Promise<Buffer> {
  const options = {
    agent,
    method: body ? 'POST' : 'GET',
    headers: { ...headers, 'content-type': 'application/json' },
  };
  return new Promise((resolve, reject) => {
    request(url + path, options, (response) => {
      const chunks: Buffer[] = [];
      response.on('error', reject).on('data', (chunk: Buffer) => chunks.push(chunk));
      response.on('end', () => {
        const { statusCode = 0 } = response;
        if (statusCode < 300) resolve(Buffer.concat(chunks));
        else reject(new Error(`${path} answered ${statusCode}: ${String(Buffer.concat(chunks))}`));
      });
    })
      .on('error', reject)
      .end(body && JSON.stringify(body));
  });
}

/** How many times a second `work` ends, over `count` times, with `inFlight` under way at once. */
export async function rateOf(count: number, inFlight: number, work: () => Promise<unknown>): Promise<number> {
  let left = count;
  const began = performance.now();
  const worker = async () => {
    while (left-- > 0) await work();
  };
  await Promise.all(Array.from({ length: inFlight }, worker));
  return (count * 1000) / (performance.now() - began);
}
