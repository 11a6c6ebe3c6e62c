# Each choice of `replay` needs its own compilation. Numeric values are traced and need none.
lr: {low: 1e-4, high: 5e-3, log: true}
tau: {low: 2e-3, high: 0.1, log: true}
gamma: {choices: [0.95, 0.98, 0.99, 0.995]}
n_step: {low: 1, high: 8}
exploration_fraction: {low: 0.05, high: 0.6, log: true}
final_epsilon: {low: 0.005, high: 0.2, log: true, when: {exploration: epsilon}}
replay: {choices: [uniform, prioritized]}
priority_alpha: {low: 0.2, high: 0.8, when: {replay: prioritized}}
