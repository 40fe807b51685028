import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { scratch } from '../../test/support/scratch.ts';
import { Database } from './database.ts';

const V1 = ['CREATE TABLE notes (text TEXT UNIQUE)'];
const V2 = [...V1, 'CREATE TABLE more (text TEXT)'];

function open(migrations = V1, file = join(scratch(), 'test.db')) {
  const db = new Database(file, migrations);
  onTestFinished(() => db.close());
  const add = (...texts) =>
    db.write(() => texts.forEach((text) => db.run('INSERT INTO notes VALUES (?)', text)));
  return { db, file, add, notes: () => db.all('SELECT text FROM notes').map(({ text }) => text) };
}

test('a failing job is undone, and those that share its commit are not', async () => {
  const { add, notes } = open();
  const jobs = Promise.allSettled([add('a'), add('b', 'a'), add('c')]);
  expect(notes()).toEqual([]);
  expect((await jobs).map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'fulfilled']);
  expect(notes()).toEqual(['a', 'c']);
});

test('closing commits what is queued and refuses more, and the file can then be migrated', async () => {
  const { db, file, add } = open();
  const queued = add('a');
  db.close();
  await queued;
  await expect(add('b')).rejects.toMatchObject({ reason: 'Unavailable' });
  expect(open(V2, file).notes()).toEqual(['a']);
});

test('its files are private', () => {
  const { file } = open();
  for (const suffix of ['', '-wal', '-shm']) expect(statSync(file + suffix).mode & 0o777).toBe(0o600);
});

test.each([
  ['of noise', 'CorruptDatabase', V2, (bytes) => bytes.fill('noise')],
  ['with a damaged page', 'CorruptDatabase', V2, (bytes) => bytes.fill(0xff, 4096, 8192)],
  ['cut in half', 'CorruptDatabase', V2, (bytes) => bytes.subarray(0, bytes.length / 2)],
  ['cut to one byte', 'CorruptDatabase', V2, (bytes) => bytes.subarray(0, 1)],
  ['of a newer format', 'NewerFormat', V1, (bytes) => bytes],
])('a file %s is refused and left as it was', (_, reason, migrations, spoil) => {
  const { db, file } = open(V2);
  db.get('PRAGMA wal_checkpoint(TRUNCATE)');
  const bytes = spoil(readFileSync(file));
  const copy = `${file}.copy`;
  writeFileSync(copy, bytes);
  expect(() => new Database(copy, migrations)).toThrow(expect.objectContaining({ reason }));
  expect(readFileSync(copy).equals(bytes)).toBe(true);
});

test('an emptied file is refused while its log holds data', () => {
  const file = join(scratch(), 'test.db');
  writeFileSync(file, '');
  writeFileSync(`${file}-wal`, 'changes');
  expect(() => new Database(file, V1)).toThrow('does not begin as a database does');
  expect(readFileSync(`${file}-wal`, 'utf8')).toBe('changes');
});
