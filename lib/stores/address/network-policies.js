// A program passes each address its own `retryFor`. The CLI's flags apply to the whole process instead: all addresses on
// one server share a rate limit, an outage deadline, and the record that the server has responded.

import { NetworkPolicy } from '../network/policy.js'

/** @import { NetworkPolicyOptions } from '../network/policy.js' */

/** @type {{ options: NetworkPolicyOptions, policies: Map<string, NetworkPolicy> } | undefined} */
let processWide

/**
 * From now on, every address that this process opens gets a network policy with these options.
 * @param {NetworkPolicyOptions} options
 */
export function shareNetworkPolicies(options) {
  processWide = { options, policies: new Map() }
}

/**
 * Returns a new policy, or after `shareNetworkPolicies` the shared policy of `server`.
 * @param {string} server
 * @param {NetworkPolicyOptions['retryFor']} retryFor
 * @returns {NetworkPolicy}
 */
export function getNetworkPolicy(server, retryFor) {
  if (!processWide) return new NetworkPolicy({ retryFor })
  const policy = processWide.policies.get(server) ?? new NetworkPolicy(processWide.options)
  processWide.policies.set(server, policy)
  return policy
}
