# Each choice of `baseline` or `optimizer` needs its own compilation, so only `baseline` is searched.
lr: {low: 2e-4, high: 3e-2, log: true}
gamma: {choices: [0.9, 0.95, 0.98, 0.99, 0.995]}
entropy_coef: {low: 1e-5, high: 0.03, log: true}
baseline: {choices: [standardized, time, ridge]}
