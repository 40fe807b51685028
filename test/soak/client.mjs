// A program that rents through the built library, for as many jobs at a time as it is sent. The soak kills it too.
import { createInterface } from 'node:readline';
import { getMachine, rent } from '../../dist/index.js';

async function work({ options, command, adopt }, say) {
  const machine = adopt ? await getMachine(options.name) : await rent(options);
  try {
    say({ stdout: (await machine.exec(command)).stdout });
  } finally {
    if (!options.hold) {
      await machine.release();
      say({ released: true });
    }
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const job = JSON.parse(line);
  const say = (news) => console.log(JSON.stringify({ name: job.options.name, ...news }));
  work(job, say).then(
    () => say({ done: true }),
    ({ name, reason, message, stack }) =>
      say({ done: true, ...(name === 'TenderError' ? { failure: reason, message } : { bug: stack }) }),
  );
}
