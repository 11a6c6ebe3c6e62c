lr: {low: 1e-5, high: 1e-1, log: true}
depth: {low: 1, high: 3}
optimizer: {choices: [adam, sgd]}
momentum: {low: 0.5, high: 0.9, when: {optimizer: sgd}}
