// Functions that tasks.test.js runs on a worker.

export const double = (bytes) => bytes.map((byte) => 2 * byte)
export const exit = () => process.exit(0)
export function raise() {
  throw new Error('task failed')
}
