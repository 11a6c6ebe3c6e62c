# No point costs more compute than the defaults. Use --space to search network size or replay ratio.
actor_lr: {low: 1e-4, high: 3e-3, log: true}
critic_lr: {low: 3e-4, high: 1e-2, log: true}
tau: {low: 4e-3, high: 0.15, log: true}
gamma: {choices: [0.98, 0.99, 0.995]}
n_step: {low: 1, high: 5}
batch_size: {choices: [64, 128]}
recency: {low: 1, high: 10}
temperature_lr: {low: 1e-4, high: 5e-3, log: true}
initial_temperature: {low: 0.01, high: 1, log: true}
target_entropy: {low: -2, high: 0}
dropped_quantiles: {low: 0, high: 5}
