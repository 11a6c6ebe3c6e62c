# Every searched value is traced, so all trials share one compilation.
lr: {low: 1e-4, high: 5e-3, log: true}
clip_eps: {low: 0.05, high: 0.4}
epochs: {low: 3, high: 12}
gamma: {choices: [0.9, 0.95, 0.98, 0.99, 0.995]}
gae_lambda: {low: 0.8, high: 1.0}
entropy_coef: {low: 1e-5, high: 0.03, log: true}
