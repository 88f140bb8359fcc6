// Checking every byte of every container of a tree.

import { checkOptions, copyOptions } from '../arguments.js'
import { verifyContents } from '../archive/verify-contents.js'
import { quote } from '../errors.js'
import { TREE_OPTIONS, TreeJob } from './job.js'
import { listTreeContainers } from './listing.js'

/** @import { ChangeOptions } from '../archive/verify-contents.js' */
/** @import { ReadOptions } from '../container/options.js' */
/** @import { TreeOptions, TreeReport } from './job.js' */
/** @import { Tree } from './resolve.js' */

/**
 * Checks every chunk of every container. The error of a damaged one lists its lost ranges, as that of `verify` does.
 * @param {Tree} tree
 * @param {ReadOptions & TreeOptions & ChangeOptions} options
 * @returns {Promise<TreeReport<'verified'>>}
 */
export async function verifyTree(tree, options) {
  options = copyOptions(options)
  const { key, pool, allowChanged } = checkOptions(options, [...TREE_OPTIONS, 'allowChanged', 'onWarning'])
  const job = new TreeJob(['verified'], options)
  const onWarning = job.callbackGuard.wrapCallback('onWarning', options.onWarning)
  await job.run(listTreeContainers(tree, { signal: options.signal }), async (file, signal, onProgress) => {
    const { size, metadata } = await verifyContents(file.source, {
      key,
      ...job.signing,
      context: job.getContext(file),
      pool,
      signal,
      onProgress,
      allowChanged,
      allowMalformedFiles: true,
      onWarning: (message) => onWarning?.(`In ${quote(file.id)}, ${message}`),
    })
    return { outcome: 'verified', size, result: { size, modified: metadata.modified } }
  })
  return job.report
}
