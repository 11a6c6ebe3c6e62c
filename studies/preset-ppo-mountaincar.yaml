format: 1
algorithm: ppo
env: MountainCar-v0
steps: 600000
seed: 69015616
config:
  normalize_observations: true
  gamma: 0.98
  n_envs: 8
  rollout_steps: 128
  hidden: [64, 64]
  activation: tanh
  gru_size: 0
  initial_log_std: 0.0
  entropy_coef: 0.0009383724006958241
  normalize_rewards: true
  final_lr_scale: 0.0
  batch_size: 128
  bptt_steps: 16
  optimizer: adam
  max_grad_norm: 0.5
  gae_lambda: 0.8660645409178053
  normalize_advantages: true
  lr: 0.0028630608794931196
  value_coef: 1.0
  shared_torso: false
  clip_eps: 0.29427484882042515
  epochs: 10
  target_kl: 0.0
source:
  study: ppo-MountainCar
  trial: 1
  status: complete
  search_score: -99.01666666666667
  fresh_seeds:
    steps: 600000
    mean: -97.72142857142858
    low: -111.81759825087559
    high: -83.62525889198156
    seeds: [2001, 2002, 2003]
    scores: [-98.03571428571429, -97.68571428571428, -97.44285714285714]
    cpu_seconds: 11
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
  search_steps: 200000
