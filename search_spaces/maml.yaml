# Every searched value is traced, so all trials share one compilation. `outer` depends on the environment.
inner_lr: {low: 0.01, high: 0.5, log: true}
lr: {low: 1e-3, high: 3e-2, log: true, when: {outer: [ppo, supervised]}}
max_grad_norm: {low: 0.3, high: 30, log: true, when: {outer: supervised}}
gamma: {choices: [0.8, 0.9, 0.95, 0.99, 1.0], when: {outer: [ppo, trpo]}}
clip_eps: {low: 0.05, high: 0.4, when: {outer: ppo}}
epochs: {low: 2, high: 5, when: {outer: ppo}}
delta: {low: 1e-3, high: 0.1, log: true, when: {outer: trpo}}
damping: {low: 1e-3, high: 0.3, log: true, when: {outer: trpo}}
