// One call of a driver, for `driverOn`.
import { loadAgent } from '../../src/machines/agent.ts';

const { module, name, options, uid, method, argument } = JSON.parse(process.argv[2]);
const makeDriver = (await import(module))[name];
if (uid !== undefined) {
  // The checkout may be closed to other users.
  loadAgent();
  process.chdir('/');
  process.setgroups([]);
  process.setgid(uid);
  process.setuid(uid);
}
const driver = makeDriver(options);
const outcome = await driver[method](argument).then(
  (value) => ({ value }),
  ({ reason, message, next }) => ({ error: { reason, message, next } }),
);
await driver.close?.();
process.stdout.write(JSON.stringify(outcome), () => process.exit());
