"""The races. Both sides get the same steps a trial, held-out seeds and evaluation episodes."""

from dataclasses import dataclass

FIRST_HELD_OUT_SEED = 7001


@dataclass(frozen=True)
class Race:
    title: str
    algorithm: str
    env: str
    steps: int
    zoo_seconds: int
    """CPU seconds for the Zoo's search."""
    study_seeds: tuple[int, ...]
    retrainings: int
    episodes: int
    """For each final policy."""
    zoo_earlier: tuple[int, ...] = ()
    """CPU seconds at which the Zoo's pick so far is retrained too. That takes hours on PyBullet."""

    @property
    def name(self) -> str:
        return self.title.lower().replace("/", "-")

    @property
    def tune_seconds(self) -> int:
        return self.zoo_seconds // 10

    @property
    def held_out_seeds(self) -> range:
        return range(FIRST_HELD_OUT_SEED, FIRST_HELD_OUT_SEED + self.retrainings)


RACES = {
    race.name: race
    for race in (
        Race("DDPG/Pendulum", "ddpg", "Pendulum-v1", 20_000, 900, (0, 1, 2), 5, 50, (90, 300)),
        Race("PPO/Acrobot", "ppo", "Acrobot-v1", 100_000, 900, (0, 1, 2), 5, 50, (90, 300)),
        Race("DDPG/HalfCheetah", "ddpg", "HalfCheetahBulletEnv-v0", 100_000, 6000, (0,), 3, 10),
        Race("DDPG/Hopper", "ddpg", "HopperBulletEnv-v0", 100_000, 6000, (0,), 3, 10),
    )
}
