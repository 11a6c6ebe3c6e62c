# The main job with longer trials and a wider space: network width, update rate and copies of the environment too.
study: ddpg-halfcheetah-wide
algorithm: ddpg
env: HalfCheetah
steps: 300k
budget: 30
space:
  hidden: {choices: [[64, 64], [128, 128], [256, 256]]}
  updates_per_step: {low: 0.125, high: 1, log: true}
  n_envs: {choices: [4, 8]}
