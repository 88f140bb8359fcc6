// The child process that `startJob` in children.js spawns.

const job = import(`../jobs/${process.argv[2]}.js`)

process.on('message', async (/** @type {{ exported: string, argument: unknown }} */ { exported, argument }) => {
  process.send?.({ result: await (await job)[exported](argument) })
})
process.on('disconnect', () => process.exit())
