// Argon2 on the calling thread: for Deno, which lacks `crypto.argon2`, and for a page that cannot start a worker.
// Naming the one export lets a bundler drop the library's other hashes.
export { argon2id } from 'hash-wasm'
