/** fast-check settings: the same cases on every run. FUZZ_RUNS multiplies their number, and FUZZ_SEED changes them. */
export const getFuzzSettings = (runs) => ({
  seed: Number(process.env.FUZZ_SEED ?? 1),
  numRuns: runs * Number(process.env.FUZZ_RUNS ?? 1),
})
