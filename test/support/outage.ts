import { Outage, TenderError } from '../../src/host/errors.ts';

/** Makes a vault's `health` tell of an outage, on a fake clock. Returns a function that ends it. */
export function beginOutage(health, clock) {
  let end;
  const cause = new TenderError('VaultSealed', 'the vault is sealed');
  health.outage = new Outage(cause, new Promise((resolve) => (end = resolve)));
  Object.defineProperty(health, 'steadySince', { get: () => clock.now(), configurable: true });
  return () => {
    health.outage = undefined;
    Object.defineProperty(health, 'steadySince', { value: clock.now() });
    end();
  };
}
