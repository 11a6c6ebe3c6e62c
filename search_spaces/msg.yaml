actor_lr: {low: 1e-4, high: 3e-3, log: true}
critic_lr: {low: 3e-4, high: 1e-2, log: true}
tau: {low: 4e-3, high: 0.15, log: true}
gamma: {choices: [0.98, 0.99, 0.995]}
n_step: {low: 1, high: 5}
beta: {low: -8, high: 0}
conservatism: {low: 0.1, high: 20, log: true}
ensemble: {choices: [independent, mimo]}
target_entropy: {low: -2, high: 0}
