format: 1
algorithm: /opt/project/file.py:train
seed: 527558117
config:
  lr: 0.00093706765404737
  depth: 3
  optimizer: adam
  momentum: 0.9
source:
  study: function
  trial: 4
  status: complete
  search_score: 0.307304949397811
  fresh_seeds:
    steps: 30
    mean: 0.2743912262968061
    low: 0.19255670160770455
    high: 0.3562257509859077
    scores: [0.25873049583966906, 0.2245300514651237, 0.34624678004083154, 0.2680575778416003]
    default_mean: -1.4301234303795975
    verdict: better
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
