import { TenderError } from '../host/errors.ts';
import type { Migrations } from '../host/formats.ts';
import { Lru } from '../host/lru.ts';
import type { Key, Resource } from '../kinds/kind.ts';
import type { Change } from './change-feed.ts';
import { Database } from './database.ts';
import { fieldTerms } from './selector.ts';
import type { Selector } from './store.ts';

/** As `archivedUntil` in selector.ts. It is part of a migration, and so cannot change. */
const ARCHIVED_UNTIL = `iif(json ->> '$.status.observedGeneration' = json ->> '$.metadata.generation',
  coalesce(json ->> '$.status.archivedUntil', ''), '')`;

const MIGRATIONS: Migrations<'store.db'> = [
  `CREATE TABLE objects (
     kind TEXT NOT NULL, namespace TEXT NOT NULL, name TEXT NOT NULL, uid TEXT NOT NULL UNIQUE, json TEXT NOT NULL,
     PRIMARY KEY (kind, namespace, name));
   CREATE TABLE owners (owner TEXT NOT NULL, uid TEXT NOT NULL, PRIMARY KEY (uid, owner)) WITHOUT ROWID;
   CREATE INDEX dependents ON owners (owner);
   CREATE TABLE version (latest INTEGER NOT NULL);
   INSERT INTO version VALUES (1)`,
  `CREATE INDEX due ON objects (kind, ${ARCHIVED_UNTIL})`,
];

/** The same as etcd's, so that what fits here fits in Kubernetes. */
const MAX_OBJECT_BYTES = 1.5 * 2 ** 20;

interface Row {
  json: string;
}

const placeOf = ({ kind, metadata }: Resource) => `${kind}/${metadata.namespace}/${metadata.name}`;
const parse = ({ json }: Row) => JSON.parse(json) as Resource;

/** How objects lie in SQLite. `save` and `remove` belong inside `db.write`. */
export class ObjectTable {
  readonly db: Database;
  /** Controllers read an object again straight after each write to it. */
  readonly #recent = new Lru<Resource>(256);
  #version: number | undefined;
  #versionIsStored = true;

  constructor(file: string) {
    this.db = new Database(file, MIGRATIONS);
    this.db.onRollback = () => {
      this.#recent.clear();
      this.#version = undefined;
      this.#versionIsStored = true;
    };
    this.db.flush = () => {
      if (!this.#versionIsStored) this.db.run('UPDATE version SET latest = ?', this.version);
      this.#versionIsStored = true;
    };
  }

  get version(): number {
    return (this.#version ??= this.db.get<{ latest: number }>('SELECT latest FROM version')?.latest ?? 0);
  }

  get(kind: string, { namespace, name }: Key): Resource | undefined {
    const recent = this.#recent.get(`${kind}/${namespace}/${name}`);
    if (recent) return recent;
    const sql = 'SELECT json FROM objects WHERE kind = ? AND namespace = ? AND name = ?';
    const row = this.db.get<Row>(sql, kind, namespace, name);
    return row && parse(row);
  }

  /** It may give more than the selector asks for. SQLite sifts first, since parsing an object costs far more. */
  list(kind: string, { namespace, fields = '', mentions, dueBy }: Selector): Resource[] {
    const sieves: [sql: string, ...values: string[]][] = [['kind = ?', kind]];
    if (namespace !== undefined) sieves.push(['namespace = ?', namespace]);
    if (mentions)
      sieves.push([
        'EXISTS (SELECT 1 FROM json_each(?) WHERE instr(objects.json, value))',
        JSON.stringify(mentions),
      ]);
    if (dueBy !== undefined) sieves.push([`${ARCHIVED_UNTIL} <= ?`, dueBy]);
    // Only so many, since each form of the statement is kept.
    for (const { field, value, wanted } of fieldTerms(fields).slice(0, 2))
      sieves.push([`coalesce(json ->> ?, '') ${wanted ? '=' : '!='} ?`, `$.${field}`, value]);
    const table = dueBy === undefined ? 'objects' : 'objects INDEXED BY due';
    const sql = `SELECT json FROM ${table} WHERE ${sieves.map(([each]) => each).join(' AND ')} ORDER BY namespace, name`;
    return this.db.all<Row>(sql, ...sieves.flatMap(([, ...values]) => values)).map(parse);
  }

  namespaces(): string[] {
    const sql = "SELECT DISTINCT namespace FROM objects WHERE namespace != ''";
    return this.db.all<{ namespace: string }>(sql).map(({ namespace }) => namespace);
  }

  dependentsOf({ metadata }: Resource): Resource[] {
    const sql = 'SELECT json FROM owners JOIN objects USING (uid) WHERE owner = ?';
    return this.db.all<Row>(sql, metadata.uid).map(parse);
  }

  /** Whether it names owners, and none of them exists in its namespace. */
  isOrphan({ metadata: { ownerReferences = [], namespace } }: Resource): boolean {
    const sql = 'SELECT 1 FROM objects WHERE uid = ? AND namespace = ?';
    return ownerReferences.length > 0 && !ownerReferences.some(({ uid }) => this.db.get(sql, uid, namespace));
  }

  save(before: Resource | undefined, next: Resource): Change {
    const change = this.#stamp(before, next);
    const { kind, metadata } = change.object;
    const { namespace, name, uid, ownerReferences = [] } = metadata;
    const json = serialize(change.object);
    if (before) this.db.run('UPDATE objects SET json = ? WHERE uid = ?', json, uid);
    else this.db.run('INSERT INTO objects VALUES (?, ?, ?, ?, ?)', kind, namespace, name, uid, json);
    if (ownerUids(before) !== ownerUids(next)) {
      this.db.run('DELETE FROM owners WHERE uid = ?', uid);
      for (const owner of ownerReferences)
        this.db.run('INSERT OR IGNORE INTO owners VALUES (?, ?)', owner.uid, uid);
    }
    this.#recent.set(placeOf(next), change.object);
    return this.#count(change);
  }

  remove(before: Resource, last: Resource): Change {
    this.db.run('DELETE FROM objects WHERE uid = ?', last.metadata.uid);
    this.db.run('DELETE FROM owners WHERE uid = ?', last.metadata.uid);
    this.#recent.delete(placeOf(last));
    return this.#count({ ...this.#stamp(before, last), removed: true });
  }

  /** Last of all, so that a change which is refused uses up no version. */
  #count(change: Change): Change {
    this.#version = change.version;
    this.#versionIsStored = false;
    return change;
  }

  #stamp(before: Resource | undefined, next: Resource): Change {
    const version = this.version + 1;
    return {
      version,
      before,
      object: { ...next, metadata: { ...next.metadata, resourceVersion: String(version) } },
    };
  }
}

function ownerUids(object: Resource | undefined): string {
  return object?.metadata.ownerReferences?.map(({ uid }) => uid).join() ?? '';
}

/** Throws if the object is too large to store. */
export function serialize(object: Resource): string {
  const json = JSON.stringify(object);
  if (Buffer.byteLength(json) <= MAX_OBJECT_BYTES) return json;
  throw new TenderError(
    'RequestEntityTooLarge',
    `${object.kind} "${object.metadata.name}" is over the limit of 1.5 MiB`,
  );
}
