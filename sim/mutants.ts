/** Known bugs, put back by a patch of the source as it is bundled. The simulation must find each, as `breaks`. */
export const MUTANTS = {
  W1: {
    bug: 'a release that cannot be delivered fails the contract, which can then go while its machine runs',
    scenario: 'market',
    breaks: 'nothing is reported released while its machine runs',
    patches: [
      {
        file: 'src/requester/holding.ts',
        from: 'return { status: explained(status, waiting), after: doubt',
        to: `if (waiting.reason === 'BidderUnreachable') status = { ...status, phase: 'Failed', finishedAt: status.release.requestedAt };
          return { status: explained(status, waiting), after: doubt`,
      },
    ],
  },

  'W1-claim': {
    bug: "a node's claim goes as soon as its release is asked for, while its machine runs",
    scenario: 'cluster',
    breaks: 'a claim, node or cluster never goes while its machine runs',
    patches: [
      {
        file: 'src/clusters/claims/controller.ts',
        from: 'if (!contract || isOver(contract))',
        to: 'if (!contract || isOver(contract) || contract.spec.release)',
      },
    ],
  },

  W2: {
    bug: 'the termination is announced before the machine has stopped',
    scenario: 'market',
    breaks: 'nothing is reported released while its machine runs',
    patches: [{ file: 'src/bidder/vm-controller.ts', from: '{ held: true }', to: '{ held: false }' }],
  },

  W6: {
    bug: 'a backend that was removed from outside is booted afresh',
    scenario: 'market',
    breaks: 'at most one machine for a contract',
    patches: [{ file: 'src/bidder/vm-step.ts', from: "if (wasBound) return { do: 'mourn' };", to: '' }],
  },

  'create-before-intent': {
    bug: 'the accept is published and sent before the choice of its bid is stored',
    scenario: 'market',
    breaks: 'at most one machine for a contract',
    patches: [
      {
        file: 'src/requester/contract-controller.ts',
        from: 'choose: (contract) => bidding.choose(contract),',
        to: `async choose(contract) {
          const chosen = bidding.choose(contract);
          if (chosen.status.contract?.phase !== 'winner_selected') return chosen;
          const accepted = await accepting.accept({ ...contract, status: chosen.status });
          return accepting.awaitReceipt({ ...contract, status: accepted.status });
        },`,
      },
    ],
  },
};
