/** @typedef {Partial<Record<import('../report/format.js').Metric, number>>} Sample */

/**
 * @typedef {object} Contender
 * @property {string} tool
 * @property {number} [x] The swept parameter: a size in bytes.
 * @property {number} [rounds] A lower round count, for a slow contender.
 * @property {boolean} [missing] True if the tool is not installed.
 * @property {(round: { warmUp: boolean }) => Promise<Record<string, Sample>>} run Runs each workload once, and
 *   rejects if an output is incorrect.
 */

/**
 * The results of one tool on one workload. Each metric has one value per round.
 * @typedef {object} Row
 * @property {string} work
 * @property {string} tool
 * @property {number} [x]
 * @property {boolean} [missing]
 * @property {Partial<Record<import('../report/format.js').Metric, number[]>>} samples
 */

/**
 * Runs a warm-up round and then `rounds` measured rounds. The order of `contenders` rotates each round.
 * @param {Contender[]} contenders
 * @param {{ rounds: number, warmUp?: boolean }} plan
 * @returns {Promise<Row[]>} Ordered by workload, then as `contenders`.
 */
export async function runRounds(contenders, { rounds, warmUp = true }) {
  /** @type {Map<Contender, Record<string, Sample>[]>} */
  const results = new Map(contenders.map((contender) => [contender, []]))
  for (let round = warmUp ? 0 : 1; round <= rounds; round++) {
    const active = contenders.filter((contender) => !contender.missing && round <= (contender.rounds ?? rounds))
    for (let index = 0; index < active.length; index++) {
      const contender = active[(round + index) % active.length]
      const result = await contender.run({ warmUp: round === 0 })
      if (round > 0) results.get(contender)?.push(result)
    }
  }
  const workloads = new Set([...results.values()].flat().flatMap(Object.keys))
  return [...workloads].flatMap((work) =>
    [...results].flatMap(
      /** @returns {Row[]} */ ([{ tool, x, missing }, outcomes]) => {
        if (missing) return [{ work, tool, x, missing, samples: {} }]
        const samples = outcomes.flatMap((outcome) => outcome[work] ?? [])
        return samples.length === 0 ? [] : [{ work, tool, x, samples: groupByMetric(samples) }]
      },
    ),
  )
}

/** @param {Sample[]} samples */
function groupByMetric(samples) {
  /** @type {Record<string, number[]>} */
  const values = {}
  for (const [metric, value] of samples.flatMap(Object.entries)) {
    if (value !== undefined) (values[metric] ??= []).push(Number(value.toPrecision(5)))
  }
  return values
}

/**
 * @param {boolean} isCorrect
 * @param {string} label
 * @returns {asserts isCorrect}
 */
export function checkOutput(isCorrect, label) {
  if (!isCorrect) throw new Error(`${label} produced incorrect output`)
}
