# No point costs much more than the defaults: wider networks and more updates are one --space file away.
actor_lr: {low: 1e-4, high: 4e-3, log: true}
critic_lr: {low: 2e-4, high: 8e-3, log: true}
tau: {low: 3e-3, high: 0.1, log: true}
gamma: {choices: [0.95, 0.97, 0.98, 0.99]}
n_step: {low: 1, high: 5}
batch_size: {choices: [64, 128]}
