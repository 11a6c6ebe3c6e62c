# No point costs more compute than the defaults. Use --space to search network size or replay ratio.
actor_lr: {low: 1e-4, high: 3e-3, log: true}
critic_lr: {low: 3e-4, high: 1e-2, log: true}
tau: {low: 4e-3, high: 0.15, log: true}
gamma: {choices: [0.98, 0.99, 0.995]}
n_step: {low: 1, high: 5}
batch_size: {choices: [64, 128]}
recency: {low: 1, high: 10}
noise: {choices: [gaussian, ou]}
noise_std: {low: 0.08, high: 0.5, log: true}
ou_theta: {low: 0.1, high: 0.8, when: {noise: ou}}
target_noise: {low: 0.03, high: 0.4, log: true}
