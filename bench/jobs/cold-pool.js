// A process that encrypts one file, and starts its workers regardless of the file's size.
//   node cold-pool.js INPUT OUTPUT KEY_FILE THREADS

import { createPool, encryptFile, readKeyFile } from '../../lib/index.js'

const [from, to, keyFile, threads] = process.argv.slice(2)
const pool = createPool({ threads: Number(threads) })
pool.ready()
await encryptFile(from, to, { key: await readKeyFile(keyFile), pool })
process.exit()
