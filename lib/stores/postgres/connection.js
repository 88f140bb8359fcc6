// Runs statements on a pooled or borrowed connection, and decodes their results.

import { createDriverError, ignoreError } from '../errors.js'

/**
 * What this store uses of a `pg` client.
 * @typedef {{ query(config: any): any }} PostgresClient
 */

/**
 * What this store uses of a `pg` pool.
 * @typedef {{ totalCount: number, connect(): Promise<any> }} PostgresPool
 */

/**
 * Runs one statement on a connection.
 * @typedef {<T>(statement: (client: PostgresClient) => Promise<T>) => Promise<T>} Session
 */

/** @typedef {import('../shared/timeout.js').WithTimeout} WithTimeout */

// Statements return text, which is not parsed, whatever type parsers or `binary` setting the application configured.
const AS_TEXT = { getTypeParser: () => String }

/**
 * @param {PostgresPool} pool
 * @param {WithTimeout} withTimeout
 * @returns {Session}
 */
export const createPooledSession = (pool, withTimeout) => async (statement) => {
  const connecting = pool.connect()
  const client = await withTimeout(connecting).catch((error) => {
    connecting.then((lateClient) => lateClient.release(), ignoreError)
    throw error
  })
  // A lost connection fails the statement, and also emits an `error` event that would crash the process if unhandled.
  client.on('error', ignoreError)
  try {
    const result = await withTimeout(statement(client))
    client.off('error', ignoreError)
    client.release()
    return result
  } catch (error) {
    // The connection may be stalled, so it is closed and not returned to the pool.
    client.release(true)
    throw createDriverError('PostgreSQL', error)
  }
}

/** @type {WeakMap<PostgresClient, Promise<unknown>>} */
const lastStatement = new WeakMap()

/**
 * Runs statements on the caller's own connection, one at a time.
 * @param {PostgresClient} client
 * @param {WithTimeout} withTimeout
 * @returns {Session}
 */
export const createBorrowedSession = (client, withTimeout) => (statement) => {
  const result = (lastStatement.get(client) ?? Promise.resolve()).then(() => withTimeout(statement(client)))
  lastStatement.set(client, result.then(ignoreError, ignoreError))
  return result
}

/**
 * @param {Session} session
 * @param {string} text
 * @param {unknown[]} [values]
 * @returns {Promise<{ rows: Record<string, string>[], rowCount: number }>}
 */
export const runQuery = (session, text, values) =>
  session(async (client) => client.query({ text, values, types: AS_TEXT }))

// The output of COPY starts with a signature, flags and the length of a header extension.
const FILE_HEADER_BYTES = 19
const END_OF_ROWS = -1

/**
 * `pg` returns bytea as hex, at twice the size, and corrupts it with `binary: true`. COPY in binary is safe and quick.
 * @param {any} client
 * @param {string} select
 * @returns {Promise<Map<number, Buffer>>}
 */
const selectWithCopy = (client, select) =>
  new Promise((resolve, reject) => {
    const rows = new Map()
    const text = `copy (${select}) to stdout (format binary)`
    const copy = new client.constructor.Query(text, (/** @type {unknown} */ error) =>
      error ? reject(error) : resolve(rows),
    )
    let isFirstMessage = true
    // The protocol sends one message a row: the count of fields (2), then each field's length (4) and bytes.
    copy.handleCopyData = (/** @type {{ chunk: Buffer }} */ { chunk }) => {
      const row = isFirstMessage ? chunk.subarray(FILE_HEADER_BYTES) : chunk
      isFirstMessage = false
      if (row.length < 14 || row.readInt16BE(0) === END_OF_ROWS) return
      // The bytes are copied, because the driver reuses its buffer.
      rows.set(row.readInt32BE(6), Buffer.from(row.subarray(14)))
    }
    client.query(copy)
  })

/**
 * Fetches chunks as hex text, for a client that cannot COPY, such as `pg-native`.
 * @param {PostgresClient} client
 * @param {string} select
 * @returns {Promise<Map<number, Buffer>>}
 */
async function selectAsHex(client, select) {
  const text = `select n, encode(data, 'hex') as data from (${select}) as chunks`
  /** @type {{ rows: { n: number, data: string }[] }} */
  const { rows } = await client.query({ text })
  return new Map(rows.map(({ n, data }) => [Number(n), Buffer.from(data, 'hex')]))
}

/**
 * @param {PostgresClient} client
 * @param {string} select Returns `n` (integer) and `data` (bytea). COPY takes no parameters.
 * @returns {Promise<Map<number, Buffer>>}
 */
export function selectChunks(client, select) {
  const { Query } = /** @type {any} */ (client).constructor
  return Query?.prototype.handleCopyData ? selectWithCopy(client, select) : selectAsHex(client, select)
}
