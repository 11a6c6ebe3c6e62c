actor_lr: {low: 1e-4, high: 3e-3, log: true}
critic_lr: {low: 3e-4, high: 1e-2, log: true}
tau: {low: 4e-3, high: 0.15, log: true}
gamma: {choices: [0.98, 0.99, 0.995]}
n_step: {low: 1, high: 5}
alpha: {low: 0.3, high: 100, log: true}
target_noise: {low: 0.03, high: 0.4, log: true, when: {target: policy}}
target: {choices: [policy, sarsa]}
