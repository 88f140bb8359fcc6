import {
  testConditionConformance,
  testCopyConformance,
  testLocationConformance,
  testPaginationConformance,
} from './capabilities.js'
import { testReadConformance } from './reading.js'
import { testVaultConformance } from './vault.js'
import { testVaultReadConformance } from './vault-reads.js'
import { testHeaderConformance, testWriteConformance } from './writing.js'

/**
 * Runs all single-process conformance tests. `subject` describes the store:
 *
 * - `open(t)` resolves to `{ store }`, a new and empty one for each test.
 * - `chunkSize` is the size of its storage blocks, so that ranges can be tested at their boundaries.
 * - `largeSize` exceeds what the store and its connection ever buffer. Default: 24 MiB.
 * - `pageSize` is the maximum number of ids that it fetches per request. Default: 1,000.
 * - `rounds` lowers the number of iterations of each race. At least 3.
 * - `lacks` lists the optional capabilities that it does not implement: 'replaceHeader', 'copy', 'pages' and 'locate'.
 * - `atomicRemove: false` is for a store that checks a removal's version in a separate request.
 * - `onlyBehindVault` skips what a vault does for its store: rejecting invalid ids and arguments, and ending the source
 *   of an aborted write.
 */
export function testStoreConformance(t, subject) {
  const { lacks = [] } = subject
  testReadConformance(t, subject)
  testWriteConformance(t, subject)
  testConditionConformance(t, subject)
  testVaultConformance(t, subject)
  testVaultReadConformance(t, subject)
  if (!lacks.includes('replaceHeader')) testHeaderConformance(t, subject)
  if (!lacks.includes('copy')) testCopyConformance(t, subject)
  if (!lacks.includes('locate')) testLocationConformance(t, subject)
  if (!lacks.includes('pages')) testPaginationConformance(t, subject)
}
