import numpy as np
import pandas as pd

frame = pd.DataFrame({"key": [i % 10 for i in range(200)], "value": range(200)})
frame["name"] = [f"n{i % 4}" for i in range(200)]
frame["share"] = np.arange(200) / 2
print(frame.groupby("key")["value"].sum().to_dict())
print(frame.groupby("name").share.mean())
print(int(frame.groupby("key").sum(numeric_only=True).iloc[0, 0]))
