// Rekeys every container of a tree, with the same rotation loop as a vault.

import { checkOptions } from '../arguments.js'
import { resolveReadSettings } from '../container/options.js'
import { checkChanges, describeRekey, rewriteContainer } from '../container/rekey.js'
import { sweepPrefix } from '../stores/capabilities.js'
import { rotateAll } from '../vault/rotate-all.js'
import { inferBoundId, TREE_OPTIONS, TreeJob } from './job.js'
import { listTreeContainers } from './listing.js'
import { resolveTree } from './resolve.js'

/** @import { ReadOptions } from '../container/options.js' */
/** @import { SlotChanges, SlotOptions } from '../keys/slot-changes.js' */
/** @import { Rotation } from '../vault/rotate-all.js' */
/** @import { TreeOptions, TreeReport } from './job.js' */
/** @import { ListedFile } from './listing.js' */
/** @import { Tree } from './resolve.js' */

/**
 * Rekeys every container, and skips those that already have the requested keys, so it can be rerun after an
 * interruption. With `reencrypt` it skips none, since a header does not show whether its data was re-encrypted.
 * @param {Tree} tree
 * @param {ReadOptions & import('../keys/envelope.js').SigningOptions & TreeOptions & SlotOptions & { reencrypt?: boolean }} options
 * @returns {Promise<TreeReport<'rekeyed' | 'skipped'>>}
 */
export const rekeyTree = (tree, options) => rekeyTreeWithHooks(tree, options, {})

/**
 * @param {Tree} tree
 * @param {Parameters<typeof rekeyTree>[1]} options
 * @param {Pick<SlotChanges, 'onRemovalMatch'>} hooks
 * @returns {Promise<TreeReport<'rekeyed' | 'skipped'>>}
 */
export async function rekeyTreeWithHooks(tree, options, hooks) {
  const { pool, signal, reencrypt, bindIds, context } = checkOptions(options, [
    ...TREE_OPTIONS,
    'add',
    'remove',
    'to',
    'reencrypt',
  ])
  const job = new TreeJob(['rekeyed', 'skipped'], options, { headersOnly: !reencrypt })
  const { release: releaseChanges, ...slots } = checkChanges({ ...options, ifNeeded: true })
  let releaseKeys = () => {}
  try {
    // A container that an earlier run has changed may open only with the new keys.
    const { keys, workers, release } = resolveReadSettings({
      key: [options.key, slots.add].flat(3),
      context,
      pool,
      signal,
    })
    releaseKeys = release
    /** @type {Rotation<ListedFile>} */
    const rotation = {
      list: () => listTreeContainers(tree, { withStaged: true, singlePass: true, signal }),
      getKeys: async () => ({ readKeys: keys, slots: { ...slots, ...hooks } }),
      getBoundId: inferBoundId,
      getContext: () => context,
      signing: job.signing,
      mayChangeSigner: true,
      bindIds: Boolean(bindIds),
      reencrypt,
      workers,
      async rewrite({ source }, createPlan, signal, onProgress) {
        const outcome = await rewriteContainer(source, createPlan, { signal, onProgress })
        if ('missing' in outcome) return outcome
        return { plan: outcome.plan, result: describeRekey(outcome, { ifNeeded: true }) }
      },
    }
    const sweepFailures = await sweepPrefix(resolveTree('tree', tree).store, '', signal)
    await rotateAll(job, rotation)
    await job.run(
      sweepFailures.map((failure) => ({ ...failure, isMisnamed: true })),
      ({ error }) => Promise.reject(error),
    )
    return job.report
  } finally {
    releaseKeys()
    releaseChanges()
  }
}
