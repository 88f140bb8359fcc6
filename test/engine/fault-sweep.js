import assert from 'node:assert/strict'
import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import * as chunkcrypt from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { createSeededBytes, createTempDirectory, splitBytes } from '../support/common.js'
import { setStepListener } from '../support/disk-steps.js'

const { ChunkcryptError, createPool, createVault, decrypt, decryptFile, encrypt, encryptFile, generateKey } = chunkcrypt
const key = generateKey()
// Only this thread's steps can be watched. test/cli/failures.test.js fills the disk under workers.
const pool = createPool({ threads: 1 })

const operations = {
  encryptFile: { run: (from, to, options) => encryptFile(from, to, options), sealed: true },
  decryptFile: { run: (from, to, options) => decryptFile(from, to, options), sealed: false },
  'vault.put': {
    sealed: true,
    run: (from, to, { signal }) =>
      createVault({ store: fileStore(join(to, '..')), key, pool }).put(
        'out',
        splitBytes(fs.readFileSync(from), 400_000),
        {
          signal,
        },
      ),
  },
}

const createSystemError = (code, syscall) => Object.assign(new Error(`${code}: injected`), { code, syscall })
const faults = {
  'a full disk': (name) => Promise.reject(createSystemError('ENOSPC', name)),
  'a device error': (name) => Promise.reject(createSystemError('EIO', name)),
  'an abort': (_, controller) => controller.abort(),
}

/** Injects each fault at each file system call. With `every`, only one in `every` of those cases is run. */
export function testFaults({ size, every = 1 }) {
  for (const [name, { run, sealed }] of Object.entries(operations)) {
    t.test(`${name}, ${size} bytes`, async (t) => {
      const directory = createTempDirectory(t)
      const [from, to] = [join(directory, 'in'), join(directory, 'out.ccr')]
      const data = createSeededBytes(size)
      const source = sealed ? data : await encrypt(data, { key })
      fs.writeFileSync(from, source)

      /** Runs the job, asserts that nothing else changed, and returns its error and whether the output is the old one. */
      async function runWithHook(onStep) {
        const controller = new AbortController()
        fs.writeFileSync(to, 'old')
        setStepListener((step) => onStep(step, controller))
        const error = await run(from, to, { key, pool, signal: controller.signal }).then(
          () => undefined,
          (error) => error,
        )
        setStepListener()
        assert.deepEqual(fs.readdirSync(directory).sort(), ['in', 'out.ccr'])
        assert.ok(fs.readFileSync(from).equals(source))
        const output = fs.readFileSync(to)
        const isOld = String(output) === 'old'
        assert.ok(isOld || (sealed ? await decrypt(output, { key }) : output).equals(data))
        assert.ok(error ? error instanceof ChunkcryptError || error.name === 'AbortError' : !isOld, error)
        return { error, isOld }
      }

      const steps = []
      await runWithHook((step) => void steps.push(step))
      t.ok(
        steps.indexOf('sync') > steps.lastIndexOf('write') && steps.indexOf('sync') < steps.indexOf('rename'),
        'flushed, then renamed',
      )
      t.same(await runWithHook(() => 'short'), { error: undefined, isOld: false }, 'short reads and writes')

      for (const [faultIndex, [fault, inject]] of Object.entries(faults).entries()) {
        const missed = []
        for (let failAt = 1 + (faultIndex % every); failAt <= steps.length; failAt += every) {
          const observedSteps = []
          const { error, isOld } = await runWithHook((step, controller) =>
            observedSteps.push(step) === failAt ? inject(step, controller) : undefined,
          )
          const wasEarly = observedSteps.length >= failAt && !observedSteps.slice(0, failAt - 1).includes('sync')
          if (wasEarly && !(error && isOld)) missed.push(observedSteps.slice(0, failAt))
        }
        t.same(missed, [], `${fault} at any of ${steps.length} steps up to the flush keeps the old output`)
      }
    })
  }
}
