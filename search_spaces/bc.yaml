lr: {low: 2e-4, high: 1e-2, log: true}
final_lr_scale: {low: 0, high: 1}
loss: {choices: [likelihood, squared]}
