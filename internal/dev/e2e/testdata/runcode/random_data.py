import random
import ssl

import numpy as np

print("random", random.random())
print("ssl", ssl.RAND_bytes(8).hex())
print("numpy", np.random.rand())
print("default_rng", np.random.default_rng().random())
