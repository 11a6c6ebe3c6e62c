# Every value is traced, so all trials share one compilation.
lr: {low: 1e-4, high: 5e-3, log: true}
gamma: {choices: [0.95, 0.98, 0.99, 0.995]}
q_lambda: {low: 0.3, high: 0.98}
epochs: {low: 1, high: 4}
exploration_fraction: {low: 0.05, high: 0.6, log: true}
final_epsilon: {low: 0.005, high: 0.3, log: true, when: {exploration: epsilon}}
