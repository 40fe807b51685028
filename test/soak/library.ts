import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

const CLIENT = fileURLToPath(new URL('client.mjs', import.meta.url));

/** Hands jobs to one process of client.mjs, and starts another when that has been killed. */
export function libraryOn(site, complain) {
  let client;

  function start() {
    const child = site.spawn([process.execPath, CLIENT]);
    const listeners = new Map();
    let stderr = '';
    child.stderr.on('data', (chunk) => (stderr += chunk));
    child.stdin.on('error', () => {});
    createInterface({ input: child.stdout }).on('line', (line) => {
      const news = JSON.parse(line);
      listeners.get(news.name)(news);
    });
    child.on('close', (code) => {
      if (client?.child === child) client = undefined;
      if (code === 1) complain(`the library crashed its program: ${stderr}`);
      for (const listener of listeners.values()) listener({ done: true, failure: 'ClientKilled' });
    });
    return { child, listeners };
  }

  return {
    /** Resolves to all that the client said of the job. `onNews` hears each part at once. */
    run(job, onNews) {
      const { child, listeners } = (client ??= start());
      const outcome = {};
      return new Promise((resolve) => {
        listeners.set(job.options.name, (news) => {
          onNews(news);
          Object.assign(outcome, news);
          if (!news.done) return;
          listeners.delete(job.options.name);
          resolve(outcome);
        });
        child.stdin.write(`${JSON.stringify(job)}\n`);
      });
    },
    stop() {
      client?.child.stdin.end();
      client = undefined;
    },
  };
}
