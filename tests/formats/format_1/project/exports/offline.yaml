format: 1
algorithm: bc
env: tune/Recall-v0
dataset: /opt/project/datasets/recall
dataset_digest: sha256-b40b7b3f37e83cf8
eval_episodes: 2
steps: 20
seed: 274082057
config:
  normalize_observations: true
  hidden: [4]
  batch_size: 4
  final_lr_scale: 0.1
  lr: 0.003
  loss: likelihood
source:
  study: offline
  trial: 0
  status: complete
  search_score: 0.0
  fresh_seeds: null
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
