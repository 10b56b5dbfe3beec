import json
import sys

values = [2, 3]
total = sum(value * 4 for value in values)
print("total", total + 1, f"{len(sys.argv)}", json.__name__)
print(1)
