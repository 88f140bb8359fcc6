import { checkOptions, createTypeError } from '../arguments.js'
import { createObjectStore } from './postgres/objects.js'
import { checkSchemaVersion, createMissingTables, getTableNames } from './postgres/schema.js'
import { createBorrowedSession, createPooledSession } from './postgres/connection.js'
import { DEFAULT_MAX_BYTES_IN_FLIGHT } from './shared/chunks.js'
import { memoizeAsync } from './shared/once.js'
import { DEFAULT_TIMEOUT, createTimeout } from './shared/timeout.js'

/** @typedef {import('./postgres/connection.js').Session} Session */
/** @typedef {import('./contract.js').FullStore} FullStore */

/**
 * `within(client)` returns the same store on one connection, so its writes commit or roll back with that connection's
 * transaction.
 * @typedef {FullStore & { within: (client: import('./postgres/connection.js').PostgresClient) => FullStore }} PostgresStore
 */

/** The connections that have created tables. Until a commit, no other connection sees those. */
const tableCreators = new WeakSet()

/**
 * Stores each object as an index row and chunk rows, in tables that it creates on first use.
 * @param {import('./postgres/connection.js').PostgresPool} pool A `pg` Pool.
 * @param {object} [options]
 * @param {string} [options.table] `name` or `schema.name`. Default `chunkcrypt`. The other tables' names start with it.
 * @param {number | string} [options.timeout] The idle timeout: milliseconds, or text. Default `'30s'`.
 * @param {number} [options.maxBytesInFlight] For all uploads and downloads together. Default 32 MiB.
 * @returns {PostgresStore}
 */
export function postgresStore(pool, options = {}) {
  const {
    table = 'chunkcrypt',
    timeout = DEFAULT_TIMEOUT,
    maxBytesInFlight = DEFAULT_MAX_BYTES_IN_FLIGHT,
  } = checkOptions(options, ['table', 'timeout', 'maxBytesInFlight'])
  if (typeof pool?.connect !== 'function' || !('totalCount' in pool)) throw createTypeError('pool', 'a pg Pool', pool)
  const tables = getTableNames(table)
  const withTimeout = createTimeout('PostgreSQL', timeout)
  const poolSession = createPooledSession(pool, withTimeout)
  let isSchemaCommitted = false

  /**
   * Wraps `session` to create the tables before its first statement. A caller's transaction does that on its own
   * connection, because the pool may have no other. The transaction may be rolled back, and the tables with it, so only
   * a check through the pool is cached for other sessions, and every session on a connection that created
   * them checks before each statement.
   * @param {Session} session
   * @param {object} connection The client or pool of `session`.
   * @returns {Session}
   */
  function addSchemaCheck(session, connection) {
    const checkSchema = memoizeAsync(async () => {
      if (await createMissingTables(session, tables)) tableCreators.add(connection)
      await checkSchemaVersion(session, tables)
    })
    return async (statement) => {
      if (!isSchemaCommitted) {
        if (tableCreators.has(connection)) await createMissingTables(session, tables)
        await checkSchema()
        if (session === poolSession) isSchemaCommitted = true
      }
      return session(statement)
    }
  }

  return {
    ...createObjectStore(addSchemaCheck(poolSession, pool), tables, { maxBytesInFlight, inTransaction: false }),
    within(client) {
      if (typeof client?.query !== 'function' || 'totalCount' in client) {
        throw createTypeError('client', 'one pg connection, such as await pool.connect()', client)
      }
      // This store gets a memory budget of its own, because the uploads that hold the pool's budget may be waiting for
      // this very connection.
      return createObjectStore(addSchemaCheck(createBorrowedSession(client, withTimeout), client), tables, {
        maxBytesInFlight,
        inTransaction: true,
      })
    },
  }
}
