"""PyBullet's cart-pole model with a continuous force, which pybullet_envs_gymnasium omits."""

import math
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import pybullet
import pybullet_data

CART, POLE = 0, 1
MAX_FORCE, MAX_ANGLE, MAX_OFFSET = 10.0, math.radians(12), 0.4


class CartPoleContinuous(gymnasium.Env):
    """Observes the pole's angle, the cart's position and their velocities. The reward is 1 per step."""

    def __init__(self) -> None:
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,))
        self.action_space = gymnasium.spaces.Box(-MAX_FORCE, MAX_FORCE, (1,))
        self.client = client = pybullet.connect(pybullet.DIRECT)
        model = Path(pybullet_data.getDataPath()) / "cartpole.urdf"
        self.body = body = pybullet.loadURDF(str(model), physicsClientId=client)
        for link in (-1, CART, POLE):
            pybullet.changeDynamics(body, link, linearDamping=0, angularDamping=0, physicsClientId=client)
        # Each joint starts with a motor that holds it still.
        pybullet.setJointMotorControlArray(
            body, [CART, POLE], pybullet.VELOCITY_CONTROL, forces=[0, 0], physicsClientId=client
        )
        pybullet.setGravity(0, 0, -9.8, client)
        pybullet.setTimeStep(0.02, client)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        for joint in (POLE, CART):
            pybullet.resetJointState(self.body, joint, *self.np_random.uniform(-0.05, 0.05, 2), self.client)
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        force = min(max(float(action[0]), -MAX_FORCE), MAX_FORCE)
        pybullet.setJointMotorControl2(
            self.body, CART, pybullet.TORQUE_CONTROL, force=force, physicsClientId=self.client
        )
        pybullet.stepSimulation(self.client)
        observation = self._observe()
        terminated = bool(abs(observation[0]) > MAX_ANGLE or abs(observation[2]) > MAX_OFFSET)
        return observation, 1.0, terminated, False, {}

    def _observe(self) -> np.ndarray:
        pole, cart = pybullet.getJointStates(self.body, [POLE, CART], self.client)
        return np.array(pole[:2] + cart[:2], np.float32)

    def close(self) -> None:
        if self.client >= 0:
            pybullet.disconnect(self.client)
            self.client = -1
