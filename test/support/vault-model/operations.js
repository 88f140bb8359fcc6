// The operations of the model test. Each has:
//
//   run(vault, history, store)           makes the call
//   allows(id, before, after, history)   whether it may make this change to an id
//   mayDestroy(id)                       whether its caller has asked it to remove or replace what is at this id
//   writesNewText                        it stores something that was nowhere in the store before
//   isAllOrNothing                       it has changed something if it succeeds, and nothing if it fails
//   fault                                the store answers its calls wrongly: see faulty-store.js

import assert from 'node:assert/strict'
import { text as readText } from 'node:stream/consumers'
import { uploadForm } from '../../../lib/adapters/fetch.js'
import { PutBatch } from '../../../lib/vault/put-batch.js'
import { IDS, getTenant } from './history.js'

export const defineOperation = (name, parts) => ({ ...parts, name, toString: () => name })

/** `condition` is undefined, "ifMatch" for the ETag that the id had at the start, or "ifFree". */
function getConditionOptions(condition, id, history) {
  if (condition === 'ifFree') return { overwrite: false }
  return condition === 'ifMatch' ? { ifMatch: history.initialEtags.get(id) ?? '"none"' } : {}
}

function isConditionMet(condition, id, before, history) {
  if (condition === 'ifFree') return before === undefined
  return condition !== 'ifMatch' || (before !== undefined && before.etag === history.initialEtags.get(id))
}

let uploadCount = 0

export function put(target, condition) {
  const text = `upload ${++uploadCount}`
  return defineOperation(`put(${target}, ${condition})`, {
    run: (vault, history) => vault.put(target, text, getConditionOptions(condition, target, history)),
    allows: (id, before, after, history) =>
      id === target &&
      (after
        ? after.text === text && isConditionMet(condition, id, before, history)
        : history.isRevoked(id) && before.text === text),
    mayDestroy: () => true,
    writesNewText: true,
    isAllOrNothing: true,
  })
}

/** An app's edit, which keeps the object's size and metadata. */
export function edit(target) {
  const label = `e${++uploadCount}`
  return defineOperation(`edit(${target})`, {
    async run(vault) {
      const file = await vault.open(target)
      await file.close()
      await vault.put(target, label.padEnd(file.size), { metadata: file.metadata })
    },
    allows: (id, before, after) => id === target && after.text.trim() === label,
    mayDestroy: () => true,
    writesNewText: true,
    isAllOrNothing: true,
  })
}

/** Stores `texts` in one batch. `lastOptions` applies to the last of them. */
async function putBatch(vault, texts, { lastOptions, isRefused }) {
  const batch = new PutBatch()
  try {
    for (const [index, [id, source]] of [...texts].entries())
      await batch.put(vault, { id, source, options: index === texts.size - 1 ? lastOptions : {} }, 'staged')
    await (isRefused ? batch.abort(new Error('Refused')) : batch.commit())
  } catch (error) {
    throw Object.assign(error, { publishedIds: await batch.abort(error) })
  }
}

/** Sends `texts` to `uploadForm`, and rejects with the cause of a failure. A refused form has a field over the limit. */
async function postForm(vault, texts, { isRefused }) {
  const body = new FormData()
  for (const [id, text] of texts) body.append(id, new Blob([text]))
  if (isRefused) body.append('field', 'x')
  let cause
  const hooks = { id: (request, { fieldname }) => fieldname, onAccess: ({ error }) => (cause ??= error), onError() {} }
  const { status } = await uploadForm(vault, { ...hooks, maxFields: 0 })(
    new Request('http://localhost/', { method: 'POST', body }),
  )
  if (status !== (isRefused ? 413 : 201)) throw cause ?? new Error(`uploadForm answered ${status}`)
}

/**
 * Stores the files of a form, through a PutBatch or, with `isHttp`, through `uploadForm`. In a batch, `condition` applies
 * to the last file. With `isRefused`, the form is refused after its files were received.
 */
export function submitForm(targets, { condition, isRefused, isHttp } = {}) {
  if (isHttp) condition = undefined
  const texts = new Map(targets.map((id) => [id, `form file ${++uploadCount}`]))
  /** What each published file has replaced, until it is removed again. */
  const replacedTexts = new Map()
  return defineOperation(`form(${targets}, ${isHttp ? 'HTTP' : condition}${isRefused ? ', refused' : ''})`, {
    async run(vault, history) {
      replacedTexts.clear()
      const lastOptions = getConditionOptions(condition, targets.at(-1), history)
      await (isHttp ? postForm : putBatch)(vault, texts, { lastOptions, isRefused }).catch((error) => {
        const keptIds = targets.filter((id) => history.objects.get(id)?.text === texts.get(id))
        for (const id of keptIds) assert(error.publishedIds?.includes(id), 'a failed form did not report a file')
        assert(keptIds.length === 0 || !isHttp || error.code === 'KEY_SERVICE_FAILED', 'a failed form kept a file')
        throw error
      })
      assert.equal(replacedTexts.size, isRefused ? 0 : targets.length, 'a form succeeded without all its files')
    },
    allows(id, before, after, history) {
      if (isRefused || !texts.has(id)) return false
      if (after?.text === texts.get(id)) {
        replacedTexts.set(id, before?.text)
        return id !== targets.at(-1) || isConditionMet(condition, id, before, history)
      }
      const mayRemove = history.isRevoked(id) || !replacedTexts.get(id)
      return before.text === texts.get(id) && !after && mayRemove && replacedTexts.delete(id)
    },
    mayDestroy: () => true,
  })
}

/** For each reading method: calls it, and returns a predicate on the text that the result describes. */
const READERS = {
  get: (vault, id) => vault.get(id).then((bytes) => (text) => text === String(bytes)),
  createReadStream: (vault, id) => readText(vault.createReadStream(id)).then((actual) => (text) => text === actual),
  stat: (vault, id) =>
    vault.stat(id).then(
      ({ size }) =>
        (text) =>
          text?.length === size,
    ),
  exists: (vault, id) => vault.exists(id).then((exists) => (text) => exists === (text !== undefined)),
}
export const READ_METHODS = Object.keys(READERS)

/** A read changes nothing, and describes a state that the id had during the call. */
export const read = (method, target) =>
  defineOperation(`${method}(${target})`, {
    async run(vault, history) {
      const getTexts = history.watchTexts(target)
      const matchesText = await READERS[method](vault, target).catch((error) => {
        if (error.code !== 'NOT_FOUND') throw error
        return (text) => text === undefined
      })
      assert(getTexts().some(matchesText), `${method} described a state that ${target} never had`)
    },
    allows: () => false,
  })

/** A listing with a delimiter names each tenant at most once, and every tenant that has an unchanged object. */
export const listTenants = () =>
  defineOperation('list(delimiter)', {
    async run(vault, history) {
      const atStart = new Map(history.objects)
      const prefixes = await Array.fromAsync(vault.list({ delimiter: '/' }), ({ prefix }) => prefix)
      assert.deepEqual(
        prefixes,
        ['acme/', 'zeta/'].filter((prefix) => prefixes.includes(prefix)),
      )
      for (const id of IDS.filter((id) => atStart.get(id) && atStart.get(id) === history.objects.get(id)))
        assert(prefixes.includes(`${getTenant(id)}/`), `the listing omitted the tenant of ${id}`)
    },
    allows: () => false,
  })

export const update = (target, condition) =>
  defineOperation(`update(${target}, ${condition})`, {
    run: (vault, history) =>
      vault.update(target, { metadata: { name: 'n' }, ...getConditionOptions(condition, target, history) }),
    allows: (id, before, after, history) =>
      id === target &&
      after.text === before.text &&
      after.etag !== before.etag &&
      isConditionMet(condition, id, before, history),
    isAllOrNothing: true,
  })

export const remove = (target, condition) =>
  defineOperation(`remove(${target}, ${condition})`, {
    run: (vault, history) => vault.remove(target, getConditionOptions(condition, target, history)),
    allows: (id, before, after, history) => id === target && !after && isConditionMet(condition, id, before, history),
    mayDestroy: () => true,
    isAllOrNothing: true,
  })

/** A copy or a move. With `ownKeys`, the call passes the current and old keys explicitly, if both ids share them. */
export function transfer(method, from, to, { condition, ownKeys } = {}) {
  let hasWritten
  return defineOperation(`${method}(${from}, ${to}, ${condition}${ownKeys ? ', own keys' : ''})`, {
    run(vault, history) {
      hasWritten = false
      const keys = history.getKeys(from)
      const key = ownKeys && keys === history.getKeys(to) ? { key: [keys.current, keys.old] } : {}
      return vault[method](from, to, { ...getConditionOptions(condition, to, history), ...key })
    },
    allows(id, before, after, history) {
      if (id !== to) return method === 'move' && id === from && !after && hasWritten
      // A move that has lost its source, or a copy whose key is revoked, withdraws the object that it created.
      if (!after) return hasWritten && (method === 'move' || history.isRevoked(id))
      // The condition applies to other objects. The call may overwrite its own copy.
      const isAllowed = hasWritten || isConditionMet(condition, id, before, history)
      hasWritten = true
      return isAllowed
    },
    mayDestroy: (id) => id === to && from !== to,
  })
}

export const rekey = ({ reencrypt = false } = {}) =>
  defineOperation(`rekey(${reencrypt ? 'reencrypt' : ''})`, {
    async run(vault, history) {
      throwFirstFailure(await vault.rekey({ reencrypt, concurrency: 1 }))
      history.finalChecks.push(async () => {
        for (const id of IDS) await history.read(id, { key: history.getKeys(id).current })
      })
    },
    allows: (id, before, after) => after.text === before.text && (reencrypt || after.etag === before.etag),
  })

export const removeAll = (tenant) =>
  defineOperation(`removeAll(${tenant})`, {
    async run(vault, history) {
      const atStart = new Map(history.objects)
      throwFirstFailure(await vault.removeAll({ prefix: `${tenant}/`, concurrency: 1 }))
      const untouched = IDS.filter((id) => atStart.get(id) && atStart.get(id) === history.objects.get(id))
      assert(!untouched.some((id) => getTenant(id) === tenant), 'removeAll left an object')
    },
    allows: (id, before, after) => getTenant(id) === tenant && !after,
    mayDestroy: () => true,
  })

/** Revokes a tenant's key and then removes its objects. */
export function eraseTenant(tenant) {
  const removal = removeAll(tenant)
  return defineOperation(`erase(${tenant})`, {
    async run(vault, history, store) {
      // The revocation takes a turn, so that it can fall between any two steps of another client.
      await store.read(`${tenant}/a`, { length: 0 }).catch(() => {})
      history.revokedTenants.add(tenant)
      await removal.run(vault, history)
    },
    allows: removal.allows,
    mayDestroy: () => true,
  })
}

export function throwFirstFailure({ failed }) {
  if (failed.length > 0) throw failed[0].error
}

export const injectFault = (inner, fault) => defineOperation(`${inner} with ${fault}`, { ...inner, fault })

/** Wraps the operation `inner`, which is started and then awaited only through `vault.idle()`. */
export const wrapWithIdleWait = (inner) =>
  defineOperation(`${inner} until idle`, {
    ...inner,
    async run(vault, history, store) {
      let hasEnded = false
      const running = inner.run(vault, history, store).finally(() => (hasEnded = true))
      running.catch(() => {})
      await vault.idle()
      const wasEarly = !hasEnded
      await running.finally(() => assert(!wasEarly, 'idle() resolved while an operation was pending'))
    },
  })
