format: 1
algorithm: ddpg
env: Pendulum-v1
env_kwargs:
  max_episode_steps: 10
eval_episodes: 2
steps: 80
seed: 400820087
config:
  normalize_observations: true
  gamma: 0.995
  n_envs: 2
  rollout_steps: 4
  hidden: [4]
  batch_size: 4
  final_lr_scale: 0.1
  n_step: 2
  tau: 0.034619644123225504
  buffer_size: 1000000
  recency: 2.9692051074955814
  updates_per_step: 0.5
  learning_starts: 16
  actor_lr: 0.0006698421552012607
  critic_lr: 0.0077444999805761135
  policy_delay: 1
  value_scale: 20.0
  critic_activation: elu
  noise: gaussian
  noise_std: 0.13479422798497406
  noise_decay: 0.0
  ou_theta: 0.15
  saturation_penalty: 0.01
source:
  study: finished
  trial: 2
  status: complete
  search_score: -42.53223371505737
  fresh_seeds:
    steps: 80
    mean: -52.76529559493065
    low: -198.63292495272137
    high: 93.10233376286007
    scores: [-41.28526419401169, -64.24532699584961]
    default_mean: -46.563247207552195
    verdict: unclear
  versions:
    python: 3.11.2
    rl-tune: 0.1.0
    jax: 0.10.2
    dm-haiku: 0.0.17
    optax: 0.2.9
    optuna: 5.1.0
    gymnasium: 1.4.0
    pybullet: 3.2.7
    numpy: 2.4.6
