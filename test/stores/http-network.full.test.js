// These tests wait for real timeouts, so they are not part of the quick suite.
import t from 'tap'
import { testNetworkConformance } from '../support/store-conformance/network.js'
import { openHttpStore } from '../support/stores/http-subject.js'

t.setTimeout(300_000)
testNetworkConformance(t, { open: openHttpStore })
