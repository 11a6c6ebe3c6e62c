# Every searched value is traced, so all trials share one compilation.
actor_lr: {low: 3e-4, high: 3e-2, log: true}
critic_lr: {low: 2e-4, high: 1e-2, log: true}
gamma: {choices: [0.9, 0.95, 0.98, 0.99, 0.995]}
gae_lambda: {low: 0.8, high: 1.0}
value_steps: {low: 10, high: 100, log: true}
