import assert from 'node:assert/strict'
import * as fc from 'fast-check'
import { createTempDirectory } from '../common.js'
import { getFuzzSettings } from '../seeded.js'
import { FAULT_NAMES } from './faulty-store.js'
import { getTenant, History, IDS } from './history.js'
import {
  edit,
  eraseTenant,
  injectFault,
  listTenants,
  put,
  read,
  READ_METHODS,
  rekey,
  remove,
  removeAll,
  submitForm,
  transfer,
  wrapWithIdleWait,
  update,
} from './operations.js'
import { IMPORTED_TEXTS, importDirectory, mirror, mirrorOverlapping, writeImportSources } from './tree-operations.js'

const buildArbitrary = (create, ...parts) => fc.tuple(...parts).map((values) => create(...values))
const buildOptional = (...values) => fc.constantFrom(undefined, ...values)
const anyId = fc.constantFrom(...IDS)
const anyTenant = fc.constantFrom('acme', 'zeta')
const anySetup = fc.record({ keysById: fc.boolean(), bindIds: buildOptional(true, false) })
const anyStall = fc.option(fc.record({ clientIndex: fc.nat(1), turnIndex: fc.oneof(fc.nat(5), fc.nat(20)) }), {
  nil: undefined,
  freq: 3,
})
const buildClients = (operation, { maxClients = 3, maxOperations = 2 } = {}) =>
  fc.array(fc.array(operation, { minLength: 1, maxLength: maxOperations }), { minLength: 2, maxLength: maxClients })

const buildTransfer = (method, ids = anyId) =>
  buildArbitrary(
    transfer,
    fc.constant(method),
    ids,
    ids,
    fc.record({ condition: buildOptional('ifFree'), ownKeys: fc.boolean() }),
  )

const anyRekey = buildArbitrary(rekey, fc.record({ reencrypt: fc.boolean() }))

const buildImport = (tenant = anyTenant) =>
  buildArbitrary(importDirectory, tenant, fc.boolean(), fc.constantFrom(...IMPORTED_TEXTS))

const buildForm = (ids = IDS) =>
  buildArbitrary(
    submitForm,
    fc.shuffledSubarray(ids, { minLength: 1, maxLength: 3 }),
    fc.record({
      condition: buildOptional('ifMatch', 'ifFree'),
      isRefused: fc.constantFrom(false, false, true),
      isHttp: fc.boolean(),
    }),
  )

const buildOverlappingMirror = (hasLocation) =>
  buildArbitrary(mirrorOverlapping, fc.record({ isInward: fc.boolean(), hasLocation }))

const vaultOperation = fc.oneof(
  buildArbitrary(put, anyId, buildOptional('ifMatch', 'ifFree')),
  buildArbitrary(update, anyId, buildOptional('ifMatch')),
  buildArbitrary(remove, anyId, buildOptional('ifMatch')),
  buildArbitrary(removeAll, anyTenant),
  buildTransfer('copy'),
  { arbitrary: buildTransfer('move'), weight: 3 },
  anyRekey,
  buildImport(),
)

const anyOperation = fc.oneof(
  { arbitrary: vaultOperation, weight: 8 },
  { arbitrary: vaultOperation.map(wrapWithIdleWait), weight: 2 },
  fc.constant().map(mirror),
  buildOverlappingMirror(fc.constant(true)),
)

const [A, B, C, OTHER_TENANT_ID] = IDS
const anyAcmeId = fc.constantFrom(A, B, C)
const buildMove = (from, to) => fc.constant().map(() => transfer('move', from, to))

const getExistingIds = ({ objects }) => IDS.filter((id) => objects.get(id))

function assertOneSuccess({ outcomes }) {
  assert.equal(outcomes.filter(({ error }) => !error).length, 1)
}

/** A move that has published its copy, and then finds its source gone, reports that it leaves that copy. */
const countReportedCopies = ({ outcomes }) =>
  outcomes.filter(({ error }) => /was (copied|stored)/.test(error?.message)).length

function assertTenantErased(history) {
  assert.equal(history.outcomes.find(({ operation }) => /^(removeAll|erase)/.test(operation.name)).error, undefined)
  const remainingIds = getExistingIds(history).filter((id) => getTenant(id) === 'acme')
  assert(remainingIds.length <= countReportedCopies(history), `${remainingIds} remained`)
}

/**
 * Runs seeded histories of a vault on any store that supports conditions. `runs` is the number per scenario.
 * `open(t)` returns an empty `store`.
 */
export function testVaultModel(t, { open, runs }) {
  /** `scenario` has arbitraries for the `setup`, the `ids` that initially exist, and the `clients`. */
  function testScenario(name, scenario, checkHistory = () => {}) {
    t.test(name, { timeout: 600_000 }, async (t) => {
      const { store } = await open(t)
      const plainDirectory = createTempDirectory(t)
      writeImportSources(plainDirectory)
      const property = fc.asyncProperty(
        fc.scheduler(),
        fc.record({ ...scenario, stall: anyStall }),
        async (scheduler, generated) => {
          const history = new History(store, { ...generated.setup, plainDirectory })
          await history.start(generated.ids)
          await history.run(scheduler, generated)
          checkHistory(history)
        },
      )
      await t.resolves(
        fc.assert(property, { ...getFuzzSettings(runs), includeErrorInReport: true, endOnFailure: true }),
      )
    })
  }

  testScenario('no history loses the only copy of an object, or breaks a condition', {
    setup: anySetup,
    ids: fc.subarray(IDS, { minLength: 2 }),
    clients: buildClients(anyOperation),
  })

  // Concurrent moves of one object are too rare in general histories, so they have a dedicated scenario.
  const roundTripMoves = fc.tuple(
    buildMove(A, B),
    fc.oneof(buildMove(B, A), buildMove(B, C)),
    fc.oneof(buildMove(C, A), buildMove(B, A)),
  )
  testScenario('an object that is moved back and forth is never lost', {
    setup: fc.record({ keysById: fc.constant(false), bindIds: buildOptional(false) }),
    ids: fc.constant([A]),
    clients: fc.tuple(
      fc.tuple(buildMove(A, B)),
      fc.tuple(buildMove(A, B), buildMove(B, A)),
      fc.oneof(roundTripMoves, fc.tuple(buildMove(B, A)), fc.tuple(anyRekey)),
    ),
  })

  testScenario('a clean rotation leaves nothing that needs the old key', {
    setup: anySetup,
    ids: fc.subarray(IDS, { minLength: 1, maxLength: 2 }),
    clients: fc.tuple(fc.tuple(anyRekey), fc.array(buildTransfer('move'), { minLength: 2, maxLength: 5 })),
  })

  const ifMatch = fc.constantFrom(put, update, remove).map((create) => create(A, 'ifMatch'))
  const ifFree = fc.oneof(
    fc.constant().map(() => put(C, 'ifFree')),
    buildArbitrary(
      transfer,
      fc.constantFrom('copy', 'move'),
      fc.constantFrom(A, B),
      fc.constant(C),
      fc.constant({ condition: 'ifFree' }),
    ),
  )
  testScenario(
    'of racing conditional calls, exactly one wins',
    {
      setup: anySetup,
      ids: fc.constant([A, B]),
      clients: fc.oneof(
        buildClients(ifMatch, { maxClients: 4, maxOperations: 1 }),
        buildClients(ifFree, { maxClients: 4, maxOperations: 1 }),
      ),
    },
    assertOneSuccess,
  )

  testScenario(
    'of racing moves of one id, exactly one succeeds',
    {
      setup: anySetup,
      ids: fc.constant([A]),
      clients: fc
        .subarray([B, C, OTHER_TENANT_ID], { minLength: 2 })
        .map((targets) => targets.map((to) => [transfer('move', A, to)])),
    },
    (history) => {
      assertOneSuccess(history)
      assert.equal(getExistingIds(history).length, 1 + countReportedCopies(history))
    },
  )

  const acmeImport = buildImport(fc.constant('acme'))
  testScenario("an import replaces no upload or edit, and is up to date only with its file's content", {
    setup: anySetup,
    ids: fc.subarray([A, B]),
    clients: fc.tuple(
      fc.tuple(acmeImport, acmeImport, acmeImport),
      fc.array(fc.oneof(buildArbitrary(edit, fc.constant(A)), buildTransfer('move', anyAcmeId), anyRekey), {
        maxLength: 2,
      }),
    ),
  })

  // No number of passes finds an object that is moved across the cursor in each of them, so the moves are limited.
  const movesAcrossCursor = fc.oneof(
    fc.tuple(buildMove(C, A)),
    fc.tuple(buildMove(C, B), buildMove(B, A)),
    fc.tuple(buildMove(C, A), buildMove(A, C)),
  )
  testScenario('a mirror keeps an object that is being moved', {
    setup: anySetup,
    ids: fc.constant([C, OTHER_TENANT_ID]),
    clients: fc.tuple(fc.tuple(fc.constant({ isUpdate: true }).map(mirror)), movesAcrossCursor),
  })

  testScenario(
    'removeAll leaves no object that is being moved',
    {
      setup: anySetup,
      ids: fc.constantFrom([C], [B, C]),
      clients: fc.tuple(fc.tuple(fc.constant('acme').map(removeAll)), movesAcrossCursor),
    },
    assertTenantErased,
  )

  testScenario(
    'no write publishes after its tenant was erased',
    {
      setup: fc.record({ keysById: fc.constant(true), bindIds: buildOptional(true, false) }),
      ids: fc.subarray(IDS),
      clients: fc.tuple(
        fc.tuple(fc.constant('acme').map(eraseTenant)),
        fc.tuple(
          fc.oneof(
            buildArbitrary(put, anyAcmeId, buildOptional('ifMatch', 'ifFree')),
            acmeImport,
            buildForm([A, B, C]),
            buildArbitrary(transfer, fc.constantFrom('copy', 'move'), anyId, anyAcmeId),
          ),
        ),
      ),
    },
    assertTenantErased,
  )

  testScenario('a form stores all its files or none', {
    setup: anySetup,
    ids: fc.subarray(IDS),
    clients: fc.tuple(fc.tuple(buildForm()), fc.array(buildArbitrary(put, anyId), { maxLength: 3 })),
  })

  const anyRead = fc.oneof(
    { arbitrary: buildArbitrary(read, fc.constantFrom(...READ_METHODS), fc.constantFrom(A, B)), weight: 4 },
    fc.constant().map(listTenants),
  )
  testScenario('a read describes a state that the store had during the call', {
    setup: anySetup,
    ids: fc.subarray(IDS, { minLength: 2 }),
    clients: fc.tuple(
      fc.array(anyRead, { minLength: 2, maxLength: 4 }),
      fc.array(vaultOperation, { minLength: 1, maxLength: 3 }),
    ),
  })

  testScenario('overlapping stores are refused, even without a location', {
    setup: anySetup,
    ids: fc.constantFrom([A], IDS),
    clients: fc.tuple(
      fc.tuple(buildOverlappingMirror(fc.boolean())),
      fc.tuple(buildArbitrary(put, fc.constantFrom(B, OTHER_TENANT_ID))),
    ),
  })

  // One client only: a lost write cannot be told from one that another client has superseded.
  const faultyOperation = buildArbitrary(injectFault, vaultOperation, fc.constantFrom(...FAULT_NAMES))
  testScenario('a store that answers wrongly causes no loss and no false success', {
    setup: anySetup,
    ids: fc.subarray(IDS, { minLength: 2 }),
    clients: fc.tuple(fc.array(faultyOperation, { minLength: 3, maxLength: 5 })),
  })
}
