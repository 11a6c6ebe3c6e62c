# Every searched value is traced, so all trials share one compilation.
lr: {low: 1e-4, high: 1e-2, log: true}
gamma: {choices: [0.9, 0.95, 0.98, 0.99, 0.995]}
gae_lambda: {low: 0.8, high: 1.0}
entropy_coef: {low: 1e-5, high: 0.05, log: true}
value_coef: {low: 0.25, high: 4, log: true}
