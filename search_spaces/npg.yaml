# Every searched value is traced, so all trials share one compilation.
delta: {low: 1e-3, high: 0.1, log: true}
damping: {low: 3e-3, high: 0.3, log: true}
critic_lr: {low: 2e-4, high: 1e-2, log: true}
gamma: {choices: [0.9, 0.95, 0.98, 0.99, 0.995]}
gae_lambda: {low: 0.8, high: 1.0}
