// Closes the connection at every request of every operation, both before and after the server has processed it.
import pMap from 'p-map'
import t from 'tap'
import { s3Store } from '../../lib/stores/s3.js'
import { MiB, computeSha256, createSeededBytes } from '../support/common.js'
import { startGateway } from '../support/servers/gateway.js'
import { createTestS3Client } from '../support/servers/s3.js'
import { listIds, createSegmentedSource, readBytes, readObjectVersion } from '../support/store-conformance/helpers.js'
import { useServer } from '../support/store-conformance/server.js'
import { ceph, createDeadUpload, s3 } from '../support/stores/backends.js'

t.setTimeout(1_800_000)

const [SMALL, LARGE, HEADER] = [createSeededBytes(200_000), createSeededBytes(5 * MiB + 100), createSeededBytes(100, 1)]
/** The number of requests that an outage drops, which exhausts the default attempts of a request. */
const OUTAGE_REQUESTS = 3
const replaceHeaderBytes = (bytes) => Buffer.concat([HEADER, bytes.subarray(HEADER.length)])

/**
 * `start` is the initial content of the object "a", and `end` holds the expected objects after `run`. With
 * `hasDeadUpload`, a killed writer has also left a multipart upload.
 */
const OPERATIONS = {
  read: {
    start: SMALL,
    run: async (store) => store.write('b', createSegmentedSource(await readBytes(store, 'a'))),
    end: { a: SMALL, b: SMALL },
  },
  list: { start: SMALL, run: async (store) => store.remove((await listIds(store))[0]), end: {} },
  create: { run: (store) => store.write('a', createSegmentedSource(SMALL), { overwrite: false }), end: { a: SMALL } },
  'create in parts': {
    run: (store) => store.write('a', createSegmentedSource(LARGE), { overwrite: false }),
    end: { a: LARGE },
  },
  'replace a version': {
    start: HEADER,
    run: (store, version) => store.write('a', createSegmentedSource(SMALL), { version }),
    end: { a: SMALL },
  },
  'change a small header': {
    start: SMALL,
    run: (store, version) => store.replaceHeader('a', version, HEADER),
    end: { a: replaceHeaderBytes(SMALL) },
  },
  'change a large header': {
    start: LARGE,
    run: (store, version) => store.replaceHeader('a', version, HEADER),
    end: { a: replaceHeaderBytes(LARGE) },
  },
  copy: { start: SMALL, run: (store) => store.copy('a', 'b', { overwrite: false }), end: { a: SMALL, b: SMALL } },
  remove: { start: SMALL, run: (store, version) => store.remove('a', { version }), end: {} },
  sweep: { start: SMALL, hasDeadUpload: true, run: (store) => store.sweep({ olderThan: 0 }), end: { a: SMALL } },
}

const computeDigests = (objects) => Object.entries(objects).map(([id, bytes]) => `${id} ${computeSha256(bytes)}`)

/** Runs an operation with an outage that starts at `requestIndex`. Returns its requests, and the failed checks. */
async function runWithOutage(t, { env, open }, { start, hasDeadUpload, run, end }, { requestIndex, kind }) {
  const { store: direct, driver, storeConfig, countOrphans } = await open(t)
  const version = start && (await direct.write('a', createSegmentedSource(start))).version
  const deadUpload = { Bucket: env.S3_BUCKET, Key: `${storeConfig.name}/dead.ccr` }
  if (hasDeadUpload) await createDeadUpload(driver, deadUpload)
  const gateway = await startGateway(t, env.S3_ENDPOINT)
  gateway.fault = () => {
    const outageIndex = gateway.requests.length - 1 - requestIndex
    if (outageIndex >= 0 && outageIndex < OUTAGE_REQUESTS) return outageIndex === 0 ? kind : 'request'
  }
  const client = createTestS3Client({ ...env, S3_ENDPOINT: gateway.url }, { maxAttempts: 1 })
  t.teardown(() => client.destroy())
  const settings = { bucket: env.S3_BUCKET, prefix: `${storeConfig.name}/`, singleWriter: storeConfig.singleWriter }
  const store = s3Store(client, { ...settings, partSize: 5 * MiB, retryFor: '2m' })

  const outcome = await run(store, version).catch((error) => error)
  const actual = {}
  for await (const { name, object } of direct.list.everyKey()) {
    actual[name.replace('.ccr', '')] = await readBytes(object.store, object.id)
  }
  const request = gateway.requests[requestIndex]
  // If the CreateMultipartUpload response is lost, the client never learns the upload id, so it cannot abort the upload.
  const mayLeaveUpload = kind !== 'request' && /^POST .*[?&]uploads/.test(request)
  const faults = [
    outcome instanceof Error && outcome.message,
    String(computeDigests(actual).sort()) !== String(computeDigests(end)) &&
      `unexpected objects or content: ${Object.keys(actual)}`,
    outcome?.version &&
      outcome.version !== (await readObjectVersion(direct, Object.keys(end).at(-1))) &&
      'a wrong version',
    !mayLeaveUpload && (await countOrphans()) > 0 && 'an unfinished upload',
  ]
  return {
    requests: gateway.requests,
    faults: faults.filter(Boolean).map((fault) => `${kind} of ${request}: ${fault}`),
  }
}

function getFaultKinds(operation, request) {
  // The small operations cover the condition probes, which would cost megabytes each here.
  if (OPERATIONS[operation].end.a?.length > MiB && request.includes('chunkcrypt-probe')) return []
  // For a read-only request, a lost request and a lost response are indistinguishable to the client.
  if (request.startsWith('HEAD')) return ['request']
  if (request.startsWith('GET')) return ['request', 'body']
  return request.startsWith('POST') ? ['request', 'reply', 'body'] : ['request', 'reply']
}

// SeaweedFS checks every condition, and Ceph few, so together they cover all code paths of the store.
for (const [name, backend, operations] of [
  ['SeaweedFS', s3, Object.keys(OPERATIONS)],
  ['Ceph', ceph, ['create in parts', 'change a small header', 'remove']],
]) {
  t.test(`on ${name}`, async (t) => {
    const server = await useServer(t, backend)
    for (const operation of operations) {
      t.test(`${operation} recovers from an outage at each of its requests`, async (t) => {
        const run = (outage) => runWithOutage(t, server, OPERATIONS[operation], outage)
        const { requests, faults } = await run({ requestIndex: Infinity })
        t.same(faults, [], `${requests.length} requests without an outage`)
        const outages = requests.flatMap((request, requestIndex) => {
          // A sweep polls with the same requests while it watches for a heartbeat.
          if (operation === 'sweep' && requests.indexOf(request) < requestIndex) return []
          return getFaultKinds(operation, request).map((kind) => ({ requestIndex, kind }))
        })
        t.same(
          (await pMap(outages, run, { concurrency: 12 })).flatMap(({ faults }) => faults),
          [],
        )
      })
    }
  })
}
