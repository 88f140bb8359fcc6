// A write inside `within` has resolved before any other connection can list its object. A rotation or an erasure must
// therefore wait for its transaction, or the commit would publish an object under a key that has been dropped.

import { setTimeout as sleep } from 'node:timers/promises'
import { ChunkcryptError } from '../../errors.js'
import { runQuery } from './connection.js'

const TIMEOUT_MS = 10_000
const POLL_INTERVAL_MS = 100

// Every role can read pg_locks. A transaction holds this lock from its first change of the table until it ends.
const SELECT_WRITERS = `select virtualtransaction as id, pid::text from pg_locks
  where database = (select oid from pg_database where datname = current_database())
  and relation = $1::regclass and mode = 'RowExclusiveLock' and granted`

/**
 * Waits until the transactions that have already changed `table` have ended, and ignores later ones. Rejects with
 * LOCKED after `TIMEOUT_MS`.
 * @param {import('./connection.js').Session} session
 * @param {string} table Quoted for SQL.
 * @param {AbortSignal} [signal]
 * @returns {Promise<void>}
 */
export async function waitForTransactions(session, table, signal) {
  const listWriters = async () => (await runQuery(session, SELECT_WRITERS, [table])).rows
  let writers = await listWriters()
  for (let waitedMs = 0; writers.length > 0; waitedMs += POLL_INTERVAL_MS) {
    if (waitedMs >= TIMEOUT_MS) {
      throw new ChunkcryptError(
        'LOCKED',
        `An open transaction (PostgreSQL process ${writers[0].pid}) has uncommitted changes in the table ${table}, ` +
          'which this call cannot list. Try again when it has ended.',
      )
    }
    await sleep(POLL_INTERVAL_MS, undefined, { signal })
    const openIds = new Set((await listWriters()).map(({ id }) => id))
    writers = writers.filter(({ id }) => openIds.has(id))
  }
}
