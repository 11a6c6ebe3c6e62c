"""PyBullet's tasks: a private simulator for each, and the walkers stepped through array calls."""

import math
from typing import Any

import gymnasium
import numpy as np
import pybullet
from pybullet_envs_gymnasium import gym_locomotion_envs as stock
from pybullet_utils.bullet_client import BulletClient

from tune.envs.wrappers import iterate_wrappers

WALKERS = (
    stock.HalfCheetahBulletEnv,
    stock.AntBulletEnv,
    stock.HopperBulletEnv,
    stock.Walker2DBulletEnv,
    stock.HumanoidBulletEnv,
)


def prepare_env(env: Any) -> None:
    """Connects a new, unwrapped `pybullet_envs_gymnasium` environment to a private simulator."""
    if not env.should_render and env.physicsClientId < 0:
        # By default, `env` would connect to any Bullet server running on this machine.
        env._p = BulletClient(pybullet.DIRECT)
        env._p.resetSimulation()
        env._p.setPhysicsEngineParameter(deterministicOverlappingPairs=1)
        env.physicsClientId, env.ownsPhysicsClient = env._p._client, True
    # The first episode differs from the others: the floor is added to `robot.parts` after it starts.
    env.reset(seed=0)


def install_fast_step(env: gymnasium.Env) -> None:
    """Replaces a walker's `step`, unless a user's wrapper might access the stock robot's attributes."""
    walker: Any = env.unwrapped
    is_stock = all(type(layer).__module__.startswith("gymnasium.") for layer in iterate_wrappers(env))
    if type(walker) in WALKERS and is_stock:
        walker.step = WalkerStep(walker)


class WalkerStep:
    """The stock walkers' `step`, with six calls into Bullet instead of about sixty.

    `reset` remains the stock implementation, so the state that both use is stored on the environment.
    """

    def __init__(self, env: Any) -> None:
        self.env, self.robot, self.client = env, env.robot, env.physicsClientId
        robot, joints = env.robot, env.robot.ordered_joints
        self.body = robot.robot_body.bodies[robot.robot_body.bodyIndex]
        self.torso = robot.robot_body.bodyPartIndex
        self.joints = [joint.jointIndex for joint in joints]
        self.limits = [(joint.lowerLimit, joint.upperLimit - joint.lowerLimit) for joint in joints]
        motors = getattr(robot, "motors", joints)
        powers = getattr(robot, "motor_power", [joint.power_coef for joint in joints])
        self.motors = [motor.jointIndex for motor in motors]
        self.powers = [robot.power * power for power in powers]
        # The stock humanoid multiplies in the action's single precision, and rounding errors grow rapidly.
        self.powers32 = np.array(self.powers, np.float32) if hasattr(robot, "motors") else None
        self.feet = [foot.bodyPartIndex for foot in robot.feet]
        ((self.floor, _),) = env.ground_ids
        parts = [part for part in robot.parts.values() if part.bodies[part.bodyIndex] == self.body]
        self.links = [part.bodyPartIndex for part in parts if part.bodyPartIndex >= 0]
        # The floor, at the origin, counts as a part in the mean position.
        self.part_count = len(robot.parts)
        # Bullet gives each joint a link with no mass and no shape. Testing those for collisions finds
        # nothing, and takes up to a tenth of the physics' time.
        for link in self.links:
            if pybullet.getDynamicsInfo(self.body, link, self.client)[0] == 0:
                pybullet.setCollisionFilterGroupMask(self.body, link, 0, 0, self.client)

    def __call__(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        env, robot, body, client = self.env, self.robot, self.body, self.client
        controls = action.tolist()
        if self.powers32 is None:
            torques = [
                power * (-1.0 if a < -1 else 1.0 if a > 1 else a)
                for power, a in zip(self.powers, controls, strict=True)
            ]
        else:
            torques = (self.powers32 * action.clip(-1, 1)).tolist()
        pybullet.setJointMotorControlArray(
            body, self.motors, pybullet.TORQUE_CONTROL, forces=torques, physicsClientId=client
        )
        pybullet.stepSimulation(client)

        joint_values: list[float] = []
        work = torque = at_limit = 0.0
        states = pybullet.getJointStates(body, self.joints, client)
        for state, (low, span), a in zip(states, self.limits, controls, strict=True):
            position, speed = 2 * (state[0] - low) / span - 1, 0.1 * state[1]
            joint_values += (position, speed)
            work += abs(a * speed)
            torque += a * a
            at_limit += abs(position) > 0.99

        x, y, position, orientation, (vx, vy, vz) = self._read_pose()
        roll, pitch, yaw = pybullet.getEulerFromQuaternion(orientation)
        dx, dy = robot.walk_target_x - x, robot.walk_target_y - y
        bearing = math.atan2(dy, dx) - yaw
        cos, sin = math.cos(yaw), math.sin(yaw)
        values = [
            position[2] - robot.initial_z,
            math.sin(bearing),
            math.cos(bearing),
            0.3 * (cos * vx + sin * vy),
            0.3 * (cos * vy - sin * vx),
            0.3 * vz,
            roll,
            pitch,
            *joint_values,
            *robot.feet_contact,
        ]
        # In plain Python: after each step of physics the caches are cold, and NumPy's calls are slow.
        observation = np.array([-5.0 if v < -5.0 else 5.0 if v > 5.0 else v for v in values], np.float32)

        # As in the stock code, the observation and the bonus use the previous step's contacts.
        env._alive = robot.alive_bonus(position[2], pitch)
        contact_links = {
            point[3] for point in pybullet.getContactPoints(body, self.floor, physicsClientId=client)
        }
        robot.feet_contact = [1.0 if foot in contact_links else 0.0 for foot in self.feet]
        robot.body_real_xyz = position

        potential = -math.hypot(dx, dy) / env.scene.dt
        progress, env.potential = potential - env.potential, potential
        effort = (env.electricity_cost * work + env.stall_torque_cost * torque) / len(controls)
        reward = env._alive + progress + effort + env.joints_at_limit_cost * at_limit
        return observation, float(reward), env._isDone() or math.isnan(reward), False, {}

    def _read_pose(self) -> tuple[float, float, Any, Any, Any]:
        """Returns the parts' mean x and y, and the torso's position, orientation and velocity."""
        body, client = self.body, self.client
        x = y = 0.0
        for link in pybullet.getLinkStates(body, self.links, 0, 0, client):
            link_x, link_y, _ = link[0]
            x += link_x
            y += link_y
        if self.torso >= 0:
            torso = pybullet.getLinkState(body, self.torso, 1, 0, client)
            return x / self.part_count, y / self.part_count, torso[0], torso[1], torso[6]
        position, orientation = pybullet.getBasePositionAndOrientation(body, client)
        velocity = pybullet.getBaseVelocity(body, client)[0]
        x, y = x + position[0], y + position[1]
        return x / self.part_count, y / self.part_count, position, orientation, velocity
