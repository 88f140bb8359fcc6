/** For each fault, the methods that replace those of `store`. The declared capabilities stay, as in a careless wrapper. */
const FAULTS = {
  /** Acknowledges each write, and stores nothing. */
  lostWrites: (store) => ({
    write: Object.assign(async (id, source) => {
      await Array.fromAsync(source)
      return { version: 'unstored' }
    }, store.write),
    replaceHeader: store.replaceHeader && (async () => ({ version: 'unstored' })),
  }),
  /** Acknowledges the removal of an existing object, and keeps it. */
  lostRemovals: (store) => ({
    remove: Object.assign(
      (id, options) =>
        store.read(id, { length: 0 }).then(
          () => {},
          () => store.remove(id, options),
        ),
      store.remove,
    ),
  }),
  /** Lists every id, regardless of `prefix`. */
  ignoredPrefix: (store) => ({ list: (options) => store.list({ ...options, prefix: '' }) }),
}

export const FAULT_NAMES = Object.keys(FAULTS)

export const createFaultyStore = (store, fault) => ({ ...store, ...FAULTS[fault](store) })
