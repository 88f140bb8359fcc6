import { checkText } from '../../arguments.js'
import { ChunkcryptError, quote } from '../../errors.js'
import { runQuery } from './connection.js'

/** @typedef {{ objects: string, chunks: string, pending: string, schema: string }} Tables Quoted for SQL. */

const SCHEMA_VERSION = '1'
// PostgreSQL silently truncates identifiers to 63 bytes. This limit allows for the longest suffix.
const MAX_NAME_BYTES = 55
// The advisory lock that serializes table creation across processes: "ccrS" in ASCII.
const CREATION_LOCK = 0x63637253

/**
 * @param {string} table `name` or `schema.name`.
 * @returns {Tables}
 */
export function getTableNames(table) {
  const parts = checkText('table', table).split('.')
  if (parts.length > 2 || parts.some((part) => !/^\P{Cc}+$/u.test(part) || Buffer.byteLength(part) > MAX_NAME_BYTES)) {
    throw new RangeError(
      `"table" must be "name" or "schema.name", each of 1 to ${MAX_NAME_BYTES} bytes, but got ${quote(table)}`,
    )
  }
  /** @param {string} suffix */
  const quoteTableName = (suffix) => `"${(table + suffix).replaceAll('"', '""').replace('.', '"."')}"`
  return {
    objects: quoteTableName(''),
    chunks: quoteTableName('_chunks'),
    pending: quoteTableName('_pending'),
    schema: quoteTableName('_schema'),
  }
}

/**
 * Returns the DDL that creates the tables. It is sent as one message, and so runs as one transaction. The last statement
 * fails, and rolls back the others, if one of the names belongs to an unrelated table.
 * @param {Tables} tables
 */
const buildSchemaDdl = ({ objects, chunks, pending, schema }) => `
  select pg_advisory_xact_lock(${CREATION_LOCK});
  create table if not exists ${objects} (
    id text collate "C" primary key,
    file uuid not null unique,
    version uuid not null,
    size bigint not null,
    chunk_size integer not null,
    modified timestamptz not null,
    replaced_file uuid
  );
  create table if not exists ${chunks} (file uuid, n integer, data bytea not null, primary key (file, n));
  alter table ${chunks} alter data set storage external;
  create table if not exists ${pending} (file uuid primary key, writing boolean not null, seen timestamptz not null);
  create table if not exists ${schema} (version integer not null);
  insert into ${schema} select ${SCHEMA_VERSION} where not exists (select from ${schema});
  select replaced_file, chunk.data from ${objects} join ${chunks} as chunk using (file) limit 0`

/**
 * Creates the tables unless they exist, so a role without the CREATE privilege can use existing tables.
 * @param {import('./connection.js').Session} session
 * @param {Tables} tables
 * @returns {Promise<boolean>} Whether they were missing.
 */
export async function createMissingTables(session, tables) {
  const { rows } = await runQuery(session, 'select 1 where to_regclass($1) is not null', [tables.schema])
  if (rows.length === 0) await runQuery(session, buildSchemaDdl(tables))
  return rows.length === 0
}

/**
 * Throws `STORE_FAILED` unless the tables have `SCHEMA_VERSION`.
 * @param {import('./connection.js').Session} session
 * @param {Tables} tables
 * @returns {Promise<void>}
 */
export async function checkSchemaVersion(session, tables) {
  const version = (await runQuery(session, `select version::text from ${tables.schema}`)).rows[0]?.version
  if (version === SCHEMA_VERSION) return
  throw new ChunkcryptError(
    'STORE_FAILED',
    `The table ${tables.objects} has schema version ${version}, but this release knows ${SCHEMA_VERSION}. Upgrade chunkcrypt.`,
  )
}
