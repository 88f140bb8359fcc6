// Encrypts a few bytes to the address in its argument, reads them back, and prints the outcome as JSON.
import { decryptFile, encryptFile, generateKey } from '../../../lib/index.js'
import { openAddress } from '../../../lib/stores/address.js'

const key = generateKey()
try {
  const { store, id } = await openAddress(process.argv[2])
  await encryptFile(Buffer.from('hello'), { store, id }, { key, overwrite: true })
  let text = ''
  await decryptFile({ store, id }, { name: 'text', write: async (bytes) => (text += Buffer.from(bytes)) }, { key })
  console.log(JSON.stringify({ text }))
} catch ({ code, message }) {
  console.log(JSON.stringify({ code, message }))
}
