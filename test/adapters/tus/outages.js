import { createSeededBytes, assertSameBytes, readObject } from '../../support/common.js'
import { SEGMENT_BYTES, startTusServer, uploadWithClient, createInterceptedVault } from './support.js'

/** Uploads a file repeatedly, failing a later store call each time, until an upload completes before the failing call. */
export async function failEachCall(t, { step }) {
  let remainingCalls
  const vault = createInterceptedVault(() => {
    if (--remainingCalls === 0) throw new Error('outage')
  })
  const { endpoint } = await startTusServer(t, vault, { id: ({ metadata }) => metadata.filename })
  const bytes = createSeededBytes(SEGMENT_BYTES + 1)
  for (let failAt = 1; !(remainingCalls > 0); failAt += step) {
    remainingCalls = failAt
    await uploadWithClient(bytes, { endpoint, metadata: { filename: `${failAt}` }, retryDelays: [0, 0] })
    const savedRemainingCalls = remainingCalls
    remainingCalls = 0
    assertSameBytes(t, await readObject(vault, `${failAt}`), bytes)
    remainingCalls = savedRemainingCalls
  }
}
