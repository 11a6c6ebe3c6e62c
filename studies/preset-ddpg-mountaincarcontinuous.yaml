format: 1
algorithm: ddpg
env: MountainCarContinuous-v0
steps: 20000
seed: 274082057
config:
  normalize_observations: true
  gamma: 0.99
  n_envs: 4
  rollout_steps: 8
  hidden: [64, 64]
  batch_size: 128
  final_lr_scale: 0.1
  n_step: 3
  tau: 0.03
  buffer_size: 1000000
  recency: 1.0
  updates_per_step: 0.5
  learning_starts: 1000
  actor_lr: 0.0007
  critic_lr: 0.002
  policy_delay: 1
  value_scale: 20.0
  critic_activation: elu
  noise: ou
  noise_std: 0.2
  noise_decay: 0.0
  ou_theta: 0.05
  saturation_penalty: 0.01
source:
  study: ddpg-MountainCarContinuous
  trial: 0
  status: complete
  search_score: 94.20802747938369
  fresh_seeds:
    steps: 20000
    mean: 94.14936735365126
    low: 93.79131780127753
    high: 94.50741690602499
    seeds: [2001, 2002, 2003]
    scores: [94.23715146382649, 93.98302052815755, 94.22793006896973]
    cpu_seconds: 6
  versions:
    python: 3.11.7
    rl-tune: 0.1.0
    jax: 0.10.2
    dm-haiku: 0.0.17
    optax: 0.2.9
    optuna: 5.1.0
    gymnasium: 1.4.0
    pybullet: 3.2.7
    numpy: 2.4.6
  search_steps: 20000
