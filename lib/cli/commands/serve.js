import { once } from 'node:events'
import { isIP, isIPv6 } from 'node:net'
import { hostname } from 'node:os'
import { Option } from 'commander'
import { ChunkcryptError } from '../../errors.js'
import { redactAddress, isAddress, openPrefix } from '../addresses.js'
import { EXIT_CODES, hasCode, getErrorMessage, UsageError } from '../failures.js'
import { addReadFlags, createBindIdsOption, createIntegerParser, parseTextFlag } from '../flags.js'
import { loadLibraryOptions } from '../keys.js'
import { statIfExists } from '../paths.js'
import { print, printJson, quote, warn } from '../terminal.js'

/** @import { AddressInfo } from 'node:net' */
/** @import { Command } from 'commander' */
/** @import { RequestHandler } from 'express' */
/** @import { Store, Vault } from '../../index.js' */
/** @import { ReadFlags } from '../flags.js' */

/**
 * @typedef {ReadFlags & { port: number, host: string, bindIds?: boolean, ignoreIds?: boolean,
 *   dotfiles?: boolean }} ServeFlags
 */

/**
 * A served page keeps this origin so that it can load its styles, images and fonts. That would let it read every other
 * file, so this policy blocks scripts and requests to other hosts.
 */
const CONTENT_SECURITY_POLICY =
  "default-src 'self' data:; style-src 'self' data: 'unsafe-inline'; script-src 'none'; form-action 'self'"

/** Delay before `checkKeyOpensContainer` warns that it is still searching. */
const KEY_CHECK_WARNING_DELAY_MS = 3000

/** @param {Command} command */
export function defineCommand(command) {
  command
    .summary('serve a directory of encrypted files to a browser or player')
    .description('Serves DIR/a.mp4.ccr, decrypted, at /a.mp4, with seeking. There is no login.')
    .argument('<dir>', 'a directory of .ccr files, or s3://BUCKET/PREFIX', parseTextFlag)
    .option('--port <n>', '0 picks a free one', createIntegerParser(0, 65535), 8080)
    .option('--host <address>', 'the address to listen on', parseTextFlag, '127.0.0.1')
    .option('--dotfiles', 'also serve names that start with a dot')
    .addOption(createBindIdsOption())
    .addOption(
      new Option('--ignore-ids', 'also serve files that were renamed or moved in the tree').conflicts('bindIds'),
    )
  addReadFlags(command, { force: 'start without checking that the key opens a file' })
}

/** @param {string} host A name or an address, without brackets. */
const isLoopback = (host) => host === 'localhost' || host === '::1' || (isIP(host) === 4 && host.startsWith('127.'))

/**
 * Rejects a request with an unexpected Host header, to prevent DNS rebinding: another site could resolve its own name to
 * this machine, and its pages could then read every file. IP addresses and the --host name cannot be rebound.
 * @param {string} host The value of --host.
 * @returns {RequestHandler}
 */
function createHostValidator(host) {
  const isAllowedHost = (/** @type {string} */ name) =>
    isLoopback(name) || (!isLoopback(host) && (isIP(name) > 0 || name === host || name === hostname().toLowerCase()))
  return (req, res, next) => {
    if (!isAllowedHost((req.hostname ?? '').toLowerCase().replace(/^\[(.*)\]$/, '$1'))) {
      return void res.status(403).type('text').send('Host header not allowed. Use the IP address of the server.\n')
    }
    // Cross-origin pages may not embed a file as a script, image or video either.
    res.set({ 'Cross-Origin-Resource-Policy': 'same-origin', 'Content-Security-Policy': CONTENT_SECURITY_POLICY })
    next()
  }
}

/**
 * @param {string} directory
 * @returns {Promise<Store>}
 */
async function openStore(directory) {
  if (isAddress(directory)) return (await openPrefix(directory)).store
  if (statIfExists(directory)?.isDirectory()) return (await import('../../stores/file.js')).fileStore(directory)
  throw new ChunkcryptError('NOT_FOUND', `There is no directory ${quote(directory)}. Check the path.`)
}

/**
 * The served directory may be a subdirectory of the tree that recorded the ids.
 * @param {Store} store
 * @returns {Promise<string[]>} Each trailing part of its path: "films/" and "data/films/" for /data/films.
 */
async function getIdPrefixes(store) {
  const segments = (await store.locate?.())?.path.match(/[^/]+\//g) ?? []
  return segments.map((_, index) => segments.slice(index).join(''))
}

/**
 * Throws if the key opens no container, so that startup fails instead of every request. A tree may contain files under
 * several keys, so a key is wrong only if it fails on all of them. The correct key usually opens the first.
 * @param {Vault} vault
 * @param {{ context?: string }} options
 */
async function checkKeyOpensContainer(vault, { context }) {
  /** @type {ChunkcryptError | undefined} */
  let keyError
  using timers = new DisposableStack()
  timers.use(
    setTimeout(
      () =>
        keyError && warn(`No file has opened yet, so the rest are being tried (-f skips this). ${keyError.message}`),
      KEY_CHECK_WARNING_DELAY_MS,
    ),
  )
  for await (const { id } of vault.list()) {
    try {
      return void (await vault.stat(id, { context }))
    } catch (error) {
      if (hasCode(error, 'WRONG_KEY', 'WRONG_CONTEXT', 'BAD_SIGNATURE'))
        keyError ??= /** @type {ChunkcryptError} */ (error)
    }
  }
  if (!keyError) return
  const advice = keyError.code === 'WRONG_CONTEXT' ? ' If the files were moved on purpose, add --ignore-ids.' : ''
  throw new ChunkcryptError(keyError.code, `No file opens, so nothing is served. ${keyError.message}${advice}`)
}

/**
 * @param {Store} store
 * @param {ServeFlags} flags
 */
async function createApp(store, flags) {
  // A request must not wait for a prompt.
  const { key: loadedKeys, context, pool, ...signing } = await loadLibraryOptions(flags, { unlocksAll: true })
  const key = loadedKeys.filter(({ type }) => type !== 'public')
  if (key.length === 0) throw new UsageError('A public key cannot decrypt. Specify the private key with -k.')
  const { createVault } = await import('../../vault/vault.js')
  const { getVaultState } = await import('../../vault/state.js')
  const vault = createVault({ store, key, ...signing, pool, bindIds: flags.ignoreIds ? false : flags.bindIds })
  getVaultState(vault).idPrefixes = await getIdPrefixes(store)
  if (!flags.force) await checkKeyOpensContainer(vault, { context })
  const [{ default: express }, site, { createListingHandler }, errorPages] = await Promise.all([
    import('express'),
    import('../serve/site.js'),
    import('../serve/directory-pages.js'),
    import('../serve/error-pages.js'),
  ])
  /** @type {(error: unknown, req: { url?: string }) => void} */
  const onError = (error, { url }) => warn(`${url}: ${getErrorMessage(error)}`)
  const dotfiles = flags.dotfiles ? 'allow' : 'ignore'
  return express()
    .disable('x-powered-by')
    .use(createHostValidator(flags.host.toLowerCase()))
    .get(/^/, site.createIndexPageHandler(vault), createListingHandler(vault, flags))
    .use(site.createFileHandler(vault, { context, dotfiles, onError }))
    .use(errorPages.createDirectoryRedirectHandler(vault), errorPages.createErrorPageHandler(vault, onError))
}

/**
 * @param {string} directory
 * @param {ServeFlags} flags
 * @returns {Promise<number>}
 */
export async function runCommand(directory, flags) {
  const { host, port } = flags
  const { createServer } = process.getBuiltinModule('node:http')
  const server = createServer(await createApp(await openStore(directory), flags))
  await once(server.listen(port, host), 'listening').catch((cause) => {
    const reason = hasCode(cause, 'EADDRINUSE') ? 'it is in use' : getErrorMessage(cause)
    const message = `Cannot listen on port ${port} of ${quote(host)}: ${reason}. Try another --port or --host.`
    throw new ChunkcryptError('IO_FAILED', message, { cause })
  })
  const boundAddress = /** @type {AddressInfo} */ (server.address())
  const url = `http://${isIPv6(host) ? `[${host}]` : host}:${boundAddress.port}/`
  if (!isLoopback(boundAddress.address))
    warn('Anyone who can reach this port can read every file, and they travel unencrypted.')
  const input = redactAddress(directory)
  if (flags.json) printJson({ input, ok: true, url })
  else if (!flags.quiet)
    print(`Serving ${input} at ${url} (Ctrl-C stops it). To list a directory that has an index.html, add ?list.`)
  await once(server, 'close')
  return EXIT_CODES.done
}
