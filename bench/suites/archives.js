// The scenarios of archive.js as three suites, so that the quick ones can run alone.

import { run } from '../archive.js'

/** @param {{ quick: boolean }} options */
export const runSmallFileSuite = ({ quick }) => run({ quick, only: ['small'] })

/** @param {{ quick: boolean }} options */
export const runArchiveSuite = ({ quick }) => run({ quick, only: ['compress', 'seek'] })

/** @param {{ quick: boolean }} options */
export const runZstdSuite = ({ quick }) => run({ quick, only: ['zstd'] })
