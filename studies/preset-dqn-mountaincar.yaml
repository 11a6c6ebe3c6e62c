format: 1
algorithm: dqn
env: MountainCar-v0
steps: 150000
seed: 195753646
config:
  normalize_observations: true
  gamma: 0.98
  n_envs: 4
  rollout_steps: 8
  hidden: [64, 64]
  batch_size: 64
  final_lr_scale: 0.0
  n_step: 7
  tau: 0.0036050054729110897
  buffer_size: 1000000
  recency: 1.0
  updates_per_step: 0.25
  learning_starts: 1000
  replay: prioritized
  priority_alpha: 0.5358092270255008
  priority_beta: 0.4
  lr: 0.004564020361719512
  double: true
  huber_delta: 20.0
  max_grad_norm: 10.0
  target_update: polyak
  target_period: 100
  exploration: epsilon
  exploration_fraction: 0.05939206308816057
  final_epsilon: 0.04407840180563308
  final_temperature: 0.1
source:
  study: dqn-MountainCar
  trial: 3
  status: complete
  search_score: -99.93666666666667
  fresh_seeds:
    steps: 150000
    mean: -136.13333333333333
    low: -273.58002679872664
    high: 1.3133601320599553
    seeds: [2001, 2002, 2003]
    scores: [-102.728, -200.0, -105.672]
    cpu_seconds: 9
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
  search_steps: 150000
