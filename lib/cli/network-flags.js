// The flags that apply to every address of a command.

import { InvalidArgumentError } from 'commander'
import { MAX_TIMER_MS, parseDuration } from '../durations.js'
import { parseSize } from '../sizes.js'
import { onInterrupt } from './signals.js'
import { formatDuration, showNotice, uploadCounts, warn } from './terminal.js'

/** @import { Command } from 'commander' */
/** @import { NetworkPolicyOptions } from '../stores/network/policy.js' */

const DEFAULT_RETRY_FOR = '2m'
const S3_WRITE_COMMANDS = ['encrypt', 'import', 'rekey']
const S3_EDIT_COMMANDS = ['import', 'rekey']
const MIN_BYTES_PER_SECOND = 1024

/** @param {string} text */
export function parseDurationFlag(text) {
  const duration = parseDuration(text)
  if (duration !== undefined) return duration
  throw new InvalidArgumentError('Expected a duration with one unit, such as 90s, 10m or 2h, or 0.')
}

/** @param {string} text */
function parseTimeoutFlag(text) {
  const timeout = parseDuration(text)
  if (timeout && timeout <= MAX_TIMER_MS) return timeout
  throw new InvalidArgumentError('Expected a duration with one unit, from 1ms to 24d, such as 90s.')
}

/** @param {string} text */
function parseRateFlag(text) {
  const rate = parseSize(text.replace(/\/s$/i, ''))
  if (rate !== undefined && rate >= MIN_BYTES_PER_SECOND) return rate
  throw new InvalidArgumentError('Expected bytes per second, at least 1k, such as 500k or 10m.')
}

/** @type {NonNullable<NetworkPolicyOptions['onWait']>} */
function showRetryNotice(wait) {
  if (!wait) return showNotice()
  showNotice(
    `Waiting for the server, for up to ${formatDuration(Math.max(1000, wait.msLeft))} more: ${wait.error.message}`,
  )
}

/**
 * Adds the flags to a command that takes addresses, and applies them before it runs.
 * @param {Command} command
 * @returns {Command}
 */
export function addNetworkFlags(command) {
  if (command.name() === 'keygen') return command
  if (S3_WRITE_COMMANDS.includes(command.name())) {
    command.option('--single-writer', 'assume no concurrent writer on an S3 server that ignores conditions')
  }
  if (S3_EDIT_COMMANDS.includes(command.name())) {
    command.option('--drop-unreadable-attributes', 'drop an S3 lock, tags or grants that the credentials cannot read')
  }
  // `serve` fails fast by default, so that its clients receive an error instead of blocking.
  const defaultRetryFor = command.name() === 'serve' ? 0 : DEFAULT_RETRY_FOR
  return command
    .option(
      '--retry-for <duration>',
      `with an address: wait through an outage (default: ${defaultRetryFor})`,
      parseDurationFlag,
    )
    .option(
      '--timeout <duration>',
      'with an address: retry a request after this idle time (default: 30s)',
      parseTimeoutFlag,
    )
    .option('--limit-rate <size>', 'with an address: at most this many bytes a second', parseRateFlag)
    .hook('preAction', async () => {
      const { retryFor, timeout, limitRate, quiet, json, output } = command.opts()
      if (![...command.args, output].some((name) => name?.includes('://'))) return
      onInterrupt(() => showNotice())
      const { shareNetworkPolicies } = await import('../stores/address/network-policies.js')
      shareNetworkPolicies({
        retryFor: retryFor ?? defaultRetryFor,
        requireFirstResponse: retryFor === undefined,
        defaultTimeout: timeout,
        bytesPerSecond: limitRate,
        onWait: quiet || json ? undefined : showRetryNotice,
        onCleanupFailure: warn,
        uploadCounts,
      })
    })
}
