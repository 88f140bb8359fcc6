export type Session = import('./postgres/connection.js').Session;
export type FullStore = import('./contract.js').FullStore;
export type PostgresStore = FullStore & {
    within: (client: import('./postgres/connection.js').PostgresClient) => FullStore;
};
/**
 * Stores each object as an index row and chunk rows, in tables that it creates on first use.
 * @param {import('./postgres/connection.js').PostgresPool} pool A `pg` Pool.
 * @param {object} [options]
 * @param {string} [options.table] `name` or `schema.name`. Default `chunkcrypt`. The other tables' names start with it.
 * @param {number | string} [options.timeout] The idle timeout: milliseconds, or text. Default `'30s'`.
 * @param {number} [options.maxBytesInFlight] For all uploads and downloads together. Default 32 MiB.
 * @returns {PostgresStore}
 */
export declare function postgresStore(pool: import('./postgres/connection.js').PostgresPool, options?: {
    table?: string;
    timeout?: number | string;
    maxBytesInFlight?: number;
}): PostgresStore;
