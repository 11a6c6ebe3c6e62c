format: 1
algorithm: sac
env: HalfCheetahBulletEnv-v0
steps: 300000
seed: 527558117
config:
  normalize_observations: true
  gamma: 0.99
  n_envs: 4
  rollout_steps: 8
  hidden: [64, 64]
  batch_size: 128
  final_lr_scale: 0.1
  n_step: 1
  tau: 0.031992607691668305
  buffer_size: 1000000
  recency: 7.100949090781546
  updates_per_step: 0.5
  learning_starts: 1000
  actor_lr: 0.0005347320239358984
  critic_lr: 0.004339644120654661
  policy_delay: 2
  value_scale: 20.0
  critic_activation: elu
  temperature_lr: 0.0029766814253347935
  initial_temperature: 0.012361224424784913
  target_entropy: -0.27898277147655626
source:
  study: sac-HalfCheetah
  trial: 4
  status: complete
  search_score: 2143.206830614636
  fresh_seeds:
    steps: 300000
    mean: 2198.0970725916327
    low: 1576.3659784196525
    high: 2819.828166763613
    seeds: [2001, 2002, 2003]
    scores: [2401.662071211412, 2247.803312190126, 1944.825834373361]
    cpu_seconds: 208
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
  search_steps: 130000
