// In place of src/store/object-table.ts: the rows are in a Disk of the world, and not in SQLite.
const placeOf = ({ namespace, name }) => `${namespace}/${name}`;

export const serialize = JSON.stringify;

export class ObjectTable {
  version = 1;
  db = { write: async (work) => work() };
  #disk;
  #byUid = new Map();

  constructor(disk) {
    this.#disk = disk;
  }

  get(kind, key) {
    return this.#rows(kind).get(placeOf(key));
  }

  list(kind, { namespace, mentions }) {
    return [...this.#rows(kind)]
      .filter(([, object]) => mentions?.some((text) => serialize(object).includes(text)) ?? true)
      .toSorted(([a], [b]) => (a < b ? -1 : 1))
      .flatMap(([, object]) =>
        namespace === undefined || object.metadata.namespace === namespace ? object : [],
      );
  }

  dependentsOf({ metadata: { uid } }) {
    return [...this.#byUid.values()].filter(({ metadata }) =>
      metadata.ownerReferences?.some((owner) => owner.uid === uid),
    );
  }

  isOrphan({ metadata: { ownerReferences = [], namespace } }) {
    const exists = ({ uid }) => this.#byUid.get(uid)?.metadata.namespace === namespace;
    return ownerReferences.length > 0 && !ownerReferences.some(exists);
  }

  save(before, next) {
    const change = this.#stamp(before, next);
    this.#rows(next.kind).set(placeOf(next.metadata), change.object);
    this.#byUid.set(next.metadata.uid, change.object);
    return this.#tell(change);
  }

  remove(before, last) {
    this.#rows(last.kind).delete(placeOf(last.metadata));
    this.#byUid.delete(last.metadata.uid);
    return this.#tell({ ...this.#stamp(before, last), removed: true });
  }

  #stamp(before, next) {
    const version = ++this.version;
    const object = { ...next, metadata: { ...next.metadata, resourceVersion: String(version) } };
    return { version, before, object };
  }

  #tell(change) {
    for (const listener of this.#disk.listeners) listener(change);
    return change;
  }

  #rows(kind) {
    const { rows } = this.#disk;
    if (!rows.has(kind)) rows.set(kind, new Map());
    return rows.get(kind);
  }
}
