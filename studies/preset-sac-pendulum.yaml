format: 1
algorithm: sac
env: Pendulum-v1
steps: 20000
seed: 39096824
config:
  normalize_observations: true
  gamma: 0.995
  n_envs: 4
  rollout_steps: 8
  hidden: [64, 64]
  batch_size: 64
  final_lr_scale: 0.1
  n_step: 1
  tau: 0.06729956760750946
  buffer_size: 1000000
  recency: 1.0208762390959114
  updates_per_step: 0.5
  learning_starts: 1000
  actor_lr: 0.0025252849210055687
  critic_lr: 0.008517604404561693
  policy_delay: 2
  value_scale: 20.0
  critic_activation: elu
  temperature_lr: 0.00014675860654876126
  initial_temperature: 0.014691432038259336
  target_entropy: -1.492560080726167
source:
  study: sac-Pendulum
  trial: 9
  status: complete
  search_score: -144.5733875012879
  fresh_seeds:
    steps: 20000
    mean: -148.42619018492599
    low: -162.22181898316225
    high: -134.63056138668972
    seeds: [2001, 2002, 2003]
    scores: [-152.6301000930369, -149.69781149365008, -142.950658968091]
    cpu_seconds: 10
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
