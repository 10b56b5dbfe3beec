import os
import random
import ssl
import tempfile
import uuid

print("urandom", os.urandom(8).hex())
print("random", random.random())
print("uuid4", uuid.uuid4())
print("ssl", ssl.RAND_bytes(8).hex())
print("tempfile", tempfile.mkdtemp())
