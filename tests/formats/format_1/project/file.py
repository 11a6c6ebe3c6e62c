import math
import random


def train(params, seed):
    generator = random.Random(seed)
    quality = -abs(math.log10(params["lr"]) + 3) + 0.1 * params["depth"]
    for step in (10, 20, 30):
        yield step, quality + generator.gauss(0, 0.05), {"loss": 1 / step}
