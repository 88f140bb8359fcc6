// An object's row references a file: a sequence of chunk rows. An unreferenced file, which is being written or
// deleted, has a row in the pending table. Each change of state is one statement, so none needs a transaction.

import { ChunkcryptError, quote } from '../../errors.js'
import { declareAllCapabilities } from '../capabilities.js'
import { checkConditions, checkHeaderFits, checkRemove, checkWrite } from '../contract.js'
import {
  createChunksLostError,
  createObjectExistsError,
  createObjectChangedError,
  ignoreError,
  createUploadSweptError,
} from '../errors.js'
import { checkId } from '../id.js'
import { MemoryBudget } from '../shared/budget.js'
import {
  createMissingChunkError,
  createChunkReader,
  createChunkWriter,
  completeDraft,
  findVersion,
  createPagedLister,
} from '../shared/chunks.js'
import { sweepDeadUploads } from '../shared/sweep.js'
import { runQuery, selectChunks } from './connection.js'
import { waitForTransactions } from './transactions.js'

/** @import { StoreWriteOptions } from '../contract.js' */

/** @typedef {import('../shared/chunks.js').ChunkedObject & { file: string }} PostgresObject */

const CHUNK_SIZE = 256 * 1024
const CHUNKS_PER_DELETE = 256
const CHUNKS_PER_COPY = 128

/** @param {string} id */
const createRowSkippedError = (id) =>
  new ChunkcryptError(
    'STORE_FAILED',
    `PostgreSQL did not change the rows of ${quote(id)}. Check the tables' row security policies and triggers.`,
  )

/** @param {string} column */
const selectEpochMs = (column) => `floor(extract(epoch from ${column}) * 1000)::bigint::text as ${column}`

/**
 * Formats `uuid` as a SQL literal for a COPY statement, which cannot take parameters.
 * @param {string} uuid
 */
const toUuidLiteral = (uuid) => `'${uuid.replace(/[^\da-f-]/g, '')}'`

/**
 * Returns the SQL expression for the chunk row's `data`, with its part of a header written over its start.
 * @param {string} parameter The header's placeholder, such as "$3".
 * @param {number} chunkSize
 */
const overlayHeader = (parameter, chunkSize) =>
  `overlay(data placing substring(${parameter}::bytea from n * ${chunkSize} + 1 for ${chunkSize}) from 1)`

/**
 * @param {import('./connection.js').Session} session
 * @param {import('./schema.js').Tables} tables
 * @param {{ maxBytesInFlight: number, inTransaction: boolean }} options In a transaction, any failed statement rolls
 *   the write back. So there a failed clean-up must be reported, where otherwise it is left for a sweep.
 * @returns {import('../contract.js').FullStore}
 */
export function createObjectStore(session, { objects, chunks, pending }, { maxBytesInFlight, inTransaction }) {
  const budget = new MemoryBudget(maxBytesInFlight)
  /** @type {(text: string, ...values: unknown[]) => ReturnType<typeof runQuery>} */
  const runSql = (text, ...values) => runQuery(session, text, values)

  /**
   * @param {string} id
   * @returns {Promise<PostgresObject | undefined>}
   */
  async function findObject(id) {
    const columns = `file::text, version::text, size::text, chunk_size::text, ${selectEpochMs('modified')}`
    const [row] = (await runSql(`select ${columns} from ${objects} where id = $1`, id)).rows
    if (!row) return
    const { file, version } = row
    return { file, version, size: +row.size, chunkSize: +row.chunk_size, modified: new Date(+row.modified) }
  }

  /**
   * @param {PostgresObject} found
   * @param {number} start
   * @param {number} end
   */
  function fetchChunks({ file, version, chunkSize }, start, end) {
    const [firstIndex, lastIndex] = [Math.floor(start / chunkSize), Math.ceil(end / chunkSize) - 1]
    const from = `case n when ${firstIndex} then ${start - firstIndex * chunkSize} else 0 end`
    const to = `case n when ${lastIndex} then ${end - lastIndex * chunkSize} else ${chunkSize} end`
    const select = `select n, substring(data from ${from} + 1 for ${to} - ${from}) as data from ${chunks}
      where file = ${toUuidLiteral(file)} and n between ${firstIndex} and ${lastIndex}
      and exists (select from ${objects} where file = ${toUuidLiteral(file)} and version = ${toUuidLiteral(version)})`
    return session(async (client) => selectChunks(client, select))
  }

  /**
   * Deletes a file that can no longer be published, in batches. Its pending row is deleted last, so that a sweep
   * can find the file if this is interrupted.
   * @param {string} file
   */
  async function deleteFile(file) {
    const { last: lastIndex } = (await runSql(`select max(n)::text as last from ${chunks} where file = $1`, file))
      .rows[0]
    for (let highestIndex = Number(lastIndex ?? -1); highestIndex >= 0; highestIndex -= CHUNKS_PER_DELETE) {
      await runSql(`delete from ${chunks} where file = $1 and n > $2`, file, highestIndex - CHUNKS_PER_DELETE)
    }
    await runSql(`delete from ${pending} where file = $1`, file)
  }

  /**
   * Deletes a file unless it is published.
   * @param {string} file
   */
  async function discardFile(file) {
    await runSql(`update ${pending} set writing = false where file = $1`, file)
    if ((await runSql(`select 1 from ${objects} where file = $1`, file)).rowCount === 0) await deleteFile(file)
  }

  /**
   * In one statement: points the object's row at the draft if the condition holds, deletes the draft from the pending
   * table, and inserts the replaced file into it. The statement returns no row if a sweep has claimed the draft.
   * It counts the chunks, because a rollback to a savepoint, or a failover, can undo inserts that were acknowledged.
   * @param {{ id: string, file: string, size: number, chunkSize: number }} draft
   * @param {StoreWriteOptions} conditions
   * @returns {Promise<string>} The new version.
   */
  async function publish({ id, file, size, chunkSize }, { overwrite, version }) {
    const assignments = `replaced_file = existing.file, file = $2, version = gen_random_uuid(), size = $3,
      chunk_size = $4, modified = clock_timestamp()`
    const swap =
      version === undefined
        ? `insert into ${objects} as existing (id, file, version, size, chunk_size, modified)
           select $1, file, gen_random_uuid(), $3, $4, clock_timestamp() from draft where is_complete
           on conflict (id) do ${overwrite === false ? 'nothing' : `update set ${assignments}`}`
        : `update ${objects} as existing set ${assignments} from draft where is_complete and id = $1 and version::text = $5`
    const { rows } = await runSql(
      `with draft as (
           select file, (select count(*) from ${chunks} where file = $2) = ${Math.ceil(size / chunkSize)} as is_complete
           from ${pending} where file = $2 and writing for update),
         swapped as (${swap} returning version, replaced_file),
         finished as (delete from ${pending} where file = $2 and exists (select from swapped)),
         retired as (insert into ${pending} select replaced_file, false, clock_timestamp() from swapped
                     where replaced_file is not null)
       select version::text, replaced_file::text, is_complete::text from draft left join swapped on true`,
      ...[id, file, size, chunkSize, ...(version === undefined ? [] : [version])],
    )
    const [row] = rows
    if (!row) throw createUploadSweptError(id)
    if (row.is_complete !== 'true') throw createChunksLostError(id)
    if (!row.version) throw version === undefined ? createObjectExistsError(id) : createObjectChangedError(id)
    // The write has succeeded by now. If the clean-up fails, a sweep will finish it.
    if (row.replaced_file) await deleteFile(row.replaced_file).catch(inTransaction ? undefined : ignoreError)
    return row.version
  }

  /**
   * @param {string} id
   * @param {StoreWriteOptions} conditions
   * @returns {Promise<import('../shared/chunks.js').Draft & { file: string }>}
   */
  async function createDraft(id, conditions, chunkSize = CHUNK_SIZE) {
    const { overwrite, version } = conditions
    if (overwrite === false || version !== undefined) checkConditions(id, (await findObject(id))?.version, conditions)
    const insert = `insert into ${pending} values (gen_random_uuid(), true, clock_timestamp()) returning file::text`
    const { file } = (await runSql(insert)).rows[0]
    return {
      file,
      // The block is sent as one parameter, which the server splits into chunks. With a parameter for each chunk, `pg`
      // would copy all the earlier ones each time its buffer has to grow.
      async append(firstIndex, block) {
        const count = Math.ceil(block.length / chunkSize)
        const data = `substring($2::bytea from i * ${chunkSize} + 1 for ${chunkSize})`
        const text = `insert into ${chunks} select file, ${firstIndex} + i, ${data}
          from ${pending}, generate_series(0, ${count - 1}) as i where file = $1 and writing`
        if ((await runSql(text, file, block)).rowCount !== count) throw createUploadSweptError(id)
      },
      heartbeat: () => runSql(`update ${pending} set seen = clock_timestamp() where file = $1`, file),
      publish: (size) => publish({ id, file, size, chunkSize }, conditions),
      discard: () => discardFile(file),
    }
  }

  /** @type {import('../contract.js').StoreCopy} */
  async function copy(from, to, options = {}) {
    const { sourceVersion, header = new Uint8Array() } = options
    const conditions = checkWrite(to, options)
    const { file, version, size, chunkSize } = await findVersion(findObject, checkId(from), sourceVersion)
    checkHeaderFits(header, size)
    const draft = await createDraft(to, conditions, chunkSize)
    const data = `case when n < ${Math.ceil(header.length / chunkSize)} then ${overlayHeader('$6', chunkSize)} else data end`
    const text = `insert into ${chunks} select $1, n, ${data} from ${chunks}
      where file = $2 and n >= $4 and n < $5 and exists (select from ${objects} where file = $2 and version = $3)`
    async function fill() {
      const count = Math.ceil(size / chunkSize)
      for (let firstIndex = 0; firstIndex < count; firstIndex += CHUNKS_PER_COPY) {
        conditions.signal?.throwIfAborted()
        const end = Math.min(count, firstIndex + CHUNKS_PER_COPY)
        const { rowCount } = await runSql(text, draft.file, file, version, firstIndex, end, Buffer.from(header))
        if (rowCount !== end - firstIndex) throw await createMissingChunkError(findObject, from, version)
      }
      return size
    }
    return completeDraft(draft, fill, conditions.signal)
  }

  return declareAllCapabilities({
    copy: Object.assign(copy, { supports: ['header'] }),
    read: createChunkReader(findObject, fetchChunks, budget),
    write: createChunkWriter(CHUNK_SIZE, createDraft, budget),

    // The server resolves the names, because a search path or a pooler's alias can give one table several. Its start
    // time identifies it under any host name.
    async locate() {
      const text = `select concat_ws('/', 'postgres:' || current_database(), nspname, relname) as namespace,
          extract(epoch from pg_postmaster_start_time())::text as server
        from pg_class join pg_namespace on pg_namespace.oid = relnamespace where pg_class.oid = $1::regclass`
      const [{ namespace, server }] = (await runSql(text, objects)).rows
      return { namespace, path: '', server }
    },

    async remove(id, options) {
      const { version } = checkRemove(id, options)
      const text = `with removed as (
          delete from ${objects} where id = $1 and ($2::text is null or version::text = $2) returning file
        ), retired as (insert into ${pending} select file, false, clock_timestamp() from removed)
        select (select file::text from removed), (select version::text from ${objects} where id = $1)`
      const [{ file, version: previousVersion }] = (await runSql(text, id, version ?? null)).rows
      if (file) return deleteFile(file)
      // A row security policy or a trigger can skip a row without an error.
      const wasMatched = previousVersion && previousVersion === (version ?? previousVersion)
      if (wasMatched && (await findObject(id))?.version === previousVersion) throw createRowSkippedError(id)
      if (version !== undefined) throw createObjectChangedError(id)
    },

    // The id column has the collation "C", so its index is in byte order whatever the database's own collation is.
    list: createPagedLister(async ({ from, after, count, delimiter }) => {
      const selectRows = `select id, size, modified from ${objects}`
      const selectRange = `${selectRows} where id >= $1 and id > $2 order by id`
      // A loose index scan: each step seeks past the previous id's subdirectory. "0" is the character after "/".
      const selectLevel = `with recursive listed as ((${selectRange} limit 1) union all
        select next.* from listed, lateral (${selectRows} where id > listed.id
          and id >= $1 || regexp_replace(substr(listed.id, length($1) + 1), '/.*', '0') order by id limit 1) as next
        where starts_with(listed.id, $1)) table listed`
      const text = `select id, size::text, ${selectEpochMs('modified')}
        from (${delimiter ? selectLevel : selectRange} limit ${count}) as page order by id`
      const { rows } = await runSql(text, from, after)
      const entries = rows.map(({ id, size, modified }) => ({ id, size: +size, modified: new Date(+modified) }))
      return { names: rows.map(({ id }) => id), entries }
    }),

    async replaceHeader(id, version, bytes) {
      const object = await findVersion(findObject, checkId(id), version)
      checkHeaderFits(bytes, object.size)
      const chunkCount = Math.ceil(bytes.length / object.chunkSize)
      const text = `with renewed as (
          update ${objects} set version = gen_random_uuid(), modified = clock_timestamp()
          where id = $1 and version = $2 returning file, version
        ), patched as (
          update ${chunks} as chunk set data = ${overlayHeader('$3', object.chunkSize)}
          from renewed where chunk.file = renewed.file and n < ${chunkCount} returning n
        )
        select version::text, (select count(*)::text from patched) from renewed`
      const [row] = (await runSql(text, id, version, Buffer.from(bytes))).rows
      if (!row) throw createObjectChangedError(id)
      if (Number(row.count) !== chunkCount) throw createRowSkippedError(id)
      return { version: row.version }
    },

    // A pending row records no id, so every one is in scope.
    async sweep({ olderThan }, scope) {
      // A transaction's snapshot can hide the heartbeats of live uploads.
      if (scope && inTransaction) return { removed: 0 }
      const listPending = async () => {
        const { rows } = await runSql(`select file::text, ${selectEpochMs('seen')} from ${pending}`)
        return rows.map(({ file, seen }) => ({ key: file, seen: +seen }))
      }
      const result = await sweepDeadUploads(olderThan, listPending, ({ key }) => discardFile(key), scope?.signal)
      if (scope) await waitForTransactions(session, objects, scope.signal)
      return result
    },
  })
}
