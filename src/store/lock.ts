import Libsql from 'libsql';
import { codeOf, TenderError } from '../host/errors.ts';

/** Kept from the garbage collector, which would let the lock go. */
const held = new Set<Libsql.Database>();

/**
 * Takes a lock until this process ends, unless another has it. Node has no flock. SQLite's lock is the kernel's too,
 * so even `kill -9` frees it, and no child inherits it.
 */
export function tryLock(file: string): boolean {
  const db = new Libsql(file);
  try {
    db.exec('PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE');
    held.add(db);
    return true;
  } catch (error) {
    db.close();
    if (codeOf(error) === 'SQLITE_BUSY') return false;
    if (codeOf(error) !== 'SQLITE_NOTADB') throw error;
    throw new TenderError('BadHome', `${file} should be empty, and is not`, { next: 'Delete that file.' });
  }
}
