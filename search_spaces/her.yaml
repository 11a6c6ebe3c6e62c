actor_lr: {low: 1e-4, high: 3e-3, log: true}
critic_lr: {low: 3e-4, high: 1e-2, log: true}
tau: {low: 4e-3, high: 0.15, log: true}
gamma: {choices: [0.9, 0.95, 0.98]}
n_step: {low: 1, high: 3}
relabels: {low: 1, high: 8}
goals: {choices: [future, final, episode], when: &relabelling {relabels: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 16, 32]}}
rarity: {low: 0, high: 1, when: *relabelling}
hindsight_reward_weight: {low: 0.5, high: 2, log: true, when: *relabelling}
action_penalty: {low: 0.01, high: 1, log: true}
random_actions: {low: 0.05, high: 0.5}
